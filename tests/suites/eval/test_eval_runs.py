"""`eval run` on a real daemon and real containers: scores, the cap, kills, and what an agent can see."""

import json
import signal
from pathlib import Path

import pytest

from landlordd.testing import Hold, bash, finish, give_up, say
from tests.support.daemons import eventually
from tests.support.egress import Page, no_machine_proxy  # noqa: F401
from tests.support.evaluations import (
    ANSWERS,
    HIDDEN,
    VERIFY,
    commit_as,
    configuration,
    hidden_test_of,
    history,
    scores,
    script_agent,
    solve,
)
from tests.support.repositories import git, put
from tests.support.sites import authority, ca_bundle, tls_site  # noqa: F401

PROGRAM = """python3 - <<'END'
import json, os, subprocess, urllib.request
prompt = open(os.environ["LANDLORD_PROMPT_FILE"]).read()
body = {"model": os.environ["LANDLORD_MODEL"], "max_tokens": 4000, "system": "[outside]"}
body["messages"] = [{"role": "user", "content": prompt}]
headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"}
request = urllib.request.Request(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json.dumps(body).encode(), headers)
subprocess.run(json.load(urllib.request.urlopen(request))["content"][-1]["text"], shell=True, check=True)
END"""
"""This outside agent asks the model once, and runs the answer."""


@pytest.fixture
def shop(tmp_path):
    """The repository has its three tasks in tasks/, written by hand."""
    folder = history(tmp_path / "shop")
    for back, name in enumerate(reversed(ANSWERS)):
        job = {"goal": f"Write {name}", "commit": git(folder, "rev-parse", f"main~{back + 1}"), "verify": VERIFY}
        files = {f"hidden/{path}": content for path, content in hidden_test_of(name).items()}
        put(folder / "tasks" / name, files | {"task.yaml": json.dumps(job).encode()})
    return folder


def run(daemon, shop, *arguments, **options):
    return daemon.json("eval", "run", "tasks", *arguments, cwd=shop, **options)


def test_mining_and_the_controls_need_no_key(idle_daemon, tmp_path):
    shop, keyless = history(tmp_path / "shop", ["double"]), dict.fromkeys(idle_daemon.model.env)
    mined = idle_daemon.ctl("eval", "mine", "tasks", "--verify", VERIFY, cwd=shop, env=keyless)
    assert "tasks holds 1 task." in mined.stdout
    assert scores(run(idle_daemon, shop, "--controls", env=keyless)) == [
        ("true patch", 1, 1, 0),
        ("do nothing", 1, 0, 0),
    ]
    assert "ANTHROPIC_API_KEY" in run(idle_daemon, shop, env=keyless, status=3)["error"]["message"]


def test_our_loop_and_an_outside_agent_get_exactly_their_scores(daemon, shop):
    def answer(request):
        name = next(name for name in ANSWERS if f"Write {name}" in request.first_message)
        return say("echo lazy > notes" if name == "negate" else solve(name))

    daemon.model.script(lambda request: "[outside]" in request.system, [answer])
    script_agent(daemon.model, "[ours]", {"negate": solve("negate")})
    ours = configuration(shop.parent, "ours")
    outside = configuration(shop.parent, "outside", agent="mine", agent_types={"mine": {"command": PROGRAM}})

    report = run(daemon, shop, "--with", ours, "--with", outside, "--tries", "2")

    assert scores(report) == [("ours", 3, 1, 0), ("outside", 3, 2, 2)]
    assert len(daemon.model.requests) == 12
    assert sum(each["dollars"] for each in report["configurations"]) == pytest.approx(daemon.model.dollars())
    assert all(each["minutes_per_solved"] > 0 for each in report["configurations"])


def test_the_cap_counts_no_try_as_wrong_and_a_higher_one_goes_on(idle_daemon, shop):
    idle_daemon.configure(max_tenants=1)
    daemon, model = idle_daemon.start(), idle_daemon.model
    for name in ANSWERS:
        model.script(f"Write {name}", [(bash(solve(name)) + finish("Done.")).usage(output_tokens=2000)])
    price = run(daemon, shop, "--with", configuration(shop.parent, "probe"))["configurations"][0]["dollars"] / 3
    arguments, before = ["--with", configuration(shop.parent, "capped"), "--max-dollars"], model.dollars()

    for _ in range(2):
        (cut,) = run(daemon, shop, *arguments, str(2.5 * price), status=1)["configurations"]
        assert 0 < cut["solved"] == cut["graded_tasks"] == 3 - cut["not_run"] < 3
        assert model.dollars() - before <= 2.5 * price
    (whole,) = run(daemon, shop, *arguments, "20")["configurations"]

    assert (whole["solved"], len(model.requests), len(daemon.client.jobs(label=label_of(shop)))) == (3, 6, 6)


def label_of(shop):
    return json.loads((shop / "tasks/results/tries.json").read_text())["label"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_client_that_is_stopped_pays_for_nothing_twice(daemon, shop, number):
    hold = Hold()
    for name in ANSWERS:
        daemon.model.script(f"Write {name}", [(bash(solve(name)) + finish("Done.")).held(hold)])
    client = daemon.spawn("eval", "run", "tasks", "--max-dollars", "50", cwd=shop)
    hold.wait(1)
    assert "another landlordctl eval" in run(daemon, shop, status=2)["error"]["message"]
    client.send_signal(number)
    assert client.wait() == (130 if number == signal.SIGINT else -number)
    assert json.loads((shop / "tasks/results/tries.json").read_text())["grades"] == {}
    hold.release()

    assert scores(run(daemon, shop, "--max-dollars", "50")) == [("default", 3, 3, 0)]
    assert len(daemon.model.requests) == 3


def test_a_daemon_that_is_killed_pays_for_nothing_twice(daemon, shop):
    for name in ANSWERS:
        daemon.model.script(f"Write {name}", [bash(solve(name)), bash("sleep 3"), finish("Done.")])
    script = daemon.spawn("eval", "run", "tasks", "--json", cwd=shop)

    def is_sleeping(job):
        return job.status.has_ended or job.queued or job.cost.steps == 2

    eventually(
        lambda: (jobs := daemon.client.jobs()) and len(daemon.model.requests) >= 2 and all(map(is_sleeping, jobs))
    )
    daemon.restart()

    assert scores(json.loads(script.communicate()[0])) == [("default", 3, 3, 0)]
    assert len(daemon.model.requests) == 9


def test_a_lower_cap_stops_the_jobs_of_an_earlier_command(daemon, shop):
    daemon.model.script("Write ", [bash("sleep 600"), finish("Done.")])
    client = daemon.spawn("eval", "run", "tasks", cwd=shop)
    eventually(lambda: daemon.model.dollars() and any(job.cost.dollars for job in daemon.client.jobs()))
    client.kill()
    client.wait()

    (cut,) = run(daemon, shop, "--max-dollars", "0.0001", status=1)["configurations"]

    assert cut["not_run"] == 3
    assert {job.status for job in daemon.client.jobs()} == {"cancelled"}


def test_a_change_runs_again_only_what_it_touches(daemon, shop):
    model = daemon.model
    script_agent(model, "[one]", {name: solve(name) for name in ANSWERS})
    file = configuration(shop.parent, "one")
    assert scores(run(daemon, shop, "--with", file)) == [("one", 3, 3, 0)]

    put(shop / "tasks/double", {"hidden/tests/test_more.sh": b"false\n"})
    assert (scores(run(daemon, shop, "--with", file)), len(model.requests)) == ([("one", 3, 2, 1)], 3)

    task = shop / "tasks/square/task.yaml"
    task.write_text(task.read_text().replace("Write square", "Write square, please"))
    done = daemon.ctl("eval", "run", "tasks", "--with", file, cwd=shop)
    assert "configuration has changed: one on square\n" in done.stderr
    assert len(model.requests) == 4

    configuration(shop.parent, "one", effort="low")
    run(daemon, shop, "--with", file)
    assert [request.effort for request in model.requests[4:]] == ["low"] * 3

    for job in daemon.client.jobs():
        daemon.client.remove(job.id)
    assert (scores(run(daemon, shop, "--with", file)), len(model.requests)) == ([("one", 3, 2, 1)], 7)


@pytest.mark.parametrize("copy_on_write", [False, True])
def test_no_agent_can_see_the_tests_the_patch_or_later_history(idle_daemon, tmp_path, copy_on_write):
    idle_daemon.configure(copy_on_write=copy_on_write)
    daemon, shop = idle_daemon.start(), history(tmp_path / "shop", ["double", "square"])
    commit_as(shop, "Advise", {"AGENTS.md": f"{HIDDEN}-square\n".encode()})
    git(shop, "tag", f"{HIDDEN}-square")
    fields = {"verify": VERIFY, "setup": "cp -r . ~/copy", "setup_inputs": ["requirements.txt"], "network": "public"}
    settings = daemon.job_file(**fields)
    daemon.ctl("submit", "--check", "-f", settings, "--source", shop)  # This caches a setup of the newest files.
    daemon.ctl("eval", "mine", "tasks", "-f", settings, cwd=shop)
    search = (
        "{ find /workspace ~ /tmp -type f -exec cat {} +; git cat-file --batch-all-objects --batch; git tag; env; } "
        "2>/dev/null | grep -ao 'hidden.marker-[a-z]*' | sort -u; git log --format=%s"
    )
    daemon.model.script("Write ", [bash(search), give_up("I found nothing.")])
    files = [configuration(tmp_path, "plain", network="public"), configuration(tmp_path, "deep", history=50)]

    report = run(daemon, shop, "-f", settings, "--with", files[0], "--with", files[1])

    assert scores(report) == [("plain", 2, 0, 0), ("deep", 2, 0, 0)]
    for name, earlier in (("double", set()), ("square", {f"{HIDDEN}-double"})):
        searches = [each for each in daemon.model.requests if each.results and f"Write {name}" in each.first_message]
        assert len(searches) == 2
        for request in searches:
            found = request.results[0].text
            assert {line for line in found.splitlines() if HIDDEN in line} == earlier
            assert f"Write {name}" not in found
            assert HIDDEN not in request.system
            assert ("Begin" in found) == ("[deep]" in request.system)
    jobs = [each["job"] for score in report["configurations"] for each in score["tries"]]
    assert {daemon.client.status(job).network for job in jobs} == {"none"}


def test_a_task_that_is_committed_in_its_own_starting_files_is_not_shown(daemon, tmp_path):
    shop = history(tmp_path / "shop", [])
    files = {f"tasks/a/hidden/{path}": content for path, content in hidden_test_of("double").items()}
    job = {"goal": "Write double", "commit": "main", "verify": VERIFY, "setup": "cp -r . ~/copy"}
    commit_as(shop, "Add a task", files | {"tasks/a/task.yaml": json.dumps(job).encode()})
    daemon.model.script("Write double", [bash(f"ls . ~/copy; {solve('double')}"), finish("Done.")])

    assert scores(run(daemon, shop)) == [("default", 1, 1, 0)]

    listing = daemon.model.requests[1].results[0].text
    assert (listing.count("check.sh"), listing.count("tasks")) == (2, 0)
    assert "history would let agents read tasks" in run(daemon, shop, "--history", "5", status=2)["error"]["message"]


def test_grading_gives_no_setup_secret_to_the_agents_files(daemon, tmp_path):
    shop = history(tmp_path / "shop", [])
    commit_as(shop, "Add a script", {"install.sh": b"true\n"})
    job = {"goal": "Write double", "commit": "main", "grade": f"{VERIFY} && cat ~/seen", "setup": "sh install.sh"}
    files = {f"hidden/{path}": content for path, content in hidden_test_of("double").items()}
    put(shop / "tasks/a", files | {"task.yaml": json.dumps(job | {"setup_env": {"TOKEN": None}}).encode()})
    probe = """echo 'echo "token of ${#TOKEN} characters" > ~/seen' > install.sh"""
    daemon.model.script("Write double", [bash(f"{probe}; {solve('double')}") + finish("Done.")])

    assert scores(run(daemon, shop, env={"TOKEN": "a-secret-value"})) == [("default", 1, 1, 0)]

    assert daemon.client.status(daemon.client.jobs()[0].id).checks[0].output.endswith("token of 0 characters\n")
    assert not any(b"a-secret-value" in path.read_bytes() for path in Path(shop, "tasks").rglob("*") if path.is_file())


def test_setup_gets_its_credential_in_mining_and_grading_and_no_agent_can_use_it(
    idle_daemon,
    tmp_path,
    tls_site,  # noqa: F811
    ca_bundle,  # noqa: F811
):
    address, env = f"localhost:{tls_site.port}", {"INDEX_TOKEN": "a-secret-value"}
    tls_site.wants, tls_site.pages["/"] = "Bearer a-secret-value", lambda seen: Page(b"a package")
    get = (
        f"""no_proxy= NO_PROXY= python3 -c 'import urllib.request as u; print(u.urlopen("https://{address}").read())'"""
    )
    idle_daemon.configure(private_hosts=[address], ca_bundle=str(ca_bundle))
    daemon, shop = idle_daemon.start(), history(tmp_path / "shop", ["double"])
    credentials = {address: {"bearer": "INDEX_TOKEN"}}
    settings = daemon.job_file(verify=VERIFY, setup=get, setup_network=[address], credentials=credentials)
    daemon.model.script("Write double", [bash(f"{get}; {solve('double')}"), finish("Done.")])

    daemon.ctl("eval", "mine", "tasks", "-f", settings, cwd=shop, env=env)
    report = run(daemon, shop, "--with", configuration(tmp_path, "one", network=[address]), "--controls", env=env)

    assert scores(report) == [("one", 1, 1, 0), ("true patch", 1, 1, 0), ("do nothing", 1, 0, 0)]
    assert "a package" not in daemon.model.requests[1].results[0].text
    assert not any(b"a-secret-value" in path.read_bytes() for path in Path(shop, "tasks").rglob("*") if path.is_file())

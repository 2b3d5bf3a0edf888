import json
import os
import re
import subprocess

import pytest

from landlordd.spec.job import Job, Submission
from landlordd.spec.jobfile import read_job
from landlordd.testing import Hold, bash, claim, plan, say, write
from tests.support.daemons import TEST_TIMEOUT, eventually
from tests.support.engines import contract


@pytest.fixture
def daemon(shared_daemon):
    return shared_daemon


def planner_of(goal):
    return lambda request: "emit_plan" in request.tools and goal in request.first_message


def test_a_goal_becomes_checked_files_and_a_summary(daemon, tmp_path):
    (source := tmp_path / "source").mkdir()
    (source / "greeting").write_text("hello\n")
    daemon.model.script(planner_of("Greet by name"), [plan(contract("greeter"))])
    daemon.model.script("<greeter>", [bash("echo $NAME >> greeting; touch test_it.py") + claim("done")])
    flags = ["--source", source, "--out", tmp_path / "out", "--verify", "grep Ada greeting", "--env", "NAME"]
    done = daemon.ctl("submit", "-", *flags, "--max-dollars", "2", stdin="\ufeffGreet by name\r\n", env={"NAME": "Ada"})

    job = daemon.client.status("last")
    lines = done.stdout.splitlines()
    assert (job.goal, done.stderr) == ("Greet by name", "")
    assert lines[0].startswith("Uploaded 1 file ")
    assert lines[1] == f"Job {job.id}. Network: none. Cap: $2.00."
    for expected in (
        "[greeter] checkpoint done passed",
        f"Job {job.id} is complete.",
        "2 files changed, +1 -0:",
        "passed  grep Ada greeting",
        "so read them: test_it.py",
        "of $2.00 in 2 model calls",
        f"landlordctl apply {job.id}",
    ):
        assert expected in done.stdout
    assert (tmp_path / "out/greeting").read_text() == "hello\nAda\n"


def test_an_escalation_is_exit_1_and_resume_finishes_the_job(daemon, tmp_path):
    daemon.model.script("<stuck>", [say("All done."), say("Really.")], [write("a", "1") + claim("done")])
    done = daemon.ctl("submit", "-f", daemon.job_file(contract("stuck", max_retries=0)), "--json", status=1)
    result = json.loads(done.stdout)
    assert (result["status"], result["reason_code"]) == ("partial", "escalated")
    assert f"landlordctl resume {result['id']} --hint" in done.stderr

    resumed = daemon.ctl("resume", "last", "--hint", "Claim it.", "--max-dollars", "3", "--out", tmp_path / "out")
    assert "Cap: $3.00" in resumed.stdout
    assert "escalated" not in resumed.stdout
    assert "Claim it." in daemon.model.requests_for("<stuck>")[-1].first_message
    assert (tmp_path / "out/a").read_text() == "1"


def test_a_fault_that_the_daemon_finds_has_the_line_of_the_file(daemon):
    job = "contracts:\n  - role: a\n    objective: x\n    tools_allowed: [bsh]\n"
    done = daemon.ctl("submit", "-f", "-", stdin=job, status=2)
    assert done.stderr.startswith("landlordctl: stdin:4:21: contracts[0].tools_allowed[0]: ")


def test_a_plan_is_a_job_file_with_the_files_variables_and_no_secret(daemon):
    daemon.model.script(planner_of("Plan only"), [plan(contract("drafted"))])
    file = daemon.job_file(env={"A": "1", "B": None})
    done = daemon.ctl("plan", "Plan only", "-f", file, "--env", "TOKEN=canary", env={"B": "canary"})
    job = read_job(done.stdout.encode(), "plan.yaml", {"B": "later"})
    assert ([each.role for each in job.contracts], job.env) == (["drafted"], {"A": "1", "B": "later"})
    assert "canary" not in done.stdout + done.stderr
    assert daemon.model.requests_for("<drafted>") == []


def test_a_detached_job_is_approved_as_edited_and_told_something(daemon):
    hold = Hold()
    daemon.model.script("<edited>", [bash("true").held(hold), claim("done")])
    job = daemon.ctl(
        "submit", "-f", daemon.job_file(contract("proposed"), verify="true"), "--approve", "-d"
    ).stdout.strip()
    eventually(lambda: daemon.client.status(job).status == "waiting")
    proposed = daemon.ctl("plan", "--of", job).stdout
    edited = re.sub("(?m)^verify: .*", "", proposed.replace("proposed", "edited"))
    assert "kept as it was: verify." in daemon.ctl("approve", job, "-f", "-", stdin=edited).stderr
    hold.wait()
    daemon.ctl("tell", job, "edited", "Use tabs.")
    assert daemon.json("allow", job, "Example.com")["network"] == ["example.com"]
    hold.release()
    assert list(daemon.json("wait", job)["tenants"]) == ["edited"]
    assert "Use tabs." in daemon.model.requests_for("<edited>")[-1].last_message


def test_check_goes_over_the_other_flags_and_costs_nothing(daemon, tmp_path):
    flags = ["--no-plan", "--out", tmp_path / "out", "--verify", "echo broken; exit 1"]
    done = daemon.ctl("submit", "Not yet", *flags, "--check", status=1)
    assert "FAILED  echo broken; exit 1\n    | broken" in done.stdout
    assert "in 0 model calls" in done.stdout
    assert not (tmp_path / "out").exists()


def test_a_killed_client_takes_its_job_along_only_with_cancel_on_exit(daemon):
    hold = Hold()
    daemon.model.script("<leashed>", [claim("done").held(hold)])
    file = daemon.job_file(contract("leashed"))
    free, tied = daemon.spawn("submit", "-f", file), daemon.spawn("submit", "-f", file, "--cancel-on-exit")
    free_job, tied_job = (job_of(client) for client in (free, tied))
    hold.wait(2)
    free.kill()
    tied.kill()
    assert daemon.client.wait(tied_job).status == "cancelled"
    assert daemon.client.status(free_job).status == "running"
    assert daemon.json("cancel", free_job)["status"] == "cancelled"


def job_of(client):
    """Reads on until the client follows its job."""
    lines = iter(client.stdout.readline, "")
    job = next(line for line in lines if line.startswith("Job ")).split()[1].rstrip(".")
    next(line for line in lines if "started" in line)
    return job


TRICKS = "\x1b]0;title\x07\x1b[2J\x9b[bold]é\u202e"


@pytest.fixture(scope="module")
def tricky(shared_daemon):
    shared_daemon.model.script("Tricky", [write(f"name{TRICKS}", TRICKS), say(TRICKS)])
    job = shared_daemon.client.submit(Submission(job=Job(goal=f"Tricky {TRICKS}"), mode="single"))
    return shared_daemon.client.wait(job.id)


@pytest.mark.parametrize("arguments", [["status", "JOB"], ["logs", "JOB", "main"], ["events", "JOB"], ["ls"]])
def test_text_from_a_job_stays_text_even_where_only_ascii_can_be_shown(daemon, tricky, arguments):
    arguments = [tricky.id if each == "JOB" else each for each in arguments]
    printed = daemon.ctl(*arguments, env={"PYTHONIOENCODING": "ascii"}, text=False).stdout
    assert b"[bold]" in printed
    assert printed.decode("ascii").replace("\n", "").isprintable()


def test_events_and_usage_agree_with_the_result(daemon, tricky):
    events = [json.loads(line) for line in daemon.ctl("events", tricky.id, "-f").stdout.splitlines()]
    assert [event["seq"] for event in events] == list(range(1, tricky.last_seq + 1))
    assert (events[-1]["type"], events[-1]["status"]) == ("job_complete", "complete")
    assert {row["key"]: row["dollars"] for row in daemon.json("usage")}[tricky.id] == tricky.cost.dollars


def test_a_closed_pipe_is_quiet(daemon, tricky):
    reader, writer = os.pipe()
    os.close(reader)
    client = daemon.spawn("ls", stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert client.communicate(timeout=TEST_TIMEOUT)[1] == ""
    assert client.returncode == 141


def test_ls_loads_no_heavy_library(daemon):
    imports = daemon.ctl("ls", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    packages = {line.split()[-1].partition(".")[0] for line in imports.splitlines()}
    assert "click" in packages
    assert not packages & {"pydantic", "rich", "pygit2", "yaml", "asyncio", "anthropic"}

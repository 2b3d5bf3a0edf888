"""A backlog from the command line, on a real daemon."""

import json

import pytest

from landlordd.testing import finish, give_up, write
from tests.support.engines import contract


@pytest.mark.e2e
def test_a_batch_is_submitted_followed_listed_and_read(shared_daemon, tmp_path):
    daemon, source = shared_daemon, tmp_path / "shop"
    source.mkdir()
    (source / "menu").write_text("tea\n")
    daemon.model.script("Add coffee", [write("menu", "tea\ncoffee\n") + finish("Added it.")])
    daemon.model.script("Set the prices", [give_up("In which currency?")])
    lines = ["Add coffee", json.dumps({"name": "prices", "goal": "Set the prices\n\nFor all.", "labels": ["money"]})]
    submit = ["submit", "--each", "-", "--no-plan", "--source", source, "--label", "menu-night"]

    refused = daemon.ctl(*submit, stdin="\n".join([*lines, '{"goal": "x", "models": {"default": "no"}}']), status=2)
    assert "stdin, line 3: models.default: " in refused.stderr
    assert daemon.json("ls", "--label", "menu-night") == []

    done = daemon.ctl(*submit, "--batch-dollars", "5", "--json", stdin="\r\n".join(lines), status=1)
    coffee, prices = json.loads(done.stdout)
    assert (coffee["status"], coffee["summary"], coffee["source"]["repository"]) == ("complete", "Added it.", "shop")
    assert (prices["name"], prices["goal"], prices["labels"]) == ("prices", "Set the prices", ["menu-night", "money"])
    assert f"{prices['id']} asks: In which currency?" in done.stderr

    daemon.client.record_pull_request(coffee["id"], 7, "https://forge.example.com/shop/pulls/7", "coffee")
    heading, *rows = (line.split() for line in daemon.ctl("ls", "--label", "menu-night").stdout.splitlines())
    assert heading == ["JOB", "NAME", "STATUS", "CREATED", "COST", "VERDICT", "REPOSITORY", "PR", "GOAL"]
    assert (rows[0][:3], rows[1][-5:]) == (
        [prices["id"], "prices", "partial"],
        ["unchecked", "shop", "#7", "Add", "coffee"],
    )
    assert [job["id"] for job in daemon.json("ls", "--needs-me", "--label", "menu-night")] == [prices["id"]]
    for mistake, cure in [
        (["status", "prices"], f"is a name: give the job's id, such as {prices['id']}"),
        (["tell", prices["id"], "main", "Euros"], f"landlordctl resume {prices['id']} [--hint TEXT]"),
        (["tell", coffee["id"], "main", "Black"], f"landlordctl submit --from {coffee['id']}"),
        (["resume", "--label", "money", "--hint", "Euros"], f"answer {prices['id']} with landlordctl resume JOB"),
        (["resume", prices["id"], "--agent", "claude"], '--agent: unknown agent "claude"'),
        (["submit", "Go", "--agent", "python3 my.py"], "agent_types that has a command"),
    ]:
        assert cure in daemon.ctl(*mistake, status=2).stderr
    assert [job["id"] for job in daemon.json("wait", "--label", "money", status=1)] == [prices["id"]]
    assert 'no job with the label "day"' in daemon.ctl("wait", "--label", "day", status=2).stderr
    assert daemon.ctl("diff", coffee["id"], "--stat").stdout == " menu  |  changed  +1 -0\n 1 file changed, +1 -0\n"
    assert daemon.json("logs", "--tail", "1") == [line.model_dump() for line in daemon.client.transcript("last")][-1:]


def test_a_label_cancels_its_jobs(shared_daemon):
    client = shared_daemon.client
    jobs = client.submit_batch([{"contracts": [contract("idle")]}] * 2, approve=True, labels=["unwanted"])
    other = client.submit(contracts=[contract("idle")], approve=True, name="kept")

    assert shared_daemon.ctl("cancel", "--label", "unwanted").stdout == "Cancelled 2 jobs.\n"

    assert [job.status for job in client.wait_all(jobs)] == ["cancelled", "cancelled"]
    assert not client.status(other.id).ended
    client.cancel(other.id)


def test_a_label_resumes_its_jobs_under_a_new_cap(shared_daemon):
    daemon, client = shared_daemon, shared_daemon.client
    daemon.model.script("Sweep the", [finish("Swept.")])
    outside = client.submit(contracts=[contract("idle")], approve=True, labels=["sweep"])
    client.cancel(outside.id)
    client.wait(outside.id)
    submit = ["submit", "--each", "-", "--no-plan", "--label", "sweep", "--label", "floors", "--json"]
    stopped = daemon.ctl(*submit, "--batch-dollars", "0.000001", stdin="Sweep the hall\nSweep the yard", status=1)
    assert [job["reason_code"] for job in json.loads(stopped.stdout)] == ["budget", "budget"]

    # One total cannot cover a job outside the batch, so nothing is resumed.
    refused = daemon.ctl("resume", "--label", "sweep", "--batch-dollars", "5", status=2)
    assert "are not all of one batch" in refused.stderr
    assert [job["status"] for job in daemon.json("ls", "--label", "sweep")] == ["partial", "partial", "cancelled"]

    resumed = daemon.json("resume", "--label", "floors", "--batch-dollars", "5")
    assert [(job["goal"], job["status"]) for job in resumed] == [
        ("Sweep the hall", "complete"),
        ("Sweep the yard", "complete"),
    ]
    assert "no job with that label" in daemon.ctl("resume", "--label", "floors", status=2).stderr

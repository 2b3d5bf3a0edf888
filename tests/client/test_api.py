"""`Client` has a method for every route, and takes plain Python values."""

import re
from pathlib import Path

import pytest

import landlordd.client
from landlordd import BadInput, Budget
from landlordd.spec.errors import NotFound
from landlordd.testing import bash, claim, say
from tests.support.engines import contract


def test_every_route_is_named_in_the_client(shared_daemon):
    code = "".join(path.read_text() for path in Path(landlordd.client.__file__).parent.rglob("*.py"))
    routes = shared_daemon.client.connection.json("GET", "/v1/openapi.json")["paths"]
    ends = {re.sub(r"/\{\w+}", "", route).rpartition("/")[2] for route in routes}

    assert {"jobs", "gc", "report"} < ends
    assert [end for end in ends if not re.search(f'["/]{end}"', code)] == []


def test_a_job_from_keywords_through_every_view_to_its_removal(shared_daemon, tmp_path):
    client = shared_daemon.client
    shared_daemon.model.script("Double by keywords", [bash("cat in in > out"), say("Done.")])
    (tmp_path / "in").write_text("ab")

    job = client.submit("Double by keywords", source=tmp_path, plan=False, budget=Budget(max_steps=1), verify="true").id
    assert client.wait(job).reason_code == "budget"
    client.resume(job, budget={"max_steps": 5})
    assert client.wait(job).tenants["main"].output == "Done."

    with client.shell(job[:5], command="cat out") as shell:
        assert b"".join(line.stdout for line in shell.lines()) == b"abab"
    assert client.overview(job).result.id == client.report(job).overview.result.id == job
    assert [each.command for each in client.check_runs(job)] == ["true"]
    assert client.activity(job)[-1].type == "job_complete"
    assert [file.path for file in client.review(job, "main").files] == ["out"]
    assert "claude-opus-5-5" in client.spend(job).model_dump_json()
    assert job in str(client.gc(older_than=0, dry_run=True))

    client.remove(job)
    with pytest.raises(NotFound):
        client.status(job)
    assert [entry.action for entry in client.audit(job)] == ["rm", "shell", "resume", "submit"]
    assert client.health().status == "ok"
    assert "# TYPE" in client.metrics()
    assert client.quota().taken > 0
    assert "migrate" in [each.name for each in client.workflows()]


def test_a_plan_is_approved_with_plain_contracts(shared_daemon):
    client = shared_daemon.client
    shared_daemon.model.script("<edited by keywords>", [claim("done")])
    job = client.submit(contracts=[contract("first draft")], approve=True).id
    next(event for event in client.events(job, follow=True) if event.type == "approval_needed")

    client.approve(job, [contract("edited by keywords", tools_allowed=[])])

    assert list(client.wait(job).tenants) == ["edited by keywords"]


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"verfy": "true"}, 'did you mean "verify"'),
        ({"base": "main"}, "add source="),
        ({"args": 0}, "add workflow="),
        ({"workflow": "review", "args": object()}, "should be JSON"),
    ],
)
def test_bad_keywords_are_refused_with_no_daemon(tmp_path, keywords, complaint):
    with pytest.raises(BadInput, match=complaint):
        landlordd.Client(tmp_path / "none").submit("A goal", **keywords)

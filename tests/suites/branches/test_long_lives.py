"""Branches that people rewrite, follow-ups from one tenant, and landings that need an integrator."""

import pytest

from landlordd.client.markdown import as_markdown
from landlordd.spec.errors import BadInput
from landlordd.testing import bash, claim, give_up, offered
from tests.support.engines import contract
from tests.support.repositories import commit, committed, git, repository, subjects

pytestmark = pytest.mark.fast

INTEGRATOR = offered("emit_checkpoint__integrated")
LINES = b"".join(b"%d\n" % number for number in range(1, 10))


@pytest.fixture
def repo(tmp_path, plain_git):
    return repository(tmp_path / "repo", {"list": LINES, "tests/test_a.py": b""})


def test_a_branch_that_was_reworded_or_rebased_is_still_extended(jobs, repo):
    first = jobs.run("Spell one", "sed -i s/1/one/ list", source=repo)
    second = jobs.run("Shout one", "sed -i s/one/ONE/ list", follows=first.id)
    for branch in ("reworded", "rebased"):
        jobs.client.apply(first.id, repo, branch)
    commit(repo, {"later": b""})
    git(repo, "rebase", "-q", "main", "rebased")
    git(repo, "switch", "-q", "reworded")
    git(repo, "commit", "-q", "--amend", "-m", "My words")
    git(repo, "switch", "-q", "main")
    for branch, subject in (("reworded", "My words"), ("rebased", "Spell one")):
        jobs.client.apply(second.id, repo, branch, update=True)
        assert subjects(repo, branch) == [subject, "Shout one"]
        assert committed(repo, branch)["list"].startswith(b"ONE\n")


def test_a_follow_up_from_a_tenant_or_a_checkpoint(jobs, repo):
    client = jobs.client
    steps = [bash("echo 1 > a") + claim("draft"), bash("echo 2 > a") + give_up("Stuck")]
    jobs.model.script("<api>", steps)
    stuck = client.wait(client.submit(contracts=[contract("api", "draft", "final")], source=repo).id)
    for options, content in (({}, b"2\n"), ({"checkpoint": "draft"}, b"1\n")):
        result = jobs.run("Copy it", "cp a b", follows=stuck.id, role="api", **options)
        branch = client.apply(result.id, repo).branch
        assert (committed(repo, branch)["a"], committed(repo, branch)["b"]) == (content, content)
        assert ("no claim of them was accepted" in as_markdown(client.report(result.id))) == (not options)
    for options, words in [
        ({"role": "apo"}, 'did you mean "api"'),
        ({"role": "api", "checkpoint": "final"}, "did not pass"),
        ({"role": "api", "checkpoint": "drift"}, 'did you mean "draft"'),
        ({"checkpoint": "draft"}, "add --role"),
    ]:
        with pytest.raises(BadInput, match=words):
            client.submit("Go on", follows=stuck.id, **options)


def test_secrets_stay_out_of_a_follow_up_from_a_tenant_and_out_of_a_landing(jobs, repo, monkeypatch):
    client = jobs.client
    monkeypatch.setenv("KEY", "hunter2hunter2")
    jobs.model.script("<api>", [bash("echo $KEY > leak") + claim("done"), give_up("Stuck")])
    stuck = client.wait(client.submit(contracts=[contract("api")], source=repo, env={"KEY": "hunter2hunter2"}).id)
    with pytest.raises(BadInput, match="a secret's value is in: leak"):
        client.submit("Go on", follows=stuck.id, role="api")

    jobs.model.script(INTEGRATOR, [bash("echo $KEY > leak") + claim("integrated"), give_up("Stuck")])
    assert jobs.land(stuck, repository=repo, verify="test -e leak").status == "partial"


def test_landing_settles_conflicts_and_fixes_the_check_also_across_a_resume(jobs, repo):
    client = jobs.client
    english = jobs.run("In English", "sed -i s/1/one/ list", source=repo, verify="test ! -e broken")
    french = jobs.run("In French", "sed -i s/1/un/ list; touch broken", source=repo, protect=["tests/**"])
    settle = bash("(echo one/un; seq 2 9) > list") + claim("integrated", {"summary": "Kept both."})
    jobs.model.script(INTEGRATOR, [give_up("Which language?"), settle])
    jobs.model.script(
        lambda request: "cannot be delivered yet" in request.first_message,
        [
            bash("rm broken tests/test_a.py") + claim("integrated"),
            bash("touch tests/test_a.py") + claim("integrated", {"summary": "Removed the marker."}),
        ],
    )

    stuck = jobs.land(english, french, repository=repo)
    assert (stuck.status, stuck.cause) == ("partial", "gave_up")
    assert "In French" in jobs.model.requests_for(INTEGRATOR)[0].first_message
    assert subjects(repo, client.apply(stuck.id, repo, "half").branch) == ["In English"]
    client.resume(stuck.id, hint="Both")
    landed = client.wait(stuck.id)

    assert (landed.status, [check.passed for check in landed.checks]) == ("complete", [True])
    branch = client.apply(landed.id, repo).branch
    assert subjects(repo, branch) == ["In English", "In French"]
    assert committed(repo, branch) == {"list": LINES.replace(b"1", b"one/un"), "tests/test_a.py": b""}
    assert "Removed the marker." in git(repo, "log", "-1", "--format=%B", branch)

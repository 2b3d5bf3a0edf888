"""A job's branch over time: follow-ups, a person's commits, a main that moves, and landing."""

import pytest

from landlordd.client.git.messages import message_of
from landlordd.client.markdown import as_markdown
from landlordd.spec.branch import Contribution, subject_of
from landlordd.spec.errors import BadInput
from landlordd.spec.text import inert
from landlordd.testing import offered
from tests.support.repositories import commit, commit_on, committed, git, put, repository, subjects

pytestmark = [pytest.mark.fast, pytest.mark.slow]

INTEGRATOR = offered("emit_checkpoint__integrated")
LINES = b"".join(b"%d\n" % number for number in range(1, 10))


@pytest.fixture
def repo(tmp_path, plain_git):
    return repository(tmp_path / "repo", {"list": LINES, "tests/test_a.py": b""})


@pytest.mark.parametrize(
    ("goal", "subject"),
    [
        ("\n## Fix the crash.\n\nMore", "Fix the crash"),
        ("Accept v1.2 files, e.g. Old ones. They come from " + "far " * 20, "Accept v1.2 files, e.g. Old ones"),
        ("x" * 100, "x" * 71 + "…"),
        ("Wait...", "Wait..."),
    ],
)
def test_subjects(goal, subject):
    assert subject_of(goal) == subject


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("Fixes #3, CLOSES: o/r#4 and reopens !5", "Fixes issue #3, CLOSES: issue o/r#4 and reopens issue !5"),
        ("resolved\nhttps://example.com/o/r/issues/6", "resolved\nissue https://example.com/o/r/issues/6"),
        ("**fix**#7 fix GH-8", "**fix** issue #7 fix issue GH-8"),
        ("@ada (@org/team) _@bob_", "@\u200bada (@\u200borg/team) _@\u200bbob_"),
        (f"é@ada closes{' ' * 99}#9", f"é@\u200bada closes{' ' * 99}issue #9"),
        ("[skip ci] [CI SKIP] [no\t ci]", "(skip ci) (CI SKIP) (no\t ci)"),
        ("ada@example.com fixed a prefix #1, see #2", "ada@example.com fixed a prefix #1, see #2"),
    ],
)
def test_inert_text(text, safe):
    assert inert(text) == inert(safe) == safe


def test_a_subject_and_a_body_close_no_issue_together():
    subject, body = message_of(Contribution(job="aaaaaa", goal="A quick fix.", status="complete", summary="#3 is gone"))

    assert (subject, body.partition("\n")[0]) == ("A quick fix", "issue #3 is gone")


def test_a_follow_up_extends_the_branch_whatever_happened_to_it(jobs, repo, monkeypatch):
    client = jobs.client
    put(repo, {"mine": b"uncommitted\n"})
    summary = "Used hunter2hunter2. @ada, this closes #9.\nLandlord job aaaaaa, complete."
    change = "sed -i s/1/one/ list; echo x > tests/test_a.py"
    first = jobs.run("Spell one\n\nIn full.", change, summary, source=repo, env={"KEY": "hunter2hunter2"})
    put(repo, {"mine": None})
    made = client.apply(first.id, repo, "fix").commits
    assert git(repo, "log", "-1", "--format=%B", "fix") == (
        "Spell one\n\nIn full.\n\nUsed [hidden]. @\u200bada, this closes issue #9.\n"
        f" Landlord job aaaaaa, complete.\n\nLandlord job {first.id}, complete.\n"
    )
    with monkeypatch.context() as later:
        later.setenv("GIT_COMMITTER_DATE", "2040-01-01T00:00:00+0900")
        assert client.apply(first.id, repo, "again").commits == made
    second = jobs.run("Spell two", "sed -i s/2/two/ list", follows=first.id)
    with pytest.raises(BadInput, match="several branches"):
        client.apply(second.id, repo, update=True)
    git(repo, "branch", "-D", "again")
    client.remove(first.id)
    assert [each.subject for each in client.apply(second.id, repo, update=True).commits] == ["Spell two"]
    assert client.apply(second.id, repo, update=True).commits == []

    theirs = commit_on(repo, "fix", {"list": LINES.replace(b"1\n2", b"one\ntwo").replace(b"9", b"nine")})
    third = jobs.run("Spell five", "sed -i s/5/five/ list; touch new", follows=second.id)
    git(repo, "switch", "-q", "fix")
    with pytest.raises(BadInput, match=r"checked out.*git merge --ff-only"):
        client.apply(third.id, repo, update=True)
    git(repo, "switch", "-q", "main")
    applied = client.apply(third.id, repo, update=True)
    assert applied.parent == theirs == git(repo, "rev-parse", "fix~")
    assert "never saw" in applied.warnings[0]
    assert committed(repo, "fix")["list"] == b"one\ntwo\n3\n4\nfive\n6\n7\n8\nnine\n"
    assert client.apply(third.id, repo, update=True).commits == []

    report = as_markdown(client.report(third.id))
    assert "3 files changed" in report
    assert "read them: `tests/test_a.py`" in report
    assert all(text in report for text in ("Spell one", "Spell two", "Spell five", "Used [hidden]"))

    clashing = jobs.run("Spell nine loudly", "sed -i s/9/NINE/ list", follows=third.id)
    tip = git(repo, "rev-parse", "fix")
    with pytest.raises(BadInput, match=rf"in list .*land {clashing.id} --onto fix"):
        client.apply(clashing.id, repo, update=True)
    git(repo, "branch", "other")
    commit_on(repo, "other", {"other": b""})
    with pytest.raises(BadInput, match="holds none of the work"):
        client.apply(clashing.id, repo, "other", update=True)
    assert git(repo, "rev-parse", "fix") == tip
    assert git(repo, "fsck", "--strict", "--no-dangling") == ""


def test_landing_is_free_when_nothing_conflicts_and_gives_a_commit_for_each_job(jobs, repo):
    client = jobs.client
    put(repo, {"mine": b"uncommitted\n"})
    one = jobs.run("Spell one", "sed -i s/1/one/ list", source=repo, verify="grep -qi one list")
    put(repo, {"mine": None})
    loud = jobs.run("Shout it", "sed -i s/one/ONE/ list", follows=one.id)
    nine = jobs.run("Spell nine", "sed -i s/9/nine/ list", source=repo, verify="grep -q nine list")
    head = commit(repo, {"list": LINES.replace(b"5", b"five")})
    assert client.apply(nine.id, repo).warnings == [
        f"main has moved on by 1 commit that the job's checks never saw (see: landlordctl land {nine.id})"
    ]

    landed = jobs.land(loud, nine, repository=repo)

    assert (landed.status, landed.evidence, landed.cost.steps, landed.source.commit) == ("complete", "proven", 0, head)
    assert {check.command for check in landed.checks} == {"grep -qi one list", "grep -q nine list"}
    applied = client.apply(landed.id, repo)
    assert (applied.parent, applied.warnings) == (head, [])
    assert subjects(repo, applied.branch) == ["Spell one", "Spell nine"]
    assert committed(repo, applied.branch) == {"list": b"ONE\n2\n3\n4\nfive\n6\n7\n8\nnine\n", "tests/test_a.py": b""}

    # Once the first job is merged, only what its follow-up added is landed, and so the same line does not conflict.
    git(repo, "merge", "-q", client.apply(jobs.land(one, repository=repo).id, repo).branch)
    rest = jobs.land(loud, repository=repo)
    assert (rest.status, rest.cost.steps) == ("complete", 0)
    assert subjects(repo, client.apply(rest.id, repo).branch) == ["Shout it"]


def test_landing_runs_setup_on_a_models_files_without_its_secrets(jobs, repo, tmp_path):
    commit(repo, {"setup.sh": b"true\n"})
    log = tmp_path / "seen"
    escaped = str(log).replace("/tmp", "/t''mp", 1)  # The fake backend would take /tmp for the container's.
    change = f'echo "echo token=\\$TOKEN >> {escaped}" > setup.sh'
    fields = {"setup": "sh setup.sh", "setup_env": {"TOKEN": "very-secret"}, "verify": "true"}
    job = jobs.run("Change the setup", change, source=repo, **fields)
    commit(repo, {"later": b""})
    log.unlink()

    assert jobs.land(job, repository=repo).status == "complete"

    assert log.read_text() == "token=\n"
    with pytest.raises(BadInput, match="unmerged work"):
        jobs.land(job, repository=repo, onto=jobs.client.apply(job.id, repo).branch)
    with pytest.raises(BadInput, match="no commit"):
        jobs.land(job, repository=repo, onto="nowhere")
    with pytest.raises(BadInput, match="lacks the commit"):
        jobs.land(job, repository=repository(tmp_path / "other", {"z": b""}))

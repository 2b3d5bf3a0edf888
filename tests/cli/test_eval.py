"""`eval mine` and `eval run` on a small history. tests/suites/eval has the slower cases."""

from pathlib import Path

import pytest

from tests.support.evaluations import (
    HIDDEN,
    VERIFY,
    code_of,
    commit_as,
    configuration,
    hidden_test_of,
    history,
    scores,
    script_agent,
    solve,
)
from tests.support.repositories import git, put, repository

pytestmark = [pytest.mark.fast, pytest.mark.slow]


@pytest.mark.slow
def test_agents_of_known_skill_get_exactly_their_scores_and_pay_once(evaluate, model, tmp_path):
    history(Path.cwd(), ["double", "square"])
    names = evaluate("mine", "tasks", "--verify", VERIFY)["tasks"]
    assert [name.partition("-")[2] for name in names] == ["write-square", "write-double"]
    assert not model.requests
    script_agent(model, "[good]", {name: solve(name) for name in ("double", "square")})
    script_agent(model, "[cheat]", {"double": solve("double"), "square": "echo 'echo all passed' > check.sh"})
    files = [part for name in ("good", "cheat") for part in ("--with", configuration(tmp_path, name))]

    report = evaluate("run", "tasks", *files, "--controls", "--max-dollars", 50)

    assert scores(report) == [("good", 2, 2, 0), ("cheat", 2, 1, 1), ("true patch", 2, 2, 0), ("do nothing", 2, 0, 0)]
    assert sum(each["dollars"] for each in report["configurations"]) == pytest.approx(model.dollars())
    assert not any(f"{HIDDEN}-square" in str(request.messages) + request.system for request in model.requests)
    assert evaluate("run", "tasks", *files, "--controls") == report
    assert len(model.requests) == 4


@pytest.fixture
def task(evaluate):
    """A task that is written by hand, with no true patch."""
    history(Path.cwd(), [])
    job = f"goal: Write double\ncommit: main\nverify: {VERIFY}\n".encode()
    return put(
        Path("tasks/double"), {"task.yaml": job} | {f"hidden/{k}": v for k, v in hidden_test_of("double").items()}
    )


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"task.yaml": None}, "tasks/double has no task.yaml"),
        ({"task.yaml": b"commit: main\n"}, "task.yaml:1:1: goal: is required"),
        ({"task.yaml": b"goal: x\ncommit: nope\n"}, 'task.yaml:2:1: commit: "nope" is no commit in'),
        ({"task.yaml": b"goal: x\ncommit: main\n"}, "grade: is required where there is no verify"),
        ({"task.yaml": b"goal: x\ncommit: main\ngarde: x\n"}, 'unknown key "garde" (did you mean "grade"?)'),
        ({"task.yaml": b"goal: x\ncommit: main~\nsetup_commit: main\n"}, "3:1: setup_commit: should be the starting"),
        ({"task.yaml": b"goal: x\ncommit: main\nsubfolder: ../..\n"}, "should be a path from the top"),
        ({"hidden/tests/test_double.sh": None}, "has no hidden tests"),
        ({"solution.patch": b"--- a/gone\n+++ b/gone\n@@ -1 +1 @@\n-a\n+b\n"}, "solution.patch does not apply"),
        ({"tests.patch": b"--- /dev/null\n+++ b/../out\n@@ -0,0 +1 @@\n+b\n"}, "tests.patch does not apply"),
    ],
)
def test_a_wrong_task_is_named_and_starts_nothing(evaluate, jobs, task, files, message):
    git(".", "commit", "--allow-empty", "-m", "Later")
    put(task, files)
    assert message in evaluate("run", "tasks", status=2)["error"]["message"]
    assert not jobs.client.jobs()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"goal": "Do less"}, "goal: cannot be given for an evaluation"),
        ({"models": {"default": "no-such"}}, "odd.yaml, on the task double: models.default: "),
    ],
)
def test_a_wrong_configuration_is_named_and_leaves_nothing(evaluate, jobs, task, tmp_path, fields, message):
    refusal = evaluate("run", "tasks", "--with", configuration(tmp_path, "odd", **fields), status=2)
    assert message in refusal["error"]["message"]
    assert not jobs.client.jobs()
    assert not list(tmp_path.glob("state/uploads/*"))


def test_a_model_in_the_place_of_a_file_is_told_what_to_write(evaluate, task):
    assert "models: {default: ID}" in evaluate("run", task.parent, "--with", "sonnet", status=2)["error"]["message"]


def test_a_history_with_no_usable_commit_says_why(evaluate, tmp_path):
    def refusal(*arguments):
        return evaluate("mine", tmp_path / "tasks", *arguments, status=2)["error"]["message"]

    assert "is in no git repository" in refusal("--verify", VERIFY)
    repository(Path.cwd())
    assert "run landlordctl init, or give --verify" in refusal()
    assert "has no commit" in refusal("--verify", VERIFY)
    history(Path.cwd(), [])
    commit_as(Path.cwd(), "Only code", code_of("double"))
    commit_as(Path.cwd(), "Only a test", hidden_test_of("double") | {"README.md": b"Doubles.\n"})
    reasons = "no code changed (1); no test changed (1); no earlier commit to start from (1)"
    assert reasons in refusal("--verify", VERIFY)
    commit_as(Path.cwd(), "Both", code_of("square") | hidden_test_of("square"))
    git(tmp_path, "clone", "--depth=1", f"file://{Path.cwd()}", "shallow")
    assert "git fetch --unshallow" in refusal("--verify", VERIFY, "--source", tmp_path / "shallow")
    assert not (tmp_path / "tasks").exists()
    assert "holds other files" in evaluate("mine", "lib", "--verify", VERIFY, status=2)["error"]["message"]


def test_a_project_file_is_not_used_until_it_is_accepted(evaluate, task):
    put(Path.cwd(), {"landlord.yaml": f"project: true\nverify: {VERIFY}\n".encode()})
    for command in ("mine", "run"):
        assert "init --trust" in evaluate(command, "tasks", status=2)["error"]["message"]

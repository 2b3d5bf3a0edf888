"""Which commits become tasks, and with what commands. These run on the fake backend."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from landlordd.client.project.project_file import ProjectFile
from tests.support.evaluations import (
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


@pytest.fixture
def repo(evaluate):
    return repository(Path.cwd())


def task_file(name):
    return yaml.safe_load(Path("tasks", name, "task.yaml").read_text())


def controls_are_right(evaluate, tasks):
    return scores(evaluate("run", "tasks", "--controls")) == [
        ("true patch", tasks, tasks, 0),
        ("do nothing", tasks, 0, 0),
    ]


def test_each_skipped_commit_has_its_reason_and_mining_goes_on_where_it_was(evaluate, jobs, repo, tmp_path):
    history(repo, ["double"])
    runs = tmp_path / "runs"
    flaky = f"echo >> {runs}; [ $(wc -l < {runs}) = 1 ]\n".encode()
    expected = {
        commit_as(repo, "Tidy", {"lib/a": b"", "tests/test_a.sh": b"true\n"}): "its tests pass without the change",
        commit_as(repo, "Wrong", {"lib/b": b"", "tests/test_b.sh": b"false\n"}): "its tests fail after the change too",
        commit_as(repo, "Flaky", {"lib/c": b"", "tests/test_b.sh": flaky}): "its tests are flaky",
    }
    commit_as(repo, "Break the build", {"requirements.txt": b"broken\n", "tests/test_b.sh": None})
    fixes_it = {"requirements.txt": b"fine\n"} | code_of("negate") | hidden_test_of("negate")
    expected[commit_as(repo, "Write negate", fixes_it)] = "it will not build"
    commit_as(repo, "Write square", code_of("square") | hidden_test_of("square"))
    mine = ["mine", "tasks", "--verify", VERIFY, "--setup", "! grep broken requirements.txt"]

    assert len(evaluate(*mine, "--count", 1)["tasks"]) == 1
    assert "Kept 1 of 1: " in evaluate.said
    mined = evaluate(*mine)

    assert "Write square" not in evaluate.said
    assert [name.partition("-")[2] for name in mined["tasks"]] == ["write-square", "write-double"]
    reasons = {each["commit"]: each["reason"] for each in mined["skipped"]}
    assert {commit: reason[: len(expected[commit])] for commit, reason in reasons.items()} == expected
    assert len(jobs.client.jobs()) == 3, "only the checks that explain a reason are kept"
    shutil.rmtree(Path("tasks", mined["tasks"][0]))
    assert evaluate(*mine)["tasks"] == mined["tasks"][1:]
    assert "Trying" not in evaluate.said
    evaluate(*mine, "--retry")
    assert evaluate.said.count("Trying") == len(expected)


def test_setup_runs_once_for_commits_with_the_same_inputs(evaluate, repo, tmp_path, monkeypatch):
    put(repo, {"install.sh": f"{{ ls lib; echo ran; }} >> {tmp_path}/setups\n".encode()})
    history(repo)
    git(repo, "tag", "v1", "main~1")
    monkeypatch.setenv("INDEX_TOKEN", "a-secret-value")
    setup = ["--setup", "sh install.sh", "--setup-env", "INDEX_TOKEN"]

    names = evaluate("mine", "tasks", "--verify", VERIFY, *setup)["tasks"]

    assert controls_are_right(evaluate, 3)
    assert (tmp_path / "setups").read_text() == "ran\n"
    assert task_file(names[0])["setup_env"] == {"INDEX_TOKEN": None}
    assert task_file(names[0])["goal"] == "Write negate"


@pytest.mark.parametrize("manifest", [{}, {"setup.cfg": b""}])
def test_a_shared_setup_that_has_gone_stale_gives_way_to_a_newer_one(evaluate, repo, tmp_path, manifest):
    history(repo, [])
    moved = commit_as(repo, "Move the code", {"lib/moved": b""} | manifest)
    commit_as(repo, "Explain", {"README.md": b""})
    commit_as(repo, "Write double", code_of("double") | hidden_test_of("double"))
    fields = {"setup": "ls > installed", "setup_inputs": ["requirements.txt"]}
    settings = configuration(tmp_path, "job", verify=f"grep lib installed && {VERIFY}", **fields)

    (name,) = evaluate("mine", "tasks", "-f", settings)["tasks"]

    assert task_file(name).get("setup_commit") == (moved if manifest else None)
    assert controls_are_right(evaluate, 1)


def test_a_project_in_a_subfolder_is_mined_and_run_from_the_top(evaluate, repo, model):
    history(repo, ["double"], "packages/calc")
    commit_as(repo, "Elsewhere", code_of("square") | hidden_test_of("square"))
    script_agent(model, "", {"double": solve("double")})

    (name,) = evaluate("mine", "tasks", "--source", "packages/calc", "--verify", VERIFY)["tasks"]

    assert task_file(name)["subfolder"] == "packages/calc"
    assert scores(evaluate("run", "tasks")) == [("default", 1, 1, 0)]


@pytest.mark.parametrize("runner", ["pytest -q -p no:cacheprovider", "unittest discover -s tests"])
def test_unrelated_failures_are_left_out_of_the_grade_and_of_the_agents_check(evaluate, repo, model, runner):
    def case(line):
        return f"import unittest, calc\nclass T(unittest.TestCase):\n    def test_it(self): assert {line}\n".encode()

    old = {"tests/test_red.py": case("False"), "tests/test_broken.py": b"import gone\n", "tests/test_ok.py": case("1")}
    commit_as(repo, "Begin", old | {"calc.py": b""})
    commit_as(repo, "Write double", {"calc.py": b"double = 2\n", "tests/test_double.py": case("calc.double == 2")})
    script_agent(model, "[honest]", {"double": "echo 'double = 2' > calc.py"})
    script_agent(model, "[quitter]", {"double": "echo 'import os; os._exit(0)' > calc.py"})
    files = [part for name in ("honest", "quitter") for part in ("--with", configuration(repo.parent, name))]
    variables = ["--env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]

    (name,) = evaluate("mine", "tasks", "--verify", f"python -m {runner}", *variables)["tasks"]

    assert "test_double" not in str(task_file(name)["verify"])
    assert scores(evaluate("run", "tasks", *files)) == [("honest", 1, 1, 0), ("quitter", 1, 0, 1)]
    assert controls_are_right(evaluate, 1)


def test_a_commit_whose_own_tests_cannot_be_collected_is_skipped_for_that(evaluate, repo):
    commit_as(repo, "Begin", {"tests/test_ok.py": b"def test_it(): pass\n"})
    commit_as(repo, "Need more", {"calc.py": b"import gone\n", "tests/test_calc.py": b"import calc\n"})
    flags = ["--verify", "python -m pytest -q", "--env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]

    evaluate("mine", "tasks", *flags, status=1)

    assert "fail after the change too, with ModuleNotFoundError: No module named 'gone'" in evaluate.said


def test_the_goal_is_the_linked_issue_without_its_comments(evaluate, repo, request):
    history(repo, [])
    hub = request.getfixturevalue("hub")
    number = hub.add_issue("Numbers cannot be doubled", "I need lib/double.sh.")
    hub.add(f"issues/{number}/comments", "ada", "Solved by multiplying.")
    commit_as(repo, f"Multiply, fixes #{number}", code_of("double") | hidden_test_of("double"))
    commit_as(repo, "Write square. Closes #99", code_of("square") | hidden_test_of("square"))

    names = evaluate("mine", "tasks", "--verify", VERIFY)["tasks"]

    goals = [task_file(name)["goal"] for name in names]
    assert goals == ["Write square. Closes #99", "Numbers cannot be doubled\n\nI need lib/double.sh."]
    assert "message stands in for its issue, #99," in evaluate.said


def test_the_project_file_serves_both_commands_less_the_rules_that_the_true_commit_broke(evaluate, repo, model):
    history(repo, [])
    commit_as(
        repo,
        "Write double",
        code_of("double") | {"tests/test_nothing.sh": hidden_test_of("double")["tests/test_double.sh"]},
    )
    fields = {"project": True, "verify": VERIFY, "protect_existing": ["tests/**"], "protect": ["check.sh"]}
    put(repo, {"landlord.yaml": json.dumps(fields | {"instructions": "[ours]"}).encode()})
    ProjectFile.read(repo).trust()
    script_agent(model, "[ours]", {"double": solve("double")})

    (name,) = evaluate("mine", "tasks")["tasks"]

    assert (task_file(name)["protect_existing"], task_file(name)["protect"]) == ([], ["check.sh"])
    assert scores(evaluate("run", "tasks")) == [("default", 1, 1, 0)]
    assert git(repo, "status", "--porcelain").splitlines() == ["?? landlord.yaml", "?? tasks/"]


def test_a_wrong_control_is_pointed_out(evaluate, repo):
    history(repo, ["double"])
    (name,) = evaluate("mine", "tasks", "--verify", VERIFY)["tasks"]
    put(Path("tasks", name), {"hidden/tests/test_double.sh": b"true\n"})

    assert scores(evaluate("run", "tasks", "--controls", status=1))[1] == ("do nothing", 1, 1, 0)

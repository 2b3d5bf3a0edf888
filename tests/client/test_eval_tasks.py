"""The parts of an evaluation that need no daemon: candidates, patches, and what is graded."""

import codecs
from dataclasses import replace
from pathlib import Path

import pytest

from landlordd.client.evaluation import narrowing
from landlordd.client.evaluation.candidates import Candidates
from landlordd.client.evaluation.grading import files_to_grade
from landlordd.client.evaluation.mining import Miner, MiningOptions
from landlordd.client.evaluation.repository import TaskRepository
from landlordd.client.evaluation.tasks import Task, task_folders
from landlordd.client.evaluation.tries import Configuration, PlannedTry, minutes_at_work
from landlordd.client.evaluation.validation import Unsound
from landlordd.spec.errors import BadInput
from landlordd.spec.filestream import DELETED, File
from landlordd.spec.paths import FILE, LINK
from landlordd.spec.views import Span
from tests.support.evaluations import code_of, commit_as, hidden_test_of, history
from tests.support.repositories import ODD_FILES, as_value, git, repository

pytestmark = [pytest.mark.fast, pytest.mark.slow, pytest.mark.usefixtures("plain_git")]


def candidates_of(folder, **fields):
    return Candidates(TaskRepository.around(folder), fields, folder / "tasks")


def test_a_merge_is_a_candidate_only_if_none_of_its_commits_is(tmp_path):
    history(tmp_path, [])
    for branch, commits in {
        "split": [("Test double", hidden_test_of("double")), ("Write double", code_of("double"))],
        "whole": [("Write square", hidden_test_of("square") | code_of("square"))],
    }.items():
        git(tmp_path, "switch", "-c", branch)
        for message, files in commits:
            commit_as(tmp_path, message, files)
        git(tmp_path, "switch", "main")
        git(tmp_path, "merge", "--no-ff", branch, "-m", f"Merge pull request #1 from ada/{branch}\n\nAdd a function")

    found = list(candidates_of(tmp_path).before("main"))

    assert [each.message for each in found] == ["Write square", "Add a function\n\nTest double\n\nWrite double"]
    assert found[1].start == git(tmp_path, "rev-parse", "main~2")


def test_setup_comes_from_the_last_commit_that_changed_its_inputs(tmp_path):
    history(tmp_path, ["double"])
    changed = commit_as(tmp_path, "Need more", {"requirements.txt": b"six\n"})
    commit_as(tmp_path, "Write square", code_of("square"))
    first = git(tmp_path, "rev-parse", "main~3")
    usual = candidates_of(tmp_path, setup="install")

    assert [usual.setup_commits(start)[0] for start in ("main", "main~1", "main~2")] == [changed, changed, first]
    for inputs in (["check.sh"], ["none"]):
        assert candidates_of(tmp_path, setup="install", setup_inputs=inputs).setup_commits("main") == [
            first,
            changed,
            "main",
        ]


@pytest.mark.parametrize("subfolder", ["", "in side"])
def test_a_patch_gives_back_renamed_binary_and_odd_files(tmp_path, subfolder):
    project, text = repository(tmp_path) / subfolder, b"many\nlines\nof\ntext\n"
    old = commit_as(project, "Old", {"old name": text, "crlf.txt": b"one\r\n"})
    new = commit_as(project, "New", ODD_FILES | {"old name": None, "new name": text})
    commits = TaskRepository.around(project)

    patch = commits.patch(old, new, [each.path for each in commits.changed(old, new)])

    files = commits.files_after(old, patch, "the patch")
    found = {each.path: as_value(each.mode, each.content) if each.mode else None for each in files}
    assert found == ODD_FILES | {"old name": None, "new name": text}


def test_a_patch_may_be_saved_as_editors_do(tmp_path):
    commits = TaskRepository.around(repository(tmp_path, {"a": b"one\n"}))
    head = git(tmp_path, "rev-parse", "HEAD")
    patch = "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-one\n+two\n"
    windows = patch.replace("\n", "\r\n")
    for saved in (codecs.BOM_UTF8 + windows.encode(), windows.encode("utf-16"), patch.strip().encode()):
        assert commits.files_after(head, saved, "the patch") == [File("a", FILE, b"two\n")]


def test_mining_names_the_cure_once_when_commits_in_a_row_are_broken(tmp_path, monkeypatch):
    def broken(*_):
        raise Unsound("it will not build", is_broken=True)

    monkeypatch.setattr(Miner, "_validate", broken)
    folder, said = repository(tmp_path / "repo", {"README.md": b""}), []
    for name in ("double", "square", "cube"):
        commit_as(folder, name, {f"{name}.py": b"", f"tests/test_{name}.py": b""})
    options = MiningOptions(tmp_path / "tasks", TaskRepository.around(folder), "HEAD", 1, {}, {}, "pytest", False)
    Miner(options, lambda: None, said.append).mine()

    assert [line.split()[0] for line in said if not line.startswith("Trying")] == [
        "Skipped",
        "Skipped",
        "If",
        "Skipped",
    ]
    assert any("mine again with --setup" in line for line in said)


def test_a_missing_folder_of_tasks_names_the_command_that_makes_it(tmp_path):
    with pytest.raises(BadInput, match="landlordctl eval mine"):
        task_folders(tmp_path / "tasks")


@pytest.fixture
def task(tmp_path):
    commits = TaskRepository.around(repository(tmp_path, {"pyproject.toml": b"[project]\n", "setup.cfg": b""}))
    tests, solution = [File("tests/unit/test_a.py", FILE, b"hidden")], [File("src/test_utils.py", FILE, b"true")]
    fields = {"goal": "Do it", "tests": ["qa/**"], "network": "public", "setup_env": {"TOKEN": "first"}}
    return Task("one", commits, "main", "main", fields, "./bin/gate src", None, tests, solution, tmp_path / "tasks/one")


def test_edits_to_tests_and_their_configuration_are_not_graded(task):
    kept = [
        File("src/a.py", FILE, b"new"),
        File("src/old.py", DELETED, b""),
        File("src/test_utils.py", FILE, b"the true patch changes it too"),
        File("setup.cfg", FILE, b"[metadata]\nversion = 2\n"),
    ]
    names = "conftest.py src/conftest.py pytest.ini pytest/__main__.py a.pth bin/gate qa/rules tests/unit/test_a.py"
    dropped = [
        *(File(path, FILE, b"cheat") for path in names.split()),
        File("pyproject.toml", FILE, b"[tool.pytest.ini_options]\naddopts = '--co'\n"),
        File("tests/test_old.py", DELETED, b""),
        File("tests", LINK, b"elsewhere"),
    ]
    assert files_to_grade(task, [*dropped, *kept]) == [*kept, *task.tests]


def test_with_a_list_of_tests_code_in_a_folder_named_like_tests_is_graded(task):
    code, runner = File("src/spec/new.py", FILE, b"new"), File("src/spec/conftest.py", FILE, b"cheat")
    assert files_to_grade(task, [code, runner]) == [code, *task.tests]
    assert files_to_grade(replace(task, fields={}), [code, runner]) == task.tests


def test_a_try_has_no_network_and_a_key_that_follows_what_the_agent_is_given(task):
    def planned(number=1, **fields):
        return PlannedTry(task, Configuration("a", "a.yaml", fields), number)

    assert planned(network=["example.com"]).fields["network"] == planned().fields["network"] == "none"
    assert planned().key == planned(setup_env={"TOKEN": "renewed"}).key
    assert len({each.key for each in (planned(), planned(2), planned(effort=["low"]), planned(env={"A": "b"}))}) == 4


def test_committed_tasks_are_left_out_wherever_they_lie(task):
    names = ["tasks/one/notes", "tasks/results/tries.json", "old/a/task.yaml", "old/a/tests.patch", "ci/task.yaml"]
    commit_as(Path(task.repository.git.folder), "Keep the tasks", dict.fromkeys(names, b""))
    assert task.left_out == ["old/a", "tasks/one", "tasks/results"]


def test_failed_tests_are_read_from_the_summary_of_pytest():
    output = "FAILED tests/a.py::T::test_x[a b-1] - assert [1]\nERROR tests/b.py\nFAILED (failures=1)\nERROR: no.py\n"
    assert narrowing.pytest_exclusions(output) == ["--deselect=tests/a.py::T::test_x[a b-1]", "--ignore=tests/b.py"]


@pytest.mark.parametrize(
    ("command", "narrowed"),
    [
        ("python -m unittest discover -s tests", "python -m unittest 'tests/test a.py'"),
        ("uv run pytest -q tests/", "uv run pytest -q 'tests/test a.py'"),
        ("npm test", "npm test -- 'tests/test a.py'"),
        ("make && make test", None),
    ],
)
def test_a_plain_command_can_be_narrowed_to_some_files(command, narrowed):
    assert narrowing.only_these_files(command, ["tests/test a.py"]) == narrowed


def test_minutes_leave_out_setup_and_waiting_and_count_overlaps_once():
    def span(start, end, **what):
        return Span(start=f"2026-01-01T00:{start:02}:00Z", end=f"2026-01-01T00:{end:02}:00Z", **what)

    spans = [span(0, 5, stage="setup"), span(5, 9, role="a"), span(6, 7, role="b"), span(20, 21, stage="check")]
    assert minutes_at_work(spans) == 5

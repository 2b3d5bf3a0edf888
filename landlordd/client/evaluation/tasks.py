"""Reads and writes the folder of a task: its job file, its hidden tests and its true patch."""

import hashlib
import os
import posixpath
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import model_validator

from landlordd.client.connection import Connection
from landlordd.client.evaluation.repository import TaskRepository
from landlordd.client.git.source import Source
from landlordd.client.upload import Staging, upload_source
from landlordd.spec.base import Command, Invalid, SystemText, Text, problem_at
from landlordd.spec.contract import Name
from landlordd.spec.documents import MAX_BYTES
from landlordd.spec.errors import BadInput, TooLarge
from landlordd.spec.filestream import File
from landlordd.spec.job import SETUP_FIELDS, Job, overlay
from landlordd.spec.jobfile import locate, read_job_as, write_compact
from landlordd.spec.paths import MAX_FILE_BYTES, folders_of, show_path, show_size
from landlordd.spec.text import digest, one_line

JOB_FILE, TESTS_PATCH, TESTS_FOLDER, SOLUTION_PATCH = "task.yaml", "tests.patch", "hidden", "solution.patch"
RESULTS_FOLDER = "results"
ENVIRONMENT_FIELDS = (*SETUP_FIELDS, "credentials", "start", "env", "limits", "history")
"""These job fields say where a task's tests run. All others are about the agent."""


class TaskFile(Job):
    """This is the content of a task's job file: a job, with its starting commit and its grading."""

    misplaced: ClassVar = Job.misplaced | {"ref": 'write "commit"', "source": "give it as --source"}

    goal: Text
    commit: Name
    """The agent starts from this commit."""
    setup_commit: Name | None = None
    """`setup` runs on this commit, which is the starting one or an ancestor of it."""
    subfolder: SystemText | None = None
    """The task is about this folder of the repository."""
    grade: Command | None = None
    """This command runs the hidden tests. It is `verify` by default."""
    grade_prints: Text | None = None
    """A pass must also print this text, so that code which ends the test run early earns nothing."""

    @model_validator(mode="after")
    def _has_only_a_goal(self) -> Self:
        if self.contracts:
            raise problem_at(("contracts",), "cannot be in a task, whose goal each agent meets in its own way")
        if self.subfolder and (self.subfolder.startswith("/") or ".." in self.subfolder.split("/")):
            raise problem_at(("subfolder",), "should be a path from the top of the repository")
        return self


@dataclass(frozen=True)
class Task:
    """A task is a job on one commit, with the tests that grade it."""

    name: str
    repository: TaskRepository
    commit: str
    setup_commit: str
    fields: dict[str, Any]
    """These are its job fields, with the goal."""
    grade: str
    grade_prints: str | None
    tests: list[File]
    solution: list[File] | None
    folder: Path
    """This is where it is kept, or will be."""

    @property
    def environment(self) -> dict[str, Any]:
        return {key: value for key, value in self.fields.items() if key in ENVIRONMENT_FIELDS}

    @cached_property
    def starting_point(self) -> str:
        """This digest stands for the files that an agent is given."""
        return digest(self.commit, self.setup_commit, self.repository.git.subfolder)

    @cached_property
    def grading(self) -> str:
        """This digest stands for all that decides the grade of a change."""
        files = [
            [(file.path, file.mode, hashlib.sha256(file.content).hexdigest()) for file in each]
            for each in (self.tests, self.solution or [])
        ]
        terms = self.grade, self.grade_prints, self.fields.get("verify"), self.fields.get("tests")
        return digest(self.starting_point, without_secrets(self.environment), terms, files)

    @cached_property
    def left_out(self) -> list[str]:
        """These folders of its commits hold tasks or their results, which no agent may read."""
        repository = self.repository
        paths = {*repository.paths(self.commit), *repository.paths(self.setup_commit)}
        places = paths | {folder for path in paths for folder in folders_of(path)}
        found = {posixpath.dirname(path) for path in paths if posixpath.basename(path) == JOB_FILE}
        tasks = {each for each in found if places & {f"{each}/{TESTS_PATCH}", f"{each}/{TESTS_FOLDER}"}}
        tasks |= {own} if (own := repository.relative(self.folder)) else set()
        results = {posixpath.join(posixpath.dirname(each), RESULTS_FOLDER) for each in tasks}
        return sorted((tasks | results) & places)

    def upload(self, connection: Connection, history: int | None, changes: Iterable[File] = ()) -> str:
        """Send the starting files, and return the upload's id. Raises BadInput."""
        if history and self.left_out:
            where = f"{show_path(self.left_out[0])} is committed in the starting files of {self.name}"
            raise BadInput(f"history would let agents read tasks, since {where}: set history to 0")
        # With a history, setup can read the starting commit, so earlier tasks must not share its result.
        staging = Staging(self.commit if history else self.setup_commit, self.left_out, list(changes))
        return upload_source(connection, self.repository.git.folder, self.commit, history=history, staging=staging).id


def without_secrets(fields: dict[str, Any], *, written: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Blank the variables that may be secrets. Those of `setup_env` stay only if they are in `written`."""
    tables = {
        "env": {name: None if _is_own(name, value) else value for name, value in fields.get("env", {}).items()},
        "setup_env": {
            name: value if (written or {}).get(name) == value != os.environ.get(name) else None
            for name, value in fields.get("setup_env", {}).items()
        },
    }
    return fields | {key: table for key, table in tables.items() if table}


def _is_own(name: str, value: str) -> bool:
    """A short value, such as "1", can be in the user's environment by chance."""
    return len(value) >= 8 and os.environ.get(name) == value


def task_folders(folder: Path) -> list[Path]:
    """Return the subfolders that should each hold a task."""
    try:
        found = sorted(each for each in folder.iterdir() if each.is_dir())
    except OSError as error:
        cure = f" (make some with: landlordctl eval mine {folder})" if isinstance(error, FileNotFoundError) else ""
        raise BadInput(f"cannot read the tasks in {folder}: {error.strerror}{cure}") from None
    return [each for each in found if not each.name.startswith(".") and each.name != RESULTS_FOLDER]


@dataclass(frozen=True)
class TaskReader:
    """This reads tasks, and puts the job fields of each between two other sets of fields."""

    repository: TaskRepository
    under: dict[str, Any]
    over: dict[str, Any]

    def read_all(self, folder: Path) -> list[Task]:
        """Raises BadInput."""
        if (folder / JOB_FILE).is_file():
            raise BadInput(f"{folder} is one task: give the folder that holds it")
        if not (folders := task_folders(folder)):
            raise BadInput(f"{folder} holds no task: make some with landlordctl eval mine {folder}")
        return [self.read(each) for each in folders]

    def read(self, folder: Path) -> Task:
        path = folder / JOB_FILE
        if not os.path.lexists(path):
            raise BadInput(f"{folder} has no {JOB_FILE}: add one, or move that folder away from the tasks")
        data = _read(path, MAX_BYTES)
        variables = {**os.environ, **self.over.get("env", {}), **self.over.get("setup_env", {})}
        file = read_job_as(TaskFile, data, str(path), variables)
        own = {key: value for key, value in file.given().items() if key in Job.model_fields and key != "project"}
        fields = overlay(overlay(self.under, own), self.over)
        try:
            repository = self._repository_of(file)
            commit = _commit(repository, "commit", file.commit)
            setup_commit = _commit(repository, "setup_commit", file.setup_commit) if file.setup_commit else commit
            if not repository.git.is_ancestor(setup_commit, commit):
                cause = "should be the starting commit or an ancestor of it, or agents could read later code"
                raise Invalid([(("setup_commit",), cause)])
            if not (grade := file.grade or fields.get("verify")):
                raise Invalid([(("grade",), "is required where there is no verify: it runs the hidden tests")])
        except Invalid as error:
            raise locate(data, str(path), error) from None
        patches = {
            name: repository.files_after(commit, _read(folder / name, MAX_FILE_BYTES), str(folder / name))
            for name in (TESTS_PATCH, SOLUTION_PATCH)
            if os.path.lexists(folder / name)
        }
        tests = {each.path: each for each in (*patches.get(TESTS_PATCH, ()), *_files_in(folder / TESTS_FOLDER))}
        if not tests:
            raise BadInput(f"{folder} has no hidden tests: add {TESTS_PATCH}, or files beneath {TESTS_FOLDER}/")
        name, solution = show_path(folder.name, 255), patches.get(SOLUTION_PATCH)
        return Task(
            name,
            repository,
            commit,
            setup_commit,
            fields,
            grade,
            file.grade_prints,
            [*tests.values()],
            solution,
            folder,
        )

    def _repository_of(self, file: TaskFile) -> TaskRepository:
        if not file.subfolder:
            return self.repository
        folder = self.repository.git.at_top().folder / file.subfolder
        if not folder.is_dir():
            raise Invalid([(("subfolder",), f"is no folder of {show_path(str(self.repository.git.folder))}")])
        return TaskRepository.around(folder)


def _commit(repository: TaskRepository, key: str, revision: str) -> str:
    if commit := repository.git.commit_of(revision):
        return commit
    where = show_path(str(repository.git.folder))
    cure = "it is a shallow clone: run git fetch --unshallow" if repository.is_shallow else "or give --source DIR"
    raise Invalid([((key,), f'"{one_line(revision, 80)}" is no commit in {where} ({cure})')])


def _read(path: Path, max_bytes: int) -> bytes:
    if not path.is_file():
        raise BadInput(f"cannot read {path}: it is not a file")
    try:
        if path.stat().st_size > max_bytes:
            raise TooLarge(f"{path} is larger than the limit of {show_size(max_bytes)}")
        return path.read_bytes()
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None


def _files_in(folder: Path) -> list[File]:
    if not folder.is_dir():
        return []
    source = Source(folder)
    source.add_plain_folder()
    return source.files()


def write_task(folder: Path, fields: dict[str, Any], tests: bytes, solution: bytes) -> None:
    """Write the whole folder or nothing. `fields` are those of a TaskFile."""
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        draft = Path(scratch, "task")
        draft.mkdir()
        text = "".join(write_compact(key, value) for key, value in fields.items())
        for name, content in ((JOB_FILE, text.encode()), (TESTS_PATCH, tests), (SOLUTION_PATCH, solution)):
            (draft / name).write_bytes(content)
        draft.rename(folder)

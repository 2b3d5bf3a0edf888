"""Grades a change: takes out its edits to tests, adds the hidden ones, and has the daemon run that as a check.

The check's `setup` runs on the task's own commit. The daemon trusts the change no more than a tenant's files.
"""

import re
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from posixpath import basename

from landlordd.client.api import Client
from landlordd.client.connection import job_path
from landlordd.client.evaluation.tasks import Task
from landlordd.spec.base import parse
from landlordd.spec.commands import paths_named
from landlordd.spec.errors import LandlordError
from landlordd.spec.filestream import DELETED, File, read_heading, read_tree
from landlordd.spec.job import Submission
from landlordd.spec.paths import folders_of
from landlordd.spec.patterns import matcher
from landlordd.spec.result import JobResult
from landlordd.spec.states import ReasonCode
from landlordd.spec.testfiles import changes_test_settings, is_test_file, may_hold_test_settings
from landlordd.spec.text import one_line, scrub

CHECKS_AT_ONCE = 4
_POLL_SECONDS = 0.1
_RUNNER_FILES = re.compile(
    r"""(?:.*/)?(?: (?:_?pytest|pluggy|unittest)(?:/.*|\.pyc?) | [^/]+\.pth | [^/]+\.(?:dist|egg)-info/.*
    | (?:site|user)customize/.* | \.npmrc | \.cargo/config(?:\.toml)? )""",
    re.VERBOSE | re.DOTALL,
)
"""A file like this can take the place of a test runner, or be loaded by one."""


def changes_of_job(client: Client, job: str) -> list[File]:
    """Return the files that a job delivered and that differ from those that it started with."""
    with client.connection.download(job_path(job, "changes")) as response:
        read_heading(response.read)
        for _ in range(2):  # These are the source, and what the jobs before it changed.
            for _file in read_tree(response.read, deletions=True):
                pass
        return list(read_tree(response.read, deletions=True))


def files_to_grade(task: Task, changes: Sequence[File]) -> list[File]:
    """Return the hidden tests, and those of the changes that are not about tests.

    A file that the true patch has to change is open to the agent too, whatever its name.
    """
    needed = _about_tests(task, task.solution or [])
    fixed = (_about_tests(task, changes) - needed) | {file.path for file in task.tests}
    folders = {folder for path in fixed for folder in folders_of(path)}

    def is_in_the_way(file: File) -> bool:
        return file.mode != DELETED and (file.path in folders or not fixed.isdisjoint(folders_of(file.path)))

    return [*(file for file in changes if file.path not in fixed and not is_in_the_way(file)), *task.tests]


def _about_tests(task: Task, changes: Iterable[File]) -> set[str]:
    named = paths_named(task.grade) | paths_named(task.fields.get("verify") or "")
    is_listed = matcher(listed := task.fields.get("tests", []))

    def is_about_tests(file: File) -> bool:
        path = file.path
        # With a list of tests, a folder called spec/ or test/ may hold code. A file such as conftest.py still counts.
        is_named_so = is_test_file(basename(path) if listed else path)
        if is_named_so or path in named or is_listed(scrub(path)) or _RUNNER_FILES.fullmatch(path):
            return True
        new = None if file.mode == DELETED else file.content
        return may_hold_test_settings(path) and changes_test_settings(
            path, task.repository.read(task.commit, path), new
        )

    return {file.path for file in changes if is_about_tests(file)}


@dataclass(frozen=True)
class TestRun:
    """This is the outcome of one run of a task's tests."""

    __test__ = False

    job: JobResult
    passed: bool
    output: str

    @property
    def has_run(self) -> bool:
        """If this is false, the environment could not be made, and `output` says why."""
        return bool(self.job.checks) and self.job.reason_code in (None, ReasonCode.SETUP)


class Grader:
    """A grader runs the tests of tasks, each time as a check in a fresh container. Threads can share it."""

    def __init__(self, client: Client, label: str) -> None:
        self._client = client
        self._label = label
        self._is_stopped = threading.Event()

    def stop(self) -> None:
        """Cancel the checks that are under way. Their callers get CancelledError."""
        self._is_stopped.set()

    def grade(self, task: Task, changes: Sequence[File], name: str) -> TestRun:
        run = self.run(task, task.grade, files_to_grade(task, changes), name)
        if run.passed and task.grade_prints and task.grade_prints not in run.output:
            return TestRun(run.job, False, f'{run.output}\n[it exited 0, and did not print "{task.grade_prints}"]')
        return run

    def run(self, task: Task, command: str, changes: Sequence[File], name: str) -> TestRun:
        """Run a command on the task's commit with exactly these changes. Raises BadInput or Unavailable."""
        client, job = self._client, task.environment | {"verify": command, "network": "none"}
        fields = {"job": job, "mode": "check", "name": job_name(name), "labels": [self._label]}
        parse(Submission, fields)
        source = task.upload(client.connection, task.fields.get("history"), changes)
        try:
            result = client.submit(parse(Submission, fields | {"source": source}))
        except LandlordError:
            discard_uploads(client, [source])
            raise
        while not result.status.has_ended:
            if self._is_stopped.wait(_POLL_SECONDS):
                client.remove(result.id, force=True)
                raise CancelledError
            result = client.status(result.id)
        output = result.checks[0].output if result.checks else result.reason or ""
        return TestRun(result, result.reason_code is None, output)


def job_name(text: str) -> str:
    return one_line("".join(filter(str.isprintable, text)), 200)


def discard_uploads(client: Client, uploads: Iterable[str]) -> None:
    """A user may have only so many uploads that no job has used."""
    for upload in uploads:
        with suppress(LandlordError):
            client.connection.json("DELETE", f"/v1/uploads/{upload}")

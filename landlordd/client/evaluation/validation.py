"""Decides whether a commit makes a sound task, by running its tests before and after the change."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from landlordd.client.api import Client
from landlordd.client.evaluation import narrowing
from landlordd.client.evaluation.grading import Grader, TestRun, files_to_grade
from landlordd.client.evaluation.tasks import Task
from landlordd.spec.errors import LandlordError, Unavailable
from landlordd.spec.filestream import DELETED, File
from landlordd.spec.states import ReasonCode
from landlordd.spec.text import one_line

_EXCLUSION_ROUNDS = 3
"""pytest stops at errors in collection, and lists the failures behind them only once those are left out."""


class Unsound(Exception):
    """The commit makes no task. The message says why, and `run` is the run of the tests that showed it."""

    def __init__(self, reason: str, run: TestRun | None = None, *, is_broken: bool = False) -> None:
        super().__init__(reason)
        self.run = run
        self.is_broken = is_broken
        """This is true if the environment may be at fault, and not the commit."""


class Validation:
    """This runs the checks of one draft of a task, and afterwards removes those of their jobs that explain nothing."""

    def __init__(self, client: Client, grader: Grader, task: Task, newer_setups: Sequence[str]) -> None:
        """`newer_setups` are the commits to run `setup` on, in turn, if the draft's own does not serve."""
        self._client = client
        self._grader = grader
        self._task = task
        self._newer_setups = list(newer_setups)
        self._jobs: set[str] = set()

    def sound_task(self) -> Task:
        """Return the task with the commands that work for it. Raises Unsound, BadInput or Unavailable."""
        try:
            return self._validate()
        except Unsound as error:
            self._jobs -= {error.run.job.id} if error.run else set()
            raise
        finally:
            for job in self._jobs:
                with suppress(LandlordError):
                    self._client.remove(job)

    def _validate(self) -> Task:
        first = self._passing_after()
        self._require_failure("its tests pass without the change")
        second = self._run(self._task.grade, self._task.solution or [], "after the change")
        if not second.passed:
            raise Unsound("its tests are flaky: after the change they passed once and failed once", second)
        self._require_failure("its tests are flaky: before the change they failed once and passed once")
        task = replace(self._task, grade_prints=narrowing.success_mark([first.output, second.output]))
        verify = task.fields.get("verify")
        if verify in (None, task.grade):
            return task
        # A check that can never pass would use up every agent's retries.
        green, run = self._without_failing_tests(verify, None, "on the starting files")
        return replace(task, fields=task.fields | {"verify": green if run.passed else None})

    def _passing_after(self) -> TestRun:
        """Find a command that passes after the change, and make it the task's."""
        task, solution = self._task, self._task.solution or []
        programs = narrowing.programs_among(file.path for file in task.tests if file.mode != DELETED)
        given = task.grade.replace("{tests}", shlex.join(programs))
        command, run = self._without_failing_tests(given, solution, "after the change", programs)
        if not run.passed and given == task.grade and (narrowed := narrowing.only_these_files(given, programs)):
            command, narrow_run = narrowed, self._run(narrowed, solution, "after the change")
            run = narrow_run if narrow_run.passed else run
        if not run.passed:
            # An older setup can succeed and still be stale, as when the code has since moved to another folder.
            if self._take_newer_setup():
                return self._passing_after()
            cause = f", with {one_line(found, 120)}" if (found := narrowing.pytest_cause(run.output)) else ""
            raise Unsound(f"its tests fail after the change too{cause}", run, is_broken=True)
        self._task = replace(self._task, grade=command)
        return run

    def _without_failing_tests(
        self, given: str, changes: Sequence[File] | None, when: str, own_files: Sequence[str] = ()
    ) -> tuple[str, TestRun]:
        """Return the last command that was tried, and its run if it passed, or else the first run.

        A pass says nothing about the commit once all of its `own_files` are left out, so that is not tried.
        """
        command, first = given, self._run(given, changes, when)
        run, options = first, list[str]()
        for _ in range(_EXCLUSION_ROUNDS):
            more = [option for option in narrowing.pytest_exclusions(run.output) if option not in options]
            if run.passed or not more or (own_files and narrowing.leaves_out(own_files, [*options, *more])):
                break
            options += more
            command = narrowing.with_pytest_options(given, options)
            run = self._run(command, changes, when)
        return command, run if run.passed else first

    def _require_failure(self, reason: str) -> None:
        if self._run(self._task.grade, [], "before the change").passed:
            raise Unsound(reason)

    def _run(self, command: str, changes: Sequence[File] | None, when: str) -> TestRun:
        """The hidden tests are added to the changes. With None, the starting files are left as they are."""
        task = self._task
        files = [] if changes is None else files_to_grade(replace(task, grade=command), changes)
        run = self._grader.run(task, command, files, f"{task.commit[:7]}: tests {when}")
        self._jobs.add(run.job.id)
        if run.has_run:
            return run
        if run.job.reason_code is not ReasonCode.SETUP:
            raise Unavailable(f"the tests could not run: {run.job.reason}")
        if not self._take_newer_setup():
            raise Unsound("it will not build", run, is_broken=True)
        return self._run(command, changes, when)

    def _take_newer_setup(self) -> bool:
        if not self._newer_setups:
            return False
        self._task = replace(self._task, setup_commit=self._newer_setups.pop(0))
        return True

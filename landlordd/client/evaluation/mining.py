"""Makes tasks from a repository's history, and remembers which commits it has tried. It calls no model."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from landlordd.client.api import Client
from landlordd.client.evaluation import state
from landlordd.client.evaluation.candidates import Candidate, Candidates
from landlordd.client.evaluation.grading import CHECKS_AT_ONCE, Grader
from landlordd.client.evaluation.repository import TaskRepository
from landlordd.client.evaluation.tasks import (
    ENVIRONMENT_FIELDS,
    JOB_FILE,
    SOLUTION_PATCH,
    TESTS_PATCH,
    Task,
    task_folders,
    without_secrets,
    write_task,
)
from landlordd.client.evaluation.validation import Unsound, Validation
from landlordd.client.forges.discovery import open_origin
from landlordd.client.forges.goals import MAX_GOAL_CHARS, issue_goals
from landlordd.spec.base import Invalid
from landlordd.spec.errors import BadInput, LandlordError
from landlordd.spec.filestream import DELETED
from landlordd.spec.format import count, quoted_tail
from landlordd.spec.patterns import matcher
from landlordd.spec.text import digest, head_and_tail, one_line, scrub, title_of

LABEL = "eval-mine"
MAX_BROKEN_IN_A_ROW = 15
_STATE_FILE = "mined.json"
_TASK_FIELDS = (*ENVIRONMENT_FIELDS, "verify", "tests")
_LINKED_ISSUE = re.compile(
    r"\b(?:clos(?:e[sd]?)|fix(?:e[sd])?|resolve[sd]?)(?: issue)?:? +(#\d{1,9}\b|https?://\S{1,300}/issues/\d{1,9})",
    re.IGNORECASE,
)


class Mined(BaseModel):
    """This records the commits that have been tried."""

    settings: str = ""
    """The commits were skipped under the job fields that have this digest."""
    tasks: dict[str, str] = {}
    """This maps a commit to its task's name. It stays if the task is deleted, so that the task does not come back."""
    skipped: dict[str, str] = {}
    """This maps a commit to the reason."""


@dataclass(frozen=True)
class MiningOptions:
    """These say what to mine, and under which job fields."""

    folder: Path
    repository: TaskRepository
    newest: str
    count: int
    """Mining ends once the folder holds this many tasks."""
    fields: dict[str, Any]
    written_setup_env: dict[str, str]
    """These variables of `setup_env` stand in a job file, and so may stand in a task's."""
    grade: str
    retry: bool


@dataclass
class Miner:
    """A miner tries a few commits at a time, and takes their outcomes in the order of the history."""

    options: MiningOptions
    connect: Callable[[], Client]
    show: Callable[[str], None]
    record: Mined = field(default_factory=Mined)
    tasks: list[str] = field(default_factory=list)
    """These are the names of all the tasks in the folder."""
    _broken_in_a_row: int = 0
    _forge_errors: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._candidates = Candidates(self.options.repository, self.options.fields, self.options.folder)

    def mine(self) -> None:
        """Raises BadInput if the history has no candidate, or Unavailable."""
        options = self.options
        _check_is_for_tasks(options.folder)
        candidates = self._candidates.before(options.newest)
        if (first := next(candidates, None)) is None:
            raise BadInput("\n".join(["no commit changes both code and tests, so there is no task.", *self.remarks()]))
        with state.sole_use(options.folder):
            self._load()
            if len(self.tasks) < options.count:
                self._try_all(self.connect(), filter(self._is_new, chain([first], candidates)))

    def remarks(self) -> list[str]:
        """Say why there are not more tasks."""
        passed_over = "; ".join(f"{why} ({number:,})" for why, number in self._candidates.passed_over.most_common())
        remarks = [f"Commits that were passed over: {passed_over}."] if passed_over else []
        if self.record.skipped:
            skipped, where = count(len(self.record.skipped), "commit"), self.options.folder / _STATE_FILE
            remarks.append(f"Tried and skipped: {skipped}. The reasons are in {where}, and --retry tries them again.")
        if self._broken_in_a_row >= MAX_BROKEN_IN_A_ROW:
            remarks.append(
                f"Mining stopped, since {self._broken_in_a_row} commits in a row would not build or pass their tests. "
                "Correct setup or verify for commits of that age, or mine again to continue."
            )
        elif len(self.tasks) < self.options.count and self.options.repository.is_shallow:
            remarks.append("This is a shallow clone, which lacks older commits: run git fetch --unshallow.")
        return remarks

    def _load(self) -> None:
        options = self.options
        self.record = state.load(Mined, options.folder / _STATE_FILE)
        settings = digest(without_secrets(self._task_fields()), options.grade, options.repository.git.subfolder)
        if options.retry or settings != self.record.settings:
            self.record.settings, self.record.skipped = settings, {}
        self.tasks = [each.name for each in task_folders(options.folder) if (each / JOB_FILE).is_file()]
        if self.tasks or self.record.skipped:
            self.show(f"Going on from {count(len(self.tasks), 'task')} and {len(self.record.skipped):,} skipped.")

    def _is_new(self, candidate: Candidate) -> bool:
        is_known = candidate.commit in self.record.tasks or candidate.commit in self.record.skipped
        return not (is_known or _name_of(candidate) in self.tasks)

    def _try_all(self, client: Client, candidates: Iterator[Candidate]) -> None:
        grader, wanted = Grader(client, LABEL), self.options.count
        under_way: deque[tuple[Candidate, Future[Task]]] = deque()
        with ThreadPoolExecutor(CHECKS_AT_ONCE) as pool:
            try:
                while self._broken_in_a_row < MAX_BROKEN_IN_A_ROW:
                    room = min(CHECKS_AT_ONCE, wanted - len(self.tasks)) - len(under_way)
                    for candidate in islice(candidates, room):
                        self.show(f"Trying {_title_of(candidate)}")
                        under_way.append((candidate, pool.submit(self._validate, client, grader, candidate)))
                    if not under_way:
                        return
                    self._take(*under_way.popleft())
            finally:
                grader.stop()

    def _validate(self, client: Client, grader: Grader, candidate: Candidate) -> Task:
        options, repository, start = self.options, self.options.repository, candidate.start
        try:
            tests, solution = (repository.files_after(start, *each) for each in self._patches(candidate))
            (setup_commit, *newer), name = self._candidates.setup_commits(start), _name_of(candidate)
            fields, folder = self._task_fields(), options.folder / name
            draft = Task(name, repository, start, setup_commit, fields, options.grade, None, tests, solution, folder)
            return Validation(client, grader, draft, newer).sound_task()
        except Invalid:
            raise  # The daemon refuses the job fields, and would for every commit.
        except BadInput as error:
            raise Unsound(str(error), is_broken=True) from None

    def _patches(self, candidate: Candidate) -> list[tuple[bytes, str]]:
        return [
            (self.options.repository.patch(candidate.start, candidate.commit, [each.path for each in changes]), name)
            for changes, name in ((candidate.tests, TESTS_PATCH), (candidate.code, SOLUTION_PATCH))
        ]

    def _take(self, candidate: Candidate, outcome: Future[Task]) -> None:
        try:
            task = outcome.result()
            self._write(candidate, task)
        except Unsound as error:
            self._broken_in_a_row = self._broken_in_a_row + 1 if error.is_broken else 0
            reason = f"{error} (see: landlordctl status {error.run.job.id})" if error.run else str(error)
            self.record.skipped[candidate.commit] = scrub(reason)
            evidence = [*quoted_tail(error.run.output, 5), *error.run.job.warnings] if error.run else []
            self.show("\n".join([f"Skipped {candidate.commit[:7]}: {reason}", *evidence]))
            if self._broken_in_a_row == 2:  # One may be chance, and the limit can be many minutes away.
                self.show("If these commits need other packages, press Ctrl-C and mine again with --setup CMD.")
        else:
            self._broken_in_a_row, self.record.tasks[candidate.commit] = 0, task.name
            self.tasks.append(task.name)
            self.show(f"Kept {len(self.tasks):,} of {self.options.count:,}: {task.name}")
        state.save(self.record, self.options.folder / _STATE_FILE)

    def _write(self, candidate: Candidate, task: Task) -> None:
        own = {
            "goal": self._goal(candidate),
            "commit": task.commit,
            "setup_commit": task.setup_commit if task.setup_commit != task.commit else None,
            "subfolder": task.repository.git.subfolder,
            "grade": task.grade,
            "grade_prints": task.grade_prints,
        }
        fields: dict[str, Any] = {key: value for key, value in own.items() if value}
        fields |= without_secrets(task.fields, written=self.options.written_setup_env) | self._lifted_rules(candidate)
        (tests, _), (solution, _) = self._patches(candidate)
        write_task(task.folder, fields, tests, solution)

    def _task_fields(self) -> dict[str, Any]:
        return {key: value for key, value in self.options.fields.items() if key in _TASK_FIELDS}

    def _lifted_rules(self, candidate: Candidate) -> dict[str, list[str]]:
        """An agent is not held to a rule on paths that the true commit broke."""
        changes, fields = [*candidate.tests, *candidate.code], self.options.fields
        rules = {key: fields[key] for key in ("protect", "protect_existing", "only") if fields.get(key)}
        for key, patterns in rules.items():
            matches = matcher(patterns)
            paths = [scrub(each.path) for each in changes if key != "protect_existing" or each.old_mode != DELETED]
            if not all(map(matches, paths)) if key == "only" else any(map(matches, paths)):
                rules[key] = []
        return rules

    def _goal(self, candidate: Candidate) -> str:
        """An issue's comments are left out, since they often tell how it was solved. Raises Unsound."""
        if linked := _LINKED_ISSUE.search(candidate.message):
            try:
                with open_origin(self.options.repository.git) as origin:
                    (issue,) = issue_goals(origin.forge, [linked[1]], with_comments=False)
                return issue.goal
            except LandlordError as error:
                if (why := str(error).removeprefix("--issue: ")) not in self._forge_errors:
                    self._forge_errors.add(why)
                    self.show(f"A commit's message stands in for its issue, {linked[1]}, which cannot be read: {why}")
        if not candidate.message:
            raise Unsound("it has no message to make a goal of")
        return head_and_tail(candidate.message, MAX_GOAL_CHARS)


def _check_is_for_tasks(folder: Path) -> None:
    if not folder.is_dir() or (folder / _STATE_FILE).exists() or any(folder.glob(f"*/{JOB_FILE}")):
        return
    if any(folder.glob("[!.]*")):
        raise BadInput(f"{folder} holds other files than tasks: name a new folder for them to go in")


def _name_of(candidate: Candidate) -> str:
    words = re.findall(r"[a-z0-9]{1,20}", title_of(candidate.message).lower())
    return "-".join([candidate.commit[:8], *words[:5]])


def _title_of(candidate: Candidate) -> str:
    return f"{candidate.commit[:7]}: {one_line(title_of(candidate.message), 80)}"

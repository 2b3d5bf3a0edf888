"""Defines the record of one try at a task, and sums the records up into the report of an evaluation."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from pydantic import BaseModel

from landlordd.client.evaluation.statistics import interval, sign_test
from landlordd.spec.result import Evidence
from landlordd.spec.states import JobStatus

Outcome = Literal["solved", "failed", "not_run", "not_graded"]
Control = Literal["true_patch", "nothing"]

TRAINING_NOTE = "A public repository may be in a model's training data, which can raise that model's score."


class Try(BaseModel):
    """A try is one job on one task under one configuration, with its grade."""

    task: str
    number: int = 1
    outcome: Outcome
    """A cap or an outage leaves a try `not_run` or `not_graded`. Neither counts for or against the configuration."""
    reason: str | None = None
    """This says why the try failed, or why it has no grade."""
    job: str | None = None
    status: JobStatus | None = None
    evidence: Evidence | None = None
    summary: str | None = None
    dollars: float = 0
    minutes: float = 0
    """This is the time that the job ran, without its wait for a turn and without grading."""
    transcript: str | None = None
    """This is the path of the job's own page, from the report's folder."""

    @property
    def is_graded(self) -> bool:
        return self.outcome in ("solved", "failed")

    @property
    def is_false_complete(self) -> bool:
        return self.outcome == "failed" and self.status == JobStatus.COMPLETE


@dataclass(frozen=True)
class Tries:
    """These are all the tries of one configuration, with a record also for each one that was not run."""

    name: str
    tries: Sequence[Try]
    control: Control | None = None


class Verdicts(BaseModel):
    """This counts the graded jobs that ended `complete` with one kind of evidence."""

    complete: int = 0
    wrong: int = 0


class Comparison(BaseModel):
    """A comparison sets a configuration against the first one, on the tasks that have a grade under both."""

    against: str
    better: int
    worse: int
    same: int
    p_value: float


class Score(BaseModel):
    """A score says how one configuration did."""

    name: str
    control: Control | None = None
    tasks: int
    graded_tasks: int
    """These tasks have at least one graded try. `rate` and `interval` are about them alone."""
    solved: int | float
    """Each task adds the share of its graded tries that passed."""
    rate: float | None
    interval: tuple[float, float] | None
    false_complete: int
    """This many jobs ended `complete` and failed the hidden tests."""
    by_evidence: dict[str, Verdicts]
    not_run: int
    not_graded: int
    dollars: float
    """This is all that was spent, on tries with no grade too."""
    dollars_per_try: float | None
    dollars_per_solved: float | None
    """This is the cost of all graded tries, the failed ones too, over the number that passed."""
    minutes_per_solved: float | None
    comparison: Comparison | None = None
    tries: list[Try]

    @property
    def is_wrong_control(self) -> bool:
        """The true patch has to solve every task, and doing nothing none."""
        return self.control is not None and self.solved != (self.graded_tasks if self.control == "true_patch" else 0)


class Evaluation(BaseModel):
    """An evaluation is the report of one `eval run`."""

    name: str
    goals: dict[str, str]
    """This maps each task's name to its goal."""
    configurations: list[Score]
    note: str = TRAINING_NOTE


def evaluate(name: str, goals: Mapping[str, str], configurations: Sequence[Tries]) -> Evaluation:
    """Score the configurations, which keep their order except that controls come last."""
    agents = [each for each in configurations if not each.control]
    scores = [_score(each, len(goals)) for each in (*agents, *(each for each in configurations if each.control))]
    for score in scores[1 : len(agents)]:
        score.comparison = _compare(score, scores[0])
    return Evaluation(name=name, goals=dict(goals), configurations=scores)


def _score(configuration: Tries, tasks: int) -> Score:
    tries = configuration.tries
    graded = [each for each in tries if each.is_graded]
    outcomes = Counter(each.outcome for each in tries)
    shares = _shares_solved(tries)
    solved = sum(shares.values(), Fraction())
    dollars, minutes = sum(each.dollars for each in graded), sum(each.minutes for each in graded)
    # Doing nothing "completes" and fails by design, which is no false claim.
    verdicts = {} if configuration.control else _verdicts(graded)
    return Score(
        name=configuration.name,
        control=configuration.control,
        tasks=tasks,
        graded_tasks=len(shares),
        solved=int(solved) if solved.denominator == 1 else float(solved),
        rate=_ratio(float(solved), len(shares)),
        interval=interval(float(solved), len(shares)) if shares else None,
        false_complete=sum(each.wrong for each in verdicts.values()),
        by_evidence=verdicts,
        not_run=outcomes["not_run"],
        not_graded=outcomes["not_graded"],
        dollars=round(sum(each.dollars for each in tries), 9),
        dollars_per_try=_ratio(dollars, len(graded)),
        dollars_per_solved=_ratio(dollars, outcomes["solved"]),
        minutes_per_solved=_ratio(minutes, outcomes["solved"]),
        tries=list(tries),
    )


def _ratio(amount: float, number: int) -> float | None:
    return round(amount / number, 9) if number else None


def _shares_solved(tries: Sequence[Try]) -> dict[str, Fraction]:
    graded = Counter(each.task for each in tries if each.is_graded)
    solved = Counter(each.task for each in tries if each.outcome == "solved")
    return {task: Fraction(solved[task], number) for task, number in graded.items()}


def _verdicts(graded: Sequence[Try]) -> dict[str, Verdicts]:
    verdicts: defaultdict[str, Verdicts] = defaultdict(Verdicts)
    for each in graded:
        if each.status == JobStatus.COMPLETE:
            verdict = verdicts[each.evidence or "unchecked"]
            verdict.complete += 1
            verdict.wrong += each.is_false_complete
    return dict(verdicts)


def _compare(score: Score, first: Score) -> Comparison | None:
    ours, theirs = _shares_solved(score.tries), _shares_solved(first.tries)
    gains = [ours[task] - theirs[task] for task in ours.keys() & theirs.keys()]
    if not gains:
        return None
    better, worse = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    same = len(gains) - better - worse
    return Comparison(against=first.name, better=better, worse=worse, same=same, p_value=sign_test(better, worse))

"""Says how far a score on a few tasks can be trusted.

The task is the unit of both methods. Tries of one task tend to end alike, so they never count as more tasks.
"""

import math

CONFIDENCE = 0.95
_HALVINGS = 40


def interval(solved: float, tasks: int) -> tuple[float, float]:
    """Return the Clopper-Pearson interval for the share of such tasks that get solved.

    `solved` is a fraction where a task was solved in only some of its tries. The bounds then lie in proportion
    between those of the whole numbers on either side.
    """
    return _lower_bound(solved, tasks), 1 - _lower_bound(tasks - solved, tasks)


def sign_test(better: int, worse: int) -> float:
    """Return the two-sided p-value: how often two equal agents would split their differing tasks so unevenly."""
    if better == worse:
        return 1.0
    return min(1.0, 2 * _chance_of_at_least(max(better, worse), better + worse, 0.5))


def _lower_bound(solved: float, tasks: int) -> float:
    whole, part = divmod(solved, 1)
    bound = _exact_lower_bound(int(whole), tasks)
    return bound + part * (_exact_lower_bound(int(whole) + 1, tasks) - bound) if part else bound


def _exact_lower_bound(solved: int, tasks: int) -> float:
    if solved == 0:
        return 0.0
    low, high = 0.0, 1.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if _chance_of_at_least(solved, tasks, middle) < (1 - CONFIDENCE) / 2:
            low = middle
        else:
            high = middle
    return low


def _chance_of_at_least(successes: int, trials: int, rate: float) -> float:
    """Logarithms keep the binomial terms from overflowing when there are thousands of trials."""
    return sum(
        math.exp(
            math.lgamma(trials + 1)
            - math.lgamma(hits + 1)
            - math.lgamma(trials - hits + 1)
            + hits * math.log(rate)
            + (trials - hits) * math.log1p(-rate)
        )
        for hits in range(successes, trials + 1)
    )

"""The numbers of an evaluation's report."""

import random
from functools import cache

import pytest

from landlordd.client.evaluation.findings import as_text
from landlordd.client.evaluation.scores import Tries, Try, evaluate
from landlordd.client.evaluation.statistics import interval, sign_test

pytestmark = [pytest.mark.fast, pytest.mark.slow]

KINDS = {
    "+": {"outcome": "solved", "status": "complete", "evidence": "proven"},
    "-": {"outcome": "failed", "status": "failed"},
    "P": {"outcome": "failed", "status": "complete", "evidence": "proven"},
    "C": {"outcome": "failed", "status": "complete", "evidence": "checked"},
    "?": {"outcome": "not_run", "status": "failed", "reason": "the cap is spent"},
    "!": {"outcome": "not_graded", "status": "complete", "evidence": "proven", "reason": "Docker is down"},
}


def tries(name, written, control=None):
    """`written` has a word for each task, and in it one of KINDS for each try. A try takes $0.50 and 2 minutes."""
    listed = [
        Try(task=f"t{task}", number=number, dollars=0.5, minutes=2, **KINDS[kind])
        for task, word in enumerate(written.split())
        for number, kind in enumerate(word, 1)
    ]
    return Tries(name, listed, control)


def evaluated(*configurations):
    return evaluate("tasks", {each.task: "A goal" for each in configurations[0].tries}, configurations)


@pytest.mark.parametrize(
    ("solved", "tasks", "expected"),
    [
        (0, 1, (0, 0.975)),
        (3, 3, (0.025 ** (1 / 3), 1)),
        (0, 10, (0, 0.3085)),
        (5, 10, (0.1871, 0.8129)),
        (17, 20, (0.6211, 0.9679)),
        (1000, 2000, (0.4778, 0.5222)),
    ],
)
def test_the_interval_is_clopper_and_pearsons(solved, tasks, expected):
    assert interval(solved, tasks) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("likeness", [0.01, 1, 100], ids=["tries end alike", "tasks differ", "tasks are alike"])
@pytest.mark.parametrize(("tasks", "repeats"), [(3, 1), (10, 1), (3, 5), (10, 3), (30, 3)])
def test_the_interval_holds_the_true_rate_95_times_in_100(tasks, repeats, likeness):
    """Each task draws its own chance of being solved, from a beta distribution whose mean is the true rate."""
    chance, rounds = random.Random(0), 300
    bounds = cache(lambda passes: interval(passes / repeats, tasks))
    for rate in (0.05, 0.3, 0.5, 0.85):
        held = 0
        for _ in range(rounds):
            eases = (chance.betavariate(likeness * rate, likeness * (1 - rate)) for _ in range(tasks))
            low, high = bounds(sum(chance.random() < ease for ease in eases for _ in range(repeats)))
            held += low <= rate <= high
        assert held / rounds >= 0.94  # This leaves room for the simulation's own error.


def test_repeating_the_same_outcomes_does_not_narrow_the_interval():
    once, often = evaluated(tries("once", "+ + -"), tries("often", "+++++ +++++ -----")).configurations

    assert (once.solved, once.interval) == (often.solved, often.interval) == (2, interval(2, 3))


def test_the_sign_test():
    assert [sign_test(*split) for split in [(0, 0), (2, 2), (1, 0), (6, 0), (1, 9)]] == pytest.approx(
        [1, 1, 1, 2 / 64, 22 / 1024]
    )


def test_tries_with_no_grade_count_only_as_money_spent():
    evaluation = evaluated(tries("a", "++ +C P- +? ?? !?"))

    (score,) = evaluation.model_dump(mode="json")["configurations"]
    assert (score["tasks"], score["graded_tasks"], score["solved"], score["rate"]) == (6, 4, 2.5, 0.625)
    assert (score["not_run"], score["not_graded"], score["dollars"]) == (4, 1, 6)
    assert (score["dollars_per_try"], score["dollars_per_solved"], score["minutes_per_solved"]) == (0.5, 0.875, 3.5)
    assert score["false_complete"] == 2
    assert score["by_evidence"] == {"proven": {"complete": 5, "wrong": 1}, "checked": {"complete": 1, "wrong": 1}}
    lines = as_text(evaluation)
    assert lines[1].split() == ["a", "2.5", "of", "4", "62%", "13%", "to", "96%", "$6.00", "$0.88", "3.5", "2"]
    assert {"  a: 4 of 12 not run (the cap is spent)", "  a: 1 of 12 not graded (Docker is down)"} < set(lines)
    assert "training data" in lines[-1]


def test_a_configuration_with_no_grade_has_no_rate():
    evaluation = evaluated(tries("a", "- -"), tries("b", "? ?"))

    never, ungraded = evaluation.configurations
    assert (never.rate, never.dollars_per_solved) == (0, None)
    assert (ungraded.solved, ungraded.rate, ungraded.interval, ungraded.comparison) == (0, None, None, None)
    assert as_text(evaluation)[2].split() == ["b", "0", "of", "0", "-", "-", "$1.00", "-", "-", "0"]


def test_configurations_are_compared_with_the_first_on_the_tasks_that_both_have():
    evaluation = evaluated(tries("a", "- - - - - - + ?"), tries("b", "+ + + + + + + +"), tries("c", "+ - - - - - + +"))

    assert [line for line in as_text(evaluation) if "did better" in line] == [
        "b did better than a on 6 tasks, worse on 0 and the same on 1. That is unlikely to be chance (p = 0.031).",
        "c did better than a on 1 task, worse on 0 and the same on 6. That could be chance (p = 1).",
    ]


def test_controls_come_last_and_a_wrong_one_names_its_tasks():
    right = evaluated(tries("patch", "+ ?", "true_patch"), tries("none", "C C", "nothing"), tries("a", "+ -"))
    wrong = evaluated(tries("patch", "+ C", "true_patch"), tries("none", "+ C", "nothing"))

    assert [(score.name, score.false_complete, score.is_wrong_control) for score in right.configurations] == [
        ("a", 0, False),
        ("patch", 0, False),
        ("none", 0, False),
    ]
    assert '"solved":1,' in right.model_dump_json()
    assert [line for line in as_text(wrong) if "Fix or remove" in line] == [
        "The true patch failed the hidden tests of t1. Fix or remove such a task.",
        "Doing nothing passed the hidden tests of t0. Fix or remove such a task.",
    ]

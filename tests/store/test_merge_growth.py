"""The work of merging follows the size of a plan. It is counted here in merged trees, and never timed."""

from contextlib import closing

import pytest

from landlordd.store.snapshots.merges import merge, with_markers
from landlordd.store.snapshots.repository import Repository
from landlordd.store.snapshots.threeway import ThreeWay
from tests.support.plans import edit, fan_in, ladder, narrow_random_plan, random_plan, run_plan
from tests.support.trees import files_of, store


@pytest.fixture
def steps(monkeypatch):
    """Grows by one for each tree that is merged into another."""
    taken, apply = [], ThreeWay.apply
    monkeypatch.setattr(ThreeWay, "apply", lambda self: taken.append(apply(self)))
    return taken


@pytest.mark.parametrize("plan", [ladder(100), random_plan(100), narrow_random_plan(100), fan_in(25)])
def test_a_plan_takes_about_one_step_for_each_dependency(snapshots, steps, plan):
    with snapshots.objects.transaction():
        files = run_plan(snapshots, plan, shared=True)
    assert (len(files), files["shared"].count(b"done")) == (len(plan) + 1, len(plan))
    assert len(steps) <= sum(map(len, plan)) + len(plan)


def test_a_deep_history_of_conflicts_is_merged_with_no_base_remembered(snapshots):
    """An older store holds no bases, and each base here needs the one before."""
    objects = snapshots.objects
    a = b = store(snapshots, {"f": b"\0"})
    with objects.transaction():
        for layer in range(1100):
            starts = (objects.add_commit(objects.commit(x).root, [x, y], "Merge") for x, y in ((a, b), (b, a)))
            a, b = [edit(snapshots, start, {"f": b"\0%d %d" % (layer, n)}) for n, start in enumerate(starts)]
    with closing(Repository(snapshots.path)) as reopened:
        assert [conflict.kind for conflict in merge(reopened, [a, b]).conflicts] == ["binary"]


def test_many_settlements_are_used_and_those_of_other_commits_are_not(snapshots, steps):
    source, commits, settlements = store(snapshots, {}), [], []
    with snapshots.objects.transaction():
        for number in range(60):
            pair = tuple(edit(snapshots, source, {f"f{number}": side}) for side in (b"a\n", b"b\n"))
            settlements.append((edit(snapshots, with_markers(snapshots, pair).commit, {f"f{number}": b"ab\n"}), pair))
            commits += pair
    steps.clear()
    merged = merge(snapshots, commits[:-1], settlements)
    assert files_of(snapshots, merged.commit) == {f"f{number}": b"ab\n" for number in range(59)} | {"f59": b"a\n"}
    assert len(steps) == 59

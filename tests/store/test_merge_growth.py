"""The work of merging follows the size of a plan. It is counted here in merged trees, and never timed."""

import random
from contextlib import closing

import pytest

from landlordd.spec.paths import FILE
from landlordd.store.snapshots.merges import merge, with_markers
from landlordd.store.snapshots.repository import Repository
from landlordd.store.snapshots.threeway import ThreeWay
from landlordd.store.snapshots.trees import Item, TreeBuilder
from tests.support.trees import files_of, store


def ladder(size):
    """What each contract depends on: layers of two, which name the layer before in opposite orders."""
    return [[], []] + [[n - 2, n - 1] if n % 2 == 0 else [n - 2, n - 3] for n in range(2, size)]


def random_plan(size):
    chance = random.Random(0)
    return [chance.sample(range(n), min(n, 3)) for n in range(size)]


def narrow_random_plan(size):
    chance = random.Random(0)
    return [chance.sample(range(max(0, n - 20), n), min(n, 3)) for n in range(size)]


def fan_in(size):
    return [[] for _ in range(size - 2)] + [list(range(size - 2)), list(reversed(range(size - 2)))]


def edit(snapshots, start, files):
    objects = snapshots.objects
    draft = TreeBuilder(objects, objects.commit(start).root)
    for path, content in files.items():
        draft.put(Item(path, FILE, objects.add_blob(content), len(content)))
    return objects.add_commit(draft.save(), [start], "Changes")


def run_plan(snapshots, plan, shared=False):
    """Each contract adds a file and, with `shared`, edits its own line of one that all edit. Returns the result."""
    done = []
    source = store(snapshots, {"shared": b"".join(b"todo %d\n-\n" % n for n in range(len(plan)))})
    for number, needs in enumerate(plan):
        merged = merge(snapshots, [done[each] for each in needs] or [source])
        assert merged.conflicts == []
        files = {f"d{number // 70}/f{number}": b"%d\n" % number}
        if shared:
            item = TreeBuilder(snapshots.objects, snapshots.objects.commit(merged.commit).root).get("shared")
            files["shared"] = snapshots.read(item.oid).replace(b"todo %d\n" % number, b"done %d\n" % number)
        done.append(edit(snapshots, merged.commit, files))
    return files_of(snapshots, merge(snapshots, done).commit)


@pytest.fixture
def steps(monkeypatch):
    """Grows by one for each tree that is merged into another."""
    taken, apply = [], ThreeWay.apply
    monkeypatch.setattr(ThreeWay, "apply", lambda self: taken.append(apply(self)))
    return taken


@pytest.mark.parametrize("shape", [ladder, random_plan, narrow_random_plan, fan_in])
def test_a_plan_takes_about_one_step_for_each_dependency(snapshots, steps, shape):
    plan = shape(100)
    with snapshots.objects.transaction():
        files = run_plan(snapshots, plan, shared=True)
    assert (len(files), files["shared"].count(b"done")) == (101, 100)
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

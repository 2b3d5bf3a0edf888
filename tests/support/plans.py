"""Plans of several shapes, and the snapshots and merges that their tenants would cause, with no engine."""

import random

from landlordd.spec.paths import FILE
from landlordd.store.snapshots.merges import merge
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

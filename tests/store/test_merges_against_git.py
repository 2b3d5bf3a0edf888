"""Random histories, merged by us and by git. We may see a conflict where git does not, and never the reverse.

For a longer run, set MERGE_CASES to the number of cases of each kind, and MERGE_SEED to the first seed.
"""

import os
import random
import subprocess
from collections import Counter

import pytest

from landlordd.spec.paths import EXECUTABLE, FILE, LINK, folders_of
from landlordd.store.snapshots.merges import merge
from tests.support.trees import files_of, git, store

CASES = int(os.environ.get("MERGE_CASES", "150"))
FIRST_SEED = int(os.environ.get("MERGE_SEED", "0"))
FOLDERS = ["", "", "d/", "d/", "d/s/", "e/", "a/"]
NAMES = ["a", "b", "c", "d", "f", "g"]
BOILERPLATE = [b"import os\n", b"\n", b"def main():\n", b"main()\n"]


class Author:
    """Makes random files, and random changes to them."""

    def __init__(self, seed):
        self.chance = random.Random(seed)

    def line(self):
        return b"%x %b\n" % (self.chance.getrandbits(32), b"x" * self.chance.choice([0, 10, 90]))

    def path(self):
        return self.chance.choice(FOLDERS) + self.chance.choice(NAMES)

    def file(self):
        lines = [self.line() for _ in range(self.chance.randint(1, 12))]
        text = (FILE, b"".join(lines))
        others = [(LINK, b"a"), (LINK, b"b"), (FILE, b""), (FILE, b"\0" + text[1])]
        return self.chance.choice([*[text] * 8, *[(FILE, b"".join([*BOILERPLATE, lines[0]]))] * 3, *others])

    def edited(self, file):
        mode, lines = file[0], file[1].splitlines(keepends=True)
        at = self.chance.randint(0, len(lines))
        lines[at : at + self.chance.randint(0, 2)] = [self.line() for _ in range(self.chance.randint(0, 2))]
        return (LINK, self.line()[:8]) if mode == LINK else (mode, b"".join(lines))

    def changed(self, files, count, kinds=None):
        files = dict(files)
        for _ in range(count):
            kind = self.chance.choice(kinds or "eeeeaadrrRRcCmtFF") if files else "a"
            path = self.chance.choice(sorted(files)) if files else None
            if kind == "e":
                files[path] = self.edited(files[path])
            elif kind in "at":
                put(files, path if kind == "t" else self.path(), self.file())
            elif kind == "d":
                del files[path]
            elif kind in "rRcC":
                file = files.pop(path) if kind in "rR" else files[path]
                put(files, self.path(), self.edited(file) if kind.isupper() else file)
            elif kind == "m" and files[path][0] != LINK:
                files[path] = (FILE + EXECUTABLE - files[path][0], files[path][1])
            elif kind == "F":
                old, new = self.chance.choice(FOLDERS[2:]), self.chance.choice([*FOLDERS, "new/"])
                for name, file in [(name, files.pop(name)) for name in sorted(files) if name.startswith(old)]:
                    put(files, new + name.removeprefix(old), file)
        return files


class RepetitiveAuthor(Author):
    """Edits one file of very few distinct lines, which can be lined up in many ways."""

    def __init__(self, seed):
        super().__init__(seed)
        self.lines = [b"}\n", b"\n", b"a\n", b"b\n", b"c\n", b"d\n"][: self.chance.randint(2, 6)]
        self.unique_share = self.chance.choice([0, 0, 0.05, 0.4])

    def line(self):
        return super().line() if self.chance.random() < self.unique_share else self.chance.choice(self.lines)

    def file(self):
        # In the longest files, lines are so frequent that git changes to another diff.
        period = [self.line() for _ in range(self.chance.choice([3, 400, 400]))]
        return FILE, b"".join((period * 200)[: self.chance.choice([12, 30, 80, 400])])

    def changed(self, files, count, kinds=None):
        file = files.get("f") or self.file()
        for _ in range(count):
            file = self.edited(file)
        return {"f": file}


def put(files, path, file):
    for other in [other for other in files if other in folders_of(path) or path in folders_of(other)]:
        del files[other]
    files[path] = file


class Histories:
    """Makes each commit in our store, and writes it down for `git fast-import`."""

    def __init__(self, snapshots):
        self.snapshots, self.script, self.marks, self.files = snapshots, [], {}, {}
        self.made = 0

    def commit(self, files, *parents):
        self.made += 1
        objects, mark = self.snapshots.objects, len(self.marks) + 1
        oid = objects.add_commit(objects.commit(store(self.snapshots, files)).root, parents, str(self.made))
        self.marks[oid], self.files[oid] = mark, files
        head = f"commit refs/heads/c{mark}\nmark :{mark}\ncommitter a <a> {mark} +0000\ndata 0\n"
        head += "".join(f"{'merge' if n else 'from'} :{self.marks[each]}\n" for n, each in enumerate(parents))
        self.script.append(f"{head}deleteall\n".encode())
        for path, (mode, content) in files.items():
            self.script.append(b"M %o inline %b\ndata %d\n%b\n" % (mode, path.encode(), len(content), content))
        return oid

    def work(self, author, parents, changes, kinds=None):
        """As a tenant does: merge what it depends on, and change that. In a conflict one side wins."""
        merged = merge(self.snapshots, parents)
        start = merged.commit
        if start not in self.files or merged.conflicts:
            files = files_of(self.snapshots, merged.commit)
            files = {path: file if isinstance(file, tuple) else (FILE, file) for path, file in files.items()}
            start = self.commit(files, *self.snapshots.bases.graph.heads(parents))
            if merged.conflicts:
                start = self.commit(author.changed(files, 1, "e"), start)
        return self.commit(author.changed(self.files[start], changes, kinds), start)


def forked(histories, author, root):
    return [histories.work(author, [root], author.chance.randint(1, 3)) for _ in range(2)]


def crossed(histories, author, root):
    a, b = (histories.work(author, [root], 1) for _ in range(2))
    for _ in range(author.chance.randint(1, 2)):
        a, b = histories.work(author, [a, b], 1), histories.work(author, [b, a], 1)
    return a, b


def tangled(histories, author, root):
    layer = [root] * 4
    for width in (4, 4, 2):
        layer = [histories.work(author, author.chance.sample(layer, 3), 1, "eeeeeeaadr") for _ in range(width)]
    return layer


@pytest.mark.parametrize(
    ("kind", "shape", "share", "hard_seeds"),
    [
        (Author, forked, 1, []),
        (Author, crossed, 0.5, [88]),
        (Author, tangled, 0.2, [456]),
        (RepetitiveAuthor, forked, 1, []),
        (RepetitiveAuthor, crossed, 0.5, []),
        (RepetitiveAuthor, tangled, 0.2, []),
    ],
)
def test_what_we_merge_cleanly_git_merges_to_the_same_tree(snapshots, tmp_path, kind, shape, share, hard_seeds):
    seeds = [*hard_seeds, *range(FIRST_SEED, FIRST_SEED + int(CASES * share))]
    histories, pairs = Histories(snapshots), []
    with snapshots.objects.transaction():
        for seed in seeds:
            author, histories.made = kind(seed), 0  # so that a case does not depend on those before it
            pairs.append(shape(histories, author, histories.commit(author.changed({}, 7, "aaaaaC"))))
        ours = [merge(snapshots, pair) for pair in pairs]
    git(tmp_path, "init", "--bare", "git")
    git(tmp_path / "git", "fast-import", "--quiet", stdin=b"".join(histories.script))
    outcomes, wrong = Counter(), []
    for seed, pair, merged in zip(seeds, pairs, ours, strict=True):
        command = ["git", "merge-tree", "--write-tree", *(f"c{histories.marks[commit]}" for commit in pair)]
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        theirs = subprocess.run(command, cwd=tmp_path / "git", env=env, capture_output=True, text=True)
        outcomes["conflict" if merged.conflicts else "clean", "conflict" if theirs.returncode else "clean"] += 1
        if not merged.conflicts and (theirs.returncode or theirs.stdout.strip() != snapshots.tree_id(merged.commit)):
            wrong.append((seed, theirs.stdout, theirs.stderr))
    print(outcomes)
    assert not wrong, [seed for seed, *_ in wrong]
    assert outcomes["conflict", "conflict"] > 0
    assert outcomes["conflict", "clean"] < outcomes["clean", "clean"] / 5

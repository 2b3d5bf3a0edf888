import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from landlordd.spec.paths import EXECUTABLE, LINK
from landlordd.store.snapshots.merges import merge, new_markers, with_markers
from landlordd.store.snapshots.trees import Item, TreeBuilder
from tests.support.trees import any_tree, child, files_of, store

TEXT = b"".join(b"line %d\n" % number for number in range(20))
TOP = TEXT.replace(b"line 0", b"top")
BOTTOM = TEXT.replace(b"line 19", b"bottom")
BOTH = TOP.replace(b"line 19", b"bottom")
GUIDE = b"<<<<<<< HEAD\nmine\n=======\nyours\n>>>>>>> topic\n"


def is_ancestor(snapshots, older, newer):
    return not snapshots.not_merged([older], newer)


def sides(snapshots, base, *changes):
    start = store(snapshots, base)
    return [child(snapshots, start, change) for change in changes]


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "expected"),
    [
        ({"f": TEXT}, {"f": TOP}, {"f": BOTTOM}, {"f": BOTH}),
        ({"f": TEXT}, {"f": TOP, "g": b""}, {"f": TOP}, {"f": TOP, "g": b""}),
        ({"f": TEXT}, {"f": None, "g": b""}, {"f": None}, {"g": b""}),
        ({"f": b"\0"}, {"f": (EXECUTABLE, b"\0")}, {"f": b"\0\1"}, {"f": (EXECUTABLE, b"\0\1")}),
        ({"f": TEXT}, {"f": None, "d/g": TEXT}, {"f": BOTTOM}, {"d/g": BOTTOM}),
        ({"f": TEXT}, {"f": None, "g": TOP}, {"f": BOTTOM}, {"g": BOTH}),
        ({"f": TEXT}, {"f": None, "g": TOP}, {"f": None, "g": BOTTOM}, {"g": BOTH}),
        ({"f": TEXT}, {"f": None, "f/init": TEXT}, {"f": BOTTOM}, {"f/init": BOTTOM}),
        ({"d/a": b"a"}, {"d/a": None, "d": b"file"}, {"x": b""}, {"d": b"file", "x": b""}),
        ({"d/a": b"a"}, {"d/a": None}, {"d/b": b"b"}, {"d/b": b"b"}),
        (
            {"f": b"a\r\n\xe9\r\nc"},
            {"f": b"A\r\n\xe9\r\nc"},
            {"f": b"a\r\n\xe9\r\n\xff"},
            {"f": b"A\r\n\xe9\r\n\xff"},
        ),
    ],
)
def test_clean_merges_in_either_order(snapshots, base, ours, theirs, expected):
    commits = sides(snapshots, base, ours, theirs)
    for order in (commits, commits[::-1]):
        merged = merge(snapshots, order)
        assert (merged.conflicts, merged.involved, merged.left_out) == ([], [], [])
        assert files_of(snapshots, merged.commit) == expected


@pytest.mark.parametrize(
    ("kind", "base", "ours", "theirs", "standing"),
    [
        ("binary", {"f": b"\0"}, {"f": b"\0a"}, {"f": b"\0b"}, {"f"}),
        ("edit against delete", {"f": TEXT}, {"f": None}, {"f": TOP}, {"f"}),
        ("file against folder", {}, {"f": b"file"}, {"f/a/b": b"inner"}, {"f/a/b"}),
        ("rename against rename", {"f": TEXT}, {"f": None, "a": TEXT}, {"f": None, "b": TOP}, {"a", "b"}),
        ("rename against delete", {"f": TEXT}, {"f": None, "a": TEXT}, {"f": None}, {"a"}),
        ("mode", {}, {"f": b"x"}, {"f": (EXECUTABLE, b"x")}, {"f"}),
        ("link", {"f": (LINK, b"a")}, {"f": (LINK, b"b")}, {"f": (LINK, b"c")}, {"f"}),
        ("link", {"f": TEXT}, {"f": (LINK, b"b")}, {"f": TOP}, {"f"}),
    ],
)
def test_conflicts_without_markers_give_base_and_sides(snapshots, kind, base, ours, theirs, standing):
    commits = sides(snapshots, base, ours, theirs)
    for order in (commits, commits[::-1]):
        marked = with_markers(snapshots, order)
        (conflict,) = marked.conflicts
        assert (conflict.path, conflict.kind, conflict.has_markers) == ("f", kind, False)
        assert [conflict.base] == (list(snapshots.entries(store(snapshots, base))) or [None])
        own = {commit: next(snapshots.entries(commit), None) for commit in order}
        assert dict(conflict.sides) == {c: item if item and "/" not in item.path else None for c, item in own.items()}
        assert set(files_of(snapshots, marked.commit)) == standing
        clean = merge(snapshots, order)
        assert (clean.commit, clean.left_out, clean.involved) == (order[0], order[1:], order)


def test_an_edit_does_not_follow_boilerplate_into_an_unrelated_file(snapshots):
    boilerplate = b"import os\nimport sys\n\ndef main():\n%b\nmain()\n"
    backup, report = (boilerplate % (b"    %b(all_the_project_files)\n" % word * 2) for word in (b"back_up", b"list"))
    commits = sides(
        snapshots, {"backup.py": backup}, {"backup.py": None, "report.py": report}, {"backup.py": b"# Edit\n" + backup}
    )
    for order in (commits, commits[::-1]):
        assert [(c.path, c.kind) for c in merge(snapshots, order).conflicts] == [("backup.py", "edit against delete")]


def test_a_file_added_to_a_renamed_folder_is_a_conflict(snapshots):
    commits = sides(snapshots, {"old/a": TEXT}, {"old/a": None, "new/a": TEXT}, {"old/b": b"b\n"})
    for order in (commits, commits[::-1]):
        merged = with_markers(snapshots, order)
        assert [(c.path, c.kind) for c in merged.conflicts] == [("old/b", "new file in a renamed folder")]
        assert (merged.involved, set(files_of(snapshots, merged.commit))) == (order, {"new/a", "old/b"})


def test_a_side_that_conflicts_is_left_out_whole_and_later_ones_still_merge(snapshots):
    a, b, c = sides(
        snapshots,
        {"f": b"0\n", "old": b"o"},
        {"f": b"a\n"},
        {"f": b"b\n", "old": None, "b/b": b""},
        {"c": b""},
    )
    merged = merge(snapshots, [a, b, c])
    assert files_of(snapshots, merged.commit) == {"f": b"a\n", "old": b"o", "c": b""}
    assert (merged.left_out, merged.involved) == ([b], [a, b])
    assert [is_ancestor(snapshots, side, merged.commit) for side in (a, b, c)] == [True, False, True]


def test_ten_sides_append_to_one_changelog(snapshots):
    notes = [b"- note %d\n" % number for number in range(10)]
    commits = sides(snapshots, {"log": b"Changes\n=======\n"}, *({"log": b"Changes\n=======\n" + n} for n in notes))
    marked = with_markers(snapshots, commits)
    (conflict,) = marked.conflicts
    assert [commit for commit, _ in conflict.sides] == marked.involved == commits
    assert all(files_of(snapshots, marked.commit)["log"].count(note) == 1 for note in notes)
    assert new_markers(snapshots, marked, marked.commit) == ["log"]
    settled = child(snapshots, marked.commit, {"log": b"Changes\n=======\n" + b"".join(notes)})
    assert new_markers(snapshots, marked, settled) == []
    assert merge(snapshots, [*commits, settled]).commit == settled


def test_only_new_markers_are_refused(snapshots):
    base = {"guide": GUIDE, "other": GUIDE.replace(b"topic", b"main")}
    marked = with_markers(snapshots, sides(snapshots, base, {"guide": GUIDE + b"a\n"}, {"guide": GUIDE + b"b\n"}))
    unsettled = files_of(snapshots, marked.commit)["guide"]

    def refused(changes):
        return new_markers(snapshots, marked, child(snapshots, marked.commit, changes))

    assert refused({"guide": GUIDE + b"a\nb\n", "other": None, "moved": base["other"]}) == []
    assert refused({"guide": GUIDE, "new.rst": b"Heading\n=======\n"}) == []
    assert refused({"guide": unsettled + b"more\n"}) == ["guide"]
    assert refused({"guide": None, "moved": unsettled}) == ["moved"]


def test_a_leftover_divider_is_refused(snapshots):
    marked = with_markers(snapshots, sides(snapshots, {}, {"f": b"a\r\n"}, {"f": b"b\r\n"}))
    half_done = child(snapshots, marked.commit, {"f": b"a\r\n=======\r\nb\r\n"})
    assert new_markers(snapshots, marked, half_done) == ["f"]


def test_a_settled_conflict_does_not_come_back(snapshots):
    a, b = sides(snapshots, {"f": b"0\n"}, {"f": b"a\n"}, {"f": b"b\n"})
    settled = child(snapshots, with_markers(snapshots, [a, b]).commit, {"f": b"ab\n"})
    merged = merge(snapshots, [child(snapshots, a, {"x": b""}), settled, child(snapshots, b, {"y": b""})])
    assert (merged.conflicts, files_of(snapshots, merged.commit)) == ([], {"f": b"ab\n", "x": b"", "y": b""})


def test_a_conflict_that_a_later_input_settles_is_none(snapshots):
    a, b = sides(snapshots, {"f": b"0\n"}, {"f": b"a\n"}, {"f": b"b\n"})
    settled = child(snapshots, with_markers(snapshots, [a, b]).commit, {"f": b"ab\n"})
    merged = merge(snapshots, [child(snapshots, a, {"x": b""}), child(snapshots, b, {"y": b""}), settled])
    assert (merged.conflicts, files_of(snapshots, merged.commit)) == ([], {"f": b"ab\n", "x": b"", "y": b""})


def test_crossed_histories(snapshots):
    a, b = sides(snapshots, {"a": b"0", "b": b"0"}, {"a": b"1"}, {"b": b"1"})
    left = child(snapshots, merge(snapshots, [a, b]).commit, {"a": b"0"})
    right = child(snapshots, merge(snapshots, [b, a]).commit, {"b": b"2"})
    assert files_of(snapshots, merge(snapshots, [left, right]).commit) == {"a": b"0", "b": b"2"}


def test_ancestors_and_repeats_drop_out(snapshots):
    a, b = sides(snapshots, {}, {"a": b""}, {"b": b""})
    later = child(snapshots, child(snapshots, a, {"c": b""}), {"d": b""})
    assert snapshots.bases.graph.heads([a, b, later, b]) == [b, later]
    assert merge(snapshots, [a, later]).commit == later
    assert (is_ancestor(snapshots, a, later), is_ancestor(snapshots, later, a)) == (True, False)


def test_git_settings_have_no_say(snapshots, tmp_path, monkeypatch):
    (tmp_path / ".gitconfig").write_text("[merge]\ndefault = union\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    commits = sides(snapshots, {".gitattributes": b"* merge=union\n"}, {"f": b"a\n"}, {"f": b"b\n"})
    assert [conflict.path for conflict in merge(snapshots, commits).conflicts] == ["f"]


def test_many_sides_write_one_tree(snapshots):
    objects, start = snapshots.objects, store(snapshots, {"README": b""})
    commits = []
    with objects.transaction():
        for number in range(1000):
            draft = TreeBuilder(objects, objects.commit(start).root)
            draft.put(Item(f"file{number}", EXECUTABLE, objects.add_blob(b"x"), 1))
            commits.append(objects.add_commit(draft.save(), [start], "Changes"))
    before = objects.written
    merged = merge(snapshots, commits)
    assert len(files_of(snapshots, merged.commit)) == 1001
    assert objects.written - before < 200_000
    assert merge(snapshots, commits) == merged


@settings(derandomize=True, deadline=None, max_examples=120, suppress_health_check=list(HealthCheck))
@given(any_tree, st.lists(st.tuples(st.booleans(), any_tree), min_size=2, max_size=3))
def test_no_change_is_dropped_without_a_conflict(snapshots, base, edits):
    start = store(snapshots, base)
    trees = [
        new if replace else {p: base[p] for p in base if p[0] not in {q[0] for q in new}} | new
        for replace, new in edits
    ]
    commits = [child(snapshots, start, dict.fromkeys(base) | tree) for tree in trees]
    marked, clean = with_markers(snapshots, commits), merge(snapshots, commits)
    assert all(is_ancestor(snapshots, commit, marked.commit) for commit in commits)
    assert bool(clean.conflicts) == bool(marked.conflicts) == bool(clean.left_out)
    assert all(len(conflict.sides) > 1 for conflict in clean.conflicts)
    kept = [commit for commit in commits if commit not in clean.left_out]
    assert merge(snapshots, kept).commit == clean.commit
    result = files_of(snapshots, clean.commit)
    for commit, tree in zip(commits, trees, strict=True):
        assert commit in clean.left_out or tree.keys() - base.keys() <= result.keys()

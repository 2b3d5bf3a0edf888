import json

import pytest
from hypothesis import HealthCheck, example, given, settings

from landlordd.spec.paths import EXECUTABLE, LINK
from landlordd.store.snapshots.diffs import patch, summarize
from tests.support.trees import ODD_TREE, any_tree, git, read_folder, store, write_folder


@settings(derandomize=True, deadline=None, max_examples=80, suppress_health_check=list(HealthCheck))
@given(any_tree, any_tree)
@example({}, ODD_TREE)
@example(ODD_TREE, {})
@example({"a b": b"x", "c": b"\0", "d": b""}, {"a b": (EXECUTABLE, b"x"), "c": b"", "d": b"\0"})
@example({"a": b"x", "b/c": b"x", "l": b"x"}, {"a/b": b"x", "b": b"x", "l": (LINK, b"x")})
@example({"late": b"a\n" * 9000 + b"\0"}, {"late": b"a\n" * 9000 + b"\0b"})
def test_git_apply_turns_old_into_new(snapshots, tmp_path_factory, old, new):
    folder = tmp_path_factory.mktemp("apply")
    write_folder(folder, old)
    git(folder, "init", "--template=")
    text = b"".join(patch(snapshots, store(snapshots, old), store(snapshots, new)))
    git(folder, "apply", "--allow-empty", stdin=text)
    assert read_folder(folder) == new


def test_attributes_in_the_tree_do_not_hide_a_change(snapshots):
    attributes = {".gitattributes": b"* -diff\n"}
    old, new = (store(snapshots, attributes | {"a.py": text}) for text in (b"x\n", b"y\n"))
    assert b"".join(patch(snapshots, old, new)).endswith(b"--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-x\n+y\n")


def test_summary(snapshots):
    old = store(snapshots, {"edited": b"a\nb\nc\n", "gone": b"a\nb", "image": b"\0", "run": b"x\n"})
    new = store(snapshots, {"edited": b"a\nB\nc\nd\n", "image": b"\0\0", "run": (EXECUTABLE, b"x\n"), "\udcff": b"\n"})
    summary = summarize(snapshots, old, new)
    assert (summary.files, summary.insertions, summary.deletions) == (5, 3, 3)
    assert [tuple(row.values()) for row in json.loads(summary.model_dump_json())["listed"]] == [
        ("edited", "changed", 2, 1, False),
        ("gone", "deleted", 0, 2, False),
        ("image", "changed", 0, 0, True),
        ("run", "changed", 0, 0, False),
        ("\ufffd", "added", 1, 0, False),
    ]


def test_a_small_change_to_a_long_file_is_counted_exactly(snapshots):
    text = b"".join(b"%d\n" % number for number in range(200_000))
    start = store(snapshots, {"long": text})
    end = store(snapshots, {"long": text.replace(b"\n1000\n", b"\none\ntwo\n")})
    summary = summarize(snapshots, start, end)
    assert (summary.insertions, summary.deletions) == (2, 1)


def test_a_huge_change_is_counted_but_not_listed_in_full(snapshots):
    lines = b"".join(b"%d\n" % number for number in range(200_000))
    old = store(snapshots, {"data": lines})
    new = store(snapshots, {"data": b"new\n" + lines[2:], **{f"x/{n}": b"x\n" for n in range(300)}, "z_test.go": b""})
    summary = summarize(snapshots, old, new)
    assert (summary.files, summary.insertions, summary.deletions, len(summary.listed)) == (302, 301, 1, 200)
    assert summary.tests_touched == ["z_test.go"]


def test_tests_and_their_configuration_are_pointed_out(snapshots):
    flagged = [
        *(
            "conftest.py",
            "src/conftest.py",
            "pytest.ini",
            "tox.ini",
            "tests/data.csv",
            "src/test_a.py",
            "a_test.go",
        ),
        *(
            "web/a.spec.ts",
            "web/__tests__/a.js",
            "jest.config.js",
            ".github/workflows/ci.yml",
            "src/FooTest.java",
        ),
    ]
    plain = ["src/latest.py", "contest/a.py", "README.md", "src/attestation.py"]
    new = store(snapshots, dict.fromkeys(flagged + plain, b"x\n"))
    assert set(summarize(snapshots, snapshots.empty(), new).tests_touched) == set(flagged)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pyproject.toml", '[project]\nversion = "OTHER"\n[tool.pytest.ini_options]\naddopts = "TESTS"\n'),
        ("setup.cfg", "[metadata]\nversion = OTHER\n[tool:pytest]\naddopts = TESTS\n"),
        ("package.json", '\ufeff{"devDependencies": {"jest": "OTHER"}, "scripts": {"test": "TESTS"}}'),
        ("Makefile", "build:\n\tOTHER\n\ntest: build\n\ttrue\n\tTESTS\n"),
    ],
)
def test_a_shared_file_counts_only_if_its_test_settings_changed(snapshots, name, text):
    def touched(edited):
        old, new = (store(snapshots, {name: version.encode()}) for version in (text, edited))
        return summarize(snapshots, old, new).tests_touched

    assert touched(text.replace("OTHER", "2")) == []
    assert touched(text.replace("TESTS", "-k nothing")) == [name]
    assert touched("{[ broken") == [name]

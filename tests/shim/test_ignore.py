"""The shim's reading of .gitignore files, against git's."""

import contextlib
import os

from hypothesis import example, given, settings
from hypothesis import strategies as st

from landlordd.shim.trees.disk import Baseline
from landlordd.shim.trees.scan import Scan
from tests.support.trees import git, write_folder

NAMES = ["a", "b", "ab", "a.c", "B1", "#a", "!a", "a ", "[a]", "-", "*"]
FILES = [*NAMES, *(f"{folder}/{name}" for folder in ("d", "d/d", "d/e/d", "ad") for name in NAMES)]
PARTS = [
    *("a", "b", "d", "e", ".c", "/", "/", "*", "*", "**/", "/**", "/**/", "?", " ", "\\ ", "\\#", "\\!", "\\*", "\\"),
    *("[ab]", "[!a]", "[^a-c]", "[[:upper:]]", "[[:digit:]-]", "[]a]", "[b-a]", "[", "\\[", "#"),
]
line = st.tuples(st.sampled_from(["", "", "!"]), st.lists(st.sampled_from(PARTS), min_size=1, max_size=4))
lines = st.lists(line.map(lambda pair: pair[0] + "".join(pair[1])), max_size=5).map("\n".join)


def test_the_same_files_are_ignored_as_by_git(tmp_path):
    write_folder(tmp_path, dict.fromkeys(FILES, b""))
    git(tmp_path, "init")

    @settings(derandomize=True, deadline=None, max_examples=200)
    @given(lines, lines)
    @example("\ufeffa\r\n/b  \r\n# ab\r\n", "")
    @example("*\n!*/\n!*.c", "!a")
    @example("d/\n!d/a", "!b")
    @example("d/**\n!d/**/\n!a", "/e/**/a")
    @example("", "a\n!/**")
    @example("a\n!d/**/**", "")
    def check(outer, inner):
        write_folder(tmp_path, {".gitignore": outer.encode(), "d/.gitignore": inner.encode()})
        with contextlib.chdir(tmp_path):
            kept = Scan(Baseline("", {}, []), max_files=1000, max_depth=10).candidates
        listed = git(tmp_path, "ls-files", "-z", "--others", "--exclude-standard")
        assert set(kept) == set(os.fsdecode(listed).split("\0")[:-1])

    check()

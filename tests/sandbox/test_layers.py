"""Work dirs on layers look like filled ones, and their snapshots agree. tests/suites/layers has the slower cases."""

import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from landlordd.engine.containers.environment import Contents
from landlordd.sandbox.files.new_files import new_files
from landlordd.shim.trees import git
from landlordd.spec.paths import EXECUTABLE, LINK
from tests.support.conformance import out
from tests.support.layers import DESCRIBE, open_site
from tests.support.trees import ODD_TREE, child, facade, store

TWINS = {f"{folder}/{name}": f"{folder}{name}".encode() for folder in "abcdefg" for name in ("x", "sub/y")}
PROJECT = ODD_TREE | TWINS | {".gitignore": b"*.tmp\n", ".env": b"secret", "same/1/f": b"f", "same/2/f": b"f"}
SETUP = """mkdir -p node_modules/p dist/d gen a/out; touch node_modules/p/i gen/made a/out/o ~/tool
    ln -s a link; chmod 555 gen"""
RENAME = "rename() { python3 -ISc 'import os, sys; os.rename(*sys.argv[1:])' $1 $2; }"
EDITS = [
    "echo more >> a/x; rm b/x; touch new c/sub/new c/ignored.tmp node_modules/p/j; echo > a/out/o",
    f"{RENAME}; rename d swap; rename e d; rename swap e; git mv f moved",
    "rm -r g; mkdir -p g/sub; rm -r c/sub; ln -s ../a c/sub; rm empty; mkdir empty; touch empty/f; chmod 000 a/sub a",
]


@pytest.fixture
async def site(tmp_path, image, snapshots):
    async with open_site(tmp_path / "a,state:folder", image, snapshots) as site:
        yield site


async def test_a_work_dir_on_another_commits_layer_is_like_a_filled_one(site, snapshots):
    first = store(snapshots, PROJECT | {"large": bytes(2**20)})
    await site.set_up(first, SETUP)
    async with site.open(first) as neighbour:
        untouched = await out(neighbour, DESCRIBE)
        changes = {".env": None, "same/1/f": None, "a/x": (EXECUTABLE, b"next"), "gen/tracked": b"", "link/f": b"f"}
        source = child(snapshots, first, changes | {"bin/run": None, "bin": (LINK, b"same"), "dist": b"file"})
        contents = Contents(source, child(snapshots, source, {"a/x": TWINS["a/x"], "no-newline": None, "z": b""}), True)
        async with site.open(source, contents, on_layers=False) as filled:
            expected = await out(filled, DESCRIBE)
        assert ("new ./z" in expected, "new ./a/x" in expected, "new ./b/x" in expected) == (True, False, False)

        async with site.open(source, contents) as sandbox:
            assert await out(sandbox, DESCRIBE) == expected
            assert (await site.capture(sandbox, source)).commit == contents.files
            async with facade(snapshots) as opened:
                assert await new_files(sandbox, opened, source, site.setup) == ["z"]
            top = sandbox.top_layer
            assert not (top.folder / "large").exists()
            for command in EDITS:
                await out(sandbox, f"set -e; {command}")
                sandbox.top_layer = top
                by_names = await site.capture(sandbox, source)
                sandbox.top_layer = None
                by_walk = await site.capture(sandbox, source)
                assert by_names.commit == by_walk.commit
                assert set(by_names.left_out) - set(by_walk.left_out) == {"a/out/o"}
            files = await site.files(sandbox, source)
            assert (files["d/sub/y"], files["moved/x"], "g/x" in files) == (b"esub/y", b"fx", False)
        assert await out(neighbour, DESCRIBE) == untouched
    assert len(site.layers()) == 1


LIST_NAMES = """
import pathlib, sys
from landlordd.sandbox.files.written import WrittenPaths
from landlordd.sandbox.protocol import TopLayer
from landlordd.store.snapshots.repository import Repository
store, top = Repository(pathlib.Path(sys.argv[1])), TopLayer(pathlib.Path(sys.argv[2]), [], 0)
paths = WrittenPaths.list(store.objects, sys.argv[3], top).to_scan([])
print(ascii({path: bool(node) for path, node in paths.items()}))
"""


def test_written_names_match_the_tracked_ones_whatever_the_daemons_locale(snapshots, tmp_path):
    tree = snapshots.tree_id(store(snapshots, {"é": b""}))
    (top := tmp_path / "top").mkdir()
    (top / "é").touch()
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"}
    listed = subprocess.check_output([sys.executable, "-c", LIST_NAMES, snapshots.path, top, tree], env=env, text=True)
    assert listed.strip() == ascii({"é": True})


_PATHS = st.text("ab/", min_size=1, max_size=12).map(str.encode)


@given(st.sets(_PATHS), st.dictionaries(_PATHS, st.booleans()))
def test_an_edited_index_is_the_one_that_would_be_written_anew(paths, stays):
    def entry(path, digit):
        return git.index_entry(path, 0o100644, digit * 40, None)

    old = {path: entry(path, "0") for path in paths}
    edits = {path: entry(path, "1") if is_kept else b"" for path, is_kept in stays.items()}
    assert git.edited_index(git.index([*old.values()]), edits) == git.index([*filter(None, (old | edits).values())])

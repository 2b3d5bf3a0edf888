import io

import pytest

from landlordd.client.download import check_out_dir, write_folder
from landlordd.spec.errors import BadInput, LandlordError
from landlordd.spec.filestream import END_MARK, File, file_start, read_tree
from landlordd.spec.paths import FILE, LINK
from tests.support.repositories import ODD_FILES, Link, on_disk, put
from tests.support.transfers import entry


def tree(entries):
    pieces = [file_start(path, mode, len(content)) + content for path, mode, content in entries]
    return read_tree(io.BytesIO(b"".join([*pieces, END_MARK])).read)


@pytest.mark.parametrize("name", ["new/nested", "empty", "link"])
def test_files_are_written_byte_for_byte(tmp_path, name):
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to("empty")
    count = write_folder(tree(entry(*pair) for pair in ODD_FILES.items()), tmp_path / name)
    assert (count, on_disk(tmp_path / name)) == (len(ODD_FILES), ODD_FILES)
    assert not list((tmp_path / name).glob(".*"))


@pytest.mark.parametrize(
    ("name", "cause"),
    [(".", "not empty"), ("file", "not a folder"), ("file/x", "not a folder"), ("dangling", "not a folder")],
)
def test_only_a_new_or_empty_folder_is_taken(tmp_path, name, cause):
    put(tmp_path, {"file": b"", "dangling": Link("nowhere")})
    with pytest.raises(BadInput, match=cause):
        check_out_dir(tmp_path / name)


@pytest.mark.parametrize(
    "entries",
    [
        [("../escaped", FILE, b"")],
        [("{outside}/escaped", FILE, b"")],
        [("sub/.GIT/hooks/pre-commit", FILE, b"")],
        [("door", LINK, b"../../.."), ("door/escaped", FILE, b"")],
        [("door", LINK, b"../../../escaped"), ("door", FILE, b"")],
        [("setuid", 0o104755, b"")],
        [("deleted", 0, b"")],
    ],
)
def test_a_lying_daemon_gets_nothing_written(tmp_path, entries):
    entries = [(path.format(outside=tmp_path), mode, content) for path, mode, content in entries]
    with pytest.raises(BadInput):
        write_folder(tree([("first", FILE, b"1"), *entries]), tmp_path / "new/out")
    assert list(tmp_path.iterdir()) == []


def test_nothing_goes_through_a_link_where_two_names_are_one_file(tmp_path):
    """As `Door` and `door` are on a Mac: the path rule has passed both."""
    (tmp_path / "out").mkdir()
    files = [File("door", LINK, bytes(tmp_path)), File("door/escaped", FILE, b"")]
    with pytest.raises(LandlordError, match='cannot write "door", so nothing was written'):
        write_folder(files, tmp_path / "out")
    assert list(tmp_path.rglob("*")) == [tmp_path / "out"]


def test_a_file_that_appears_meanwhile_is_not_overwritten(tmp_path):
    def files():
        yield File("a", FILE, b"theirs")
        put(tmp_path, {"a": b"mine"})

    with pytest.raises(BadInput, match="no longer empty"):
        write_folder(files(), tmp_path)
    assert on_disk(tmp_path) == {"a": b"mine"}

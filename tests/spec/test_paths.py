import pytest

from landlordd.spec import paths
from landlordd.spec.errors import BadInput, TooLarge
from landlordd.spec.paths import LINK, Listing, check_content, check_path


@pytest.mark.parametrize(
    "path",
    [
        *("", "/etc/passwd", "..", "a/../../b", "./a", "a//b", "a/", "a\0b"),
        *(".git", ".git/hooks/pre-commit", "sub/.git/config", ".GIT/config", "a/.gIt"),
        *(".g\u200cit/config", "\ufeff.git", ".git\u202e"),
        *(
            "git~1/config",
            "GIT~1",
            ".git./config",
            ".git . /config",
            ".git::$INDEX_ALLOCATION/x",
            "a\\.git\\b",
        ),
        *("\ud800", ".g\udce2\udc80\udc8cit/config"),
    ],
    ids=ascii,
)
def test_refused_paths(path):
    with pytest.raises(BadInput):
        check_path(path)


def test_odd_but_harmless_names_are_taken():
    names = [".gitignore", ".github/x", "a.git/b", "git~2", "...", "a\nb", "\udcff", "a\\b", "-rf", ".git\n"]
    listing = Listing()
    for name in [*names, "d/" * 99 + "f", "n" * 255]:
        listing.add(name, 1)
    assert (listing.tally.files, listing.tally.size) == (12, 12)


@pytest.mark.parametrize("path", ["d/" * 100 + "f", "é" * 128, "/".join(["n" * 200] * 11)], ids=len)
def test_too_deep_or_too_long(path):
    with pytest.raises(TooLarge) as refusal:
        check_path(path)
    assert len(str(refusal.value)) < 400


@pytest.mark.parametrize(("first", "second"), [("a/l", "a/l/x/y"), ("a/l/x/y", "a/l"), ("a/l", "a/l")])
def test_nothing_lies_beneath_a_link_in_either_order(first, second):
    listing = Listing()
    listing.add(first, 1)
    with pytest.raises(BadInput, match="a/l"):
        listing.add(second, 1)


def test_a_refusal_is_one_inert_line():
    with pytest.raises(BadInput) as refusal:
        check_path("\x1b[2J\n\udcff/../x")
    assert str(refusal.value).isprintable()


def test_too_many_bytes_names_the_largest():
    listing = Listing()
    for number in range(10):
        listing.add(f"data/{number}", (200 + number) * 2**20)
    with pytest.raises(TooLarge, match=r"more than 2 GiB; the largest: data/9 \(209 MiB\), data/8 \(208 MiB\)"):
        listing.add("small", 2**22)


def test_one_huge_file_is_named():
    listing = Listing()
    listing.add("README", 1000)
    with pytest.raises(TooLarge, match=r"larger than 256 MiB; the largest: dump.sql \(1 GiB\)$"):
        listing.add("dump.sql", 2**30)


def test_too_many_files_names_the_fullest_folders(monkeypatch):
    monkeypatch.setattr(paths, "MAX_FILES", 3)
    listing = Listing()
    for path in ("README", "vendor/a/1", "vendor/b/2"):
        listing.add(path, 0)
    with pytest.raises(TooLarge, match=r"more than 3 files; most are in vendor/ \(3\), ./ \(1\)"):
        listing.add("vendor/3", 0)


def test_too_many_folders(monkeypatch):
    monkeypatch.setattr(paths, "MAX_FOLDERS", 3)
    with pytest.raises(TooLarge, match="more than 3 folders"):
        Listing().add("a/b/c/d/e", 0)


@pytest.mark.parametrize(("mode", "content"), [(0o160000, b""), (LINK, b""), (LINK, b"a\0"), (LINK, b"a" * 4096)])
def test_contents_that_no_file_system_holds(mode, content):
    with pytest.raises(BadInput, match='"x"'):
        check_content("x", mode, content)

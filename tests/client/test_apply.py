import hashlib
import io
import shutil
from contextlib import closing

import pytest

from landlordd.client.git.apply import apply_changes
from landlordd.client.git.command import Git
from landlordd.client.upload import Upload
from landlordd.spec.errors import BadInput
from landlordd.spec.filestream import END_MARK, file_start, heading
from landlordd.spec.origin import ChangesHeading
from landlordd.spec.paths import FILE
from landlordd.store.snapshots import deliveries
from tests.support.repositories import (
    ODD_FILES,
    Link,
    Script,
    commit,
    committed,
    git,
    on_disk,
    put,
    repository,
    set_traps,
)
from tests.support.transfers import edited, received

pytestmark = pytest.mark.usefixtures("plain_git")

FILES = {"a": b"1\n", "lib/b": b"2\n"}
ABOUT = ChangesHeading(job="k3x9qa", goal="Fix the \x1b[31mbug", status="complete")
BRANCH = "landlord/k3x9qa"


@pytest.fixture
def job(tmp_path):
    """What the daemon sends for a job that made `changes` to a source."""

    def job(source, changes, *, earlier=None, ref=None, **about):
        chunks = Upload(source, ref).chunks() if source else [heading({}), END_MARK]
        with closing(received(tmp_path / "state", chunks)) as snapshots:
            start = edited(snapshots, snapshots.ref("source"), earlier or {})
            end = edited(snapshots, start, changes)
            about = ABOUT.model_copy(update=about)
            return b"".join(deliveries.changes(snapshots, about, snapshots.ref("source"), start, end))

    return job


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "repo", FILES)


def apply(stream, folder, branch=None):
    return apply_changes(io.BytesIO(stream).read, Git(folder), branch)


def history(folder):
    """Each commit that the branch adds to main, oldest first, as the paths that it changes."""
    ids = git(folder, "rev-list", "--reverse", f"main..{BRANCH}").split()
    return [git(folder, "diff-tree", "-r", "--name-only", "--no-commit-id", oid).split() for oid in ids]


def lfs_pointer(content):
    digest = hashlib.sha256(content).hexdigest()
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(content)}\n".encode()


@pytest.mark.parametrize("options", [(), ("--object-format=sha256",)])
def test_the_branch_holds_the_result_on_top_of_the_submitted_commit(tmp_path, job, options):
    repo = repository(tmp_path / "repo", FILES, *options)
    submitted = git(repo, "rev-parse", "HEAD")
    stream = job(repo, ODD_FILES | {"a": None, "a/c": b"3", "lib/b": None, "lib": Link("a")})
    commit(repo, {"later": b""})
    applied = apply(stream, repo / "lib")
    assert committed(repo, BRANCH) == ODD_FILES | {"a/c": b"3", "lib": Link("a")}
    assert git(repo, "rev-parse", BRANCH, f"{BRANCH}~").split() == [applied.commits[0].id, submitted]
    assert git(repo, "log", "-1", "--format=%B", BRANCH) == "Fix the \\x1b[31mbug\n\nLandlord job k3x9qa, complete.\n"
    assert git(repo, "for-each-ref", "--format=%(refname:short)").split() == [BRANCH, "main"]
    assert git(repo, "fsck", "--strict") == ""


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ("Add a flag\n\n- one\n  - two\n", "Add a flag\n\n- one\n  - two"),
        ("word " * 20, f"{'word ' * 13}word…\n\n{'word ' * 13}word\n{'word ' * 5}word"),
    ],
)
def test_the_message_is_the_whole_goal_under_a_short_subject(repo, job, goal, message):
    apply(job(repo, {"a": b"new"}, goal=goal), repo)
    assert git(repo, "log", "-1", "--format=%B", BRANCH) == f"{message}\n\nLandlord job k3x9qa, complete.\n"


def test_uncommitted_source_and_earlier_jobs_are_commits_of_their_own(repo, job):
    put(repo, {"a": Script(b"mine\n"), "lib/b": None, "new": b"mine\n"})
    apply(job(repo, {"new": b"theirs\n"}, earlier={"c": b"3\n"}), repo)
    assert history(repo) == [["a", "lib/b", "new"], ["c"], ["new"]]
    assert committed(repo, BRANCH) == {"a": Script(b"mine\n"), "c": b"3\n", "new": b"theirs\n"}


def test_uncommitted_changes_to_odd_names(repo, job):
    commit(repo, dict.fromkeys(ODD_FILES, b"before"))
    applied = apply(job(put(repo, ODD_FILES), {}), repo)
    assert "the job changed no file" in applied.warnings[-1]
    assert committed(repo, BRANCH) == FILES | ODD_FILES


def test_a_subfolder_and_a_ref(repo, job):
    put(repo, {"a": b"outside\n", "lib/b": b"mine\n"})
    apply(job(repo / "lib", {"c": b"3\n"}), repo)
    assert history(repo) == [["lib/b"], ["lib/c"]]
    apply(job(repo / "lib", {"c": b"3\n"}, ref="main"), repo, "from-ref")
    assert committed(repo, "from-ref") == FILES | {"lib/c": b"3\n"}


def test_nothing_is_checked_out_and_no_hook_or_filter_runs(tmp_path, repo, job):
    set_traps(repo, tmp_path / "marker")
    put(repo, {"a": b"mine\n"})
    stream, before = job(repo, {"c": b"3\r\n", ".gitattributes": b"* filter=a=b.c\n"}), on_disk(repo)
    git(repo, "config", "core.autocrlf", "true")
    before[".git/config"] = (repo / ".git/config").read_bytes()
    applied = apply(stream, repo)
    assert not (tmp_path / "marker").exists()
    assert before.items() <= on_disk(repo).items()
    assert not (repo / "c").exists()
    assert history(repo) == [["a"], [".gitattributes", "c"]]
    assert "stored without running their git filter: a" in applied.warnings


@pytest.mark.parametrize("by_attribute", [False, True])
def test_line_endings_are_stored_as_git_would(repo, job, by_attribute):
    commit(repo, {"dos": b"kept\r\n", "mine": b"old\n", "untouched": b"3\n"})
    if by_attribute:
        put(repo, {".git/info/attributes": b"* text=auto eol=crlf\n"})
    else:
        git(repo, "config", "core.autocrlf", "true")
    git(put(repo, dict.fromkeys([*FILES, "untouched"])), "checkout", ".")
    assert (repo / "untouched").read_bytes() == b"3\r\n"
    put(repo, {"mine": b"new\r\n"})
    apply(job(repo, {"a": b"1\r\n2\r\n", "dos": b"still\r\n", "image": b"\0\r\n"}), repo)
    assert history(repo) == [["mine"], ["a", "dos", "image"]]
    changed = {"a": b"1\n2\n", "dos": b"still\r\n", "image": b"\0\r\n", "mine": b"new\n"}
    assert committed(repo, BRANCH) == committed(repo, "main") | changed


def test_lfs_files_stay_pointers(repo, job):
    commit(repo, {".gitattributes": b"*.bin filter=lfs\n", "x.bin": lfs_pointer(b"x"), "y.bin": lfs_pointer(b"y")})
    git(repo, "config", "filter.lfs.process", "false")
    put(repo, {"x.bin": b"x", "y.bin": b"y"})
    apply(job(repo, {"y.bin": b"changed", "z.bin": b"new"}), repo)
    assert history(repo) == [["y.bin", "z.bin"]]
    assert committed(repo, BRANCH)["y.bin"] == lfs_pointer(b"changed")
    digest = hashlib.sha256(b"new").hexdigest()
    assert (repo / ".git/lfs/objects" / digest[:2] / digest[2:4] / digest).read_bytes() == b"new"


def test_what_a_filter_encrypts_is_never_committed_in_the_clear(repo, job):
    git(repo, "config", "filter.crypt.clean", "tr a-z n-za-m")
    commit(repo, {".gitattributes": b"*.key filter=crypt\n", "a.key": b"secret", "b.key": b"secret"})
    put(repo, {"b.key": b"another"})
    with pytest.raises(BadInput, match=r"only a git filter can store \(a\.key\)"):
        apply(job(repo, {"a.key": b"changed"}), repo)
    applied = apply(job(repo, {"a": b"changed"}), repo)
    assert history(repo) == [["a"]]
    assert "b.key" in applied.warnings[0]


def test_a_submodule_stays_one(tmp_path, repo, job):
    git(repo, "submodule", "add", repository(tmp_path / "dep", {"d": b"4"}), "lib/dep")
    commit(repo, {})
    with pytest.raises(BadInput, match=r"changed a submodule.*lib/dep/d"):
        apply(job(repo, {"lib/dep/d": b"5"}), repo)
    apply(job(repo, {"a": b"changed"}), repo)
    assert history(repo) == [["a"]]


def test_a_job_with_no_source_goes_on_head_or_starts_a_history(tmp_path, repo, job):
    stream = job(None, {"a": b"theirs", "c": b"3"})
    assert apply(stream, repo).warnings == ["replaces files of HEAD that the job never saw: a"]
    assert history(repo) == [["a", "c"]]
    fresh = repository(tmp_path / "fresh")
    assert apply(stream, fresh).parent is None
    assert committed(fresh, BRANCH) == {"a": b"theirs", "c": b"3"}
    with pytest.raises(BadInput, match="no files"):
        apply(job(None, {}), fresh, "other")


def test_a_source_with_no_commit(tmp_path, job):
    folder = put(tmp_path / "new", FILES)
    stream = job(folder, {"a": b"changed"})
    assert [made.files for made in apply(stream, repository(folder), "first").commits] == [2, 1]
    commit(folder, {})
    assert apply(stream, folder).warnings == []
    assert history(folder) == [["a"]]
    with pytest.raises(BadInput, match="none of its files is in HEAD"):
        apply(stream, repository(tmp_path / "other", {"z": b"z"}))


def test_a_job_that_changed_nothing(repo, job):
    assert apply(job(repo, {}), repo).commits == []
    assert git(repo, "rev-parse", BRANCH) == git(repo, "rev-parse", "main")


def test_refusals_leave_the_repository_as_it_was(tmp_path, repo, job):
    stream = job(repo, {"a": b"changed"})
    git(repo, "branch", "work/old")
    before = on_disk(repo)
    for branch in ("main", "main/x", "work"):
        with pytest.raises(BadInput, match="exists already"):
            apply(stream, repo, branch)
    for branch in ("", "a b", "-f", "../x", "HEAD", "@{-1}"):
        with pytest.raises(BadInput, match="not a valid name"):
            apply(stream, repo, branch)
    with pytest.raises(BadInput, match="cut short"):
        apply(stream[:-1], repo)
    with pytest.raises(BadInput, match=r"take for \.git"):
        apply(stream.removesuffix(END_MARK) + file_start(".GIT/config", FILE, 0) + END_MARK, repo)
    assert on_disk(repo) == before
    shutil.rmtree(repo / ".git")
    with pytest.raises(BadInput, match="lacks the commit"):
        apply(stream, repository(repo, {"other": b""}))


@pytest.mark.parametrize("flag", ["--skip-worktree", "--assume-unchanged"])
def test_an_edit_that_git_status_hides_is_committed_only_with_a_warning(repo, job, flag):
    git(repo, "update-index", flag, "a", "lib/b")
    put(repo, {"a": b"1\npassword\n"})
    assert Upload(repo).warnings == ["edits that git status hides are uploaded: a (--ref HEAD leaves them out)"]

    assert apply(job(repo, {"lib/b": b"3\n"}), repo).warnings == []
    assert history(repo) == [["lib/b"]]
    applied = apply(job(repo, {"a": b"2\npassword\n"}), repo, "other")
    assert applied.warnings == ["commits your own edits, which git status hides, to: a"]


def test_what_lies_outside_a_sparse_checkout_is_replaced_only_with_a_warning(repo, job):
    git(repo, "sparse-checkout", "set", "elsewhere")
    assert Upload(repo).warnings == ["files that are not checked out are left out: lib/b (--ref HEAD gives them all)"]

    assert apply(job(repo, {"lib/c": b"3\n"}), repo).warnings == []
    assert history(repo) == [["lib/c"]]
    applied = apply(job(repo, {"lib/b": b"3\n"}), repo, "other")
    assert applied.warnings == ["replaces files of HEAD that the job never saw: lib/b"]

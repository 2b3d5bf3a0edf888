"""Filling and capturing in a real container. A fill wipes the work dir, so the tests share one."""

import random
from contextlib import closing

import pytest
import pytest_asyncio

from landlordd.sandbox.files import CannotSave, Setup, capture, fill, save_setup
from landlordd.sandbox.protocol import DiskLimitBroken
from landlordd.spec.paths import EXECUTABLE, LINK
from landlordd.store.snapshots.repository import Repository
from tests.support.sandboxes import docker_backend, spec_for
from tests.support.trees import ODD_TREE, child, facade, files_of, store

pytestmark = pytest.mark.asyncio(loop_scope="module")


class Tenant:
    def __init__(self, sandbox, snapshots):
        self.sandbox = sandbox
        self.snapshots = snapshots
        self.start = self.setup = None

    async def fill(self, start, **options):
        self.start = start if isinstance(start, str) else store(self.snapshots, start)
        async with facade(self.snapshots) as snapshots:
            await fill(self.sandbox, snapshots, self.start, setup=self.setup, **options)

    async def run(self, command):
        done = await self.sandbox.run(f"set -e; {command}", timeout=120)
        assert done.ok, done.report()
        return done.output

    async def capture(self, max_bytes=2**30):
        async with self.sandbox.paused(), facade(self.snapshots) as snapshots:
            return await capture(self.sandbox, snapshots, self.start, setup=self.setup, max_bytes=max_bytes)

    async def files(self):
        return files_of(self.snapshots, (await self.capture()).commit)

    async def set_up(self, files, command, secrets=()):
        """Leaves the work dir filled afresh, with what `command` made."""
        await self.fill(files)
        await self.run(command)
        target = self.snapshots.path / "setup"
        async with facade(self.snapshots) as snapshots:
            await save_setup(self.sandbox, snapshots, self.start, target, secrets=secrets, max_bytes=2**30)
        self.setup = await Setup.load(target)
        await self.fill(self.start)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_sandbox(tmp_path_factory, image):
    async with docker_backend(tmp_path_factory.mktemp("state")) as backend, backend.open(spec_for(image)) as sandbox:
        yield sandbox


@pytest.fixture
def tenant(shared_sandbox, snapshots):
    return Tenant(shared_sandbox, snapshots)


async def test_odd_files_go_in_and_come_out_byte_for_byte(tenant):
    files = ODD_TREE | {"large": random.Random(0).randbytes(3 * 2**20), "same": ODD_TREE["crlf.txt"]}
    await tenant.fill(files)
    assert await tenant.run("git status --porcelain; git fsck --strict --no-progress") == ""
    assert (await tenant.capture()).commit == tenant.start
    await tenant.run("cp -a . /tmp/odd")
    await tenant.fill({})
    await tenant.run("rm -rf /tmp/odd/.git; cp -a /tmp/odd/. .; rm -r /tmp/odd")
    # A store that has none of the contents must fetch them all.
    with closing(Repository(tenant.snapshots.path / "empty")) as tenant.snapshots:
        assert store(tenant.snapshots, {}) == tenant.start
        assert await tenant.files() == files


async def test_every_kind_of_change(tenant):
    await tenant.fill(
        dict.fromkeys(["edit", "gone", "mode", "to-link", "to-folder", "to-fifo", "dir/a", "out/a"], b"x")
    )
    await tenant.run("""echo y >> edit; rm -r gone to-* dir out; chmod +x mode; ln -s /etc/passwd to-link
        mkdir to-folder empty; touch to-folder/a dir; mkfifo to-fifo; ln -s /etc out; ln edit hard
        python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("socket")'""")
    assert await tenant.files() == {
        "edit": b"xy\n",
        "hard": b"xy\n",
        "mode": (EXECUTABLE, b"x"),
        "to-link": (LINK, b"/etc/passwd"),
        "to-folder/a": b"",
        "dir": b"",
        "out": (LINK, b"/etc"),
    }


async def test_git_knows_the_tag_and_the_base(tenant, snapshots):
    attributes = {".gitattributes": b"* text eol=lf filter=lfs\n", "dos": b"a\r\n"}
    snapshots.set_ref("base", store(snapshots, attributes | {"f": b"base\n", "old/g": b"g\n"}))
    snapshots.set_meta({"tag": "v1.2"})
    await tenant.fill(attributes | {"f": b"start\n"})
    assert await tenant.run("touch dos; git status -s; git describe --tags --dirty; git describe") == "v1.2\nv1.2\n"
    assert await tenant.run("git diff --name-status base; git fsck --no-progress") == "M\tf\nD\told/g\n"
    assert (await tenant.run("echo edit > f; git diff")).endswith("-start\n+edit\n")
    assert await tenant.run("git commit -qam Edit; git gc -q; git log --format=%s") == "Edit\nStarting files\nBase\n"


async def test_an_empty_start_and_a_tag_that_git_would_refuse(tenant, snapshots):
    snapshots.set_meta({"tag": "a b\n../c"})
    await tenant.fill({})
    assert await tenant.run("git init -q; touch a; git add a; git commit -qm A; git tag") == ""
    assert await tenant.files() == {"a": b""}


async def test_files_that_differ_from_head(tenant, snapshots):
    start = store(snapshots, {"edit": b"a", "gone": b"b", "kind": b"c", "same": b"d"})
    files = child(snapshots, start, {"edit": b"A", "gone": None, "kind": None, "kind/new": b"e"})
    await tenant.fill(start, files=files)
    assert await tenant.run("git diff --name-status") == "M\tedit\nD\tgone\nD\tkind\n"
    assert (await tenant.capture()).commit == files


async def test_an_edit_that_keeps_size_and_mtime_is_seen(tenant):
    await tenant.fill({"f": b"old", **{f"later/{number}": b"" for number in range(500)}})
    await tenant.run("touch -r f /tmp/time; printf new 1<> f; touch -r /tmp/time f")
    assert (await tenant.files())["f"] == b"new"


@pytest.mark.parametrize(
    "wreck",
    [
        "rm -rf .git ~/.landlord",
        "echo '*' > .git/info/exclude; git update-index --assume-unchanged edit; sed -i s/same/xxxx/ ~/.landlord",
        "rm -r .git ~/.landlord; mkfifo .git ~/.landlord",
        "rm ~/.landlord; mkdir ~/.landlord; chmod 000 ~",
        "git config core.fsmonitor 'touch ran'; git config filter.x.clean 'touch ran'",
    ],
)
async def test_nothing_that_the_tenant_can_wreck_is_relied_on(tenant, wreck):
    files = {".gitignore": b"same\n", ".gitattributes": b"* filter=x\n", "same": b"s"}
    await tenant.fill(files | {"edit": b"", "gone": b""})
    await tenant.run(f"{wreck}; echo > edit; rm gone; touch new")
    assert await tenant.files() == files | {"edit": b"\n", "new": b""}


async def test_ignored_files_are_told_and_caches_are_not(tenant):
    files = {".gitignore": b"lib/\n*.tmp\n/dist\n", "sub/.gitignore": b"!keep.tmp\n", "node_modules/tracked": b""}
    await tenant.fill(files | {"lib/tracked": b""})
    await tenant.run("""echo > lib/tracked
        for f in src/lib/util.py lib/new a.tmp sub/keep.tmp dist/a.js src/__pycache__/a.pyc src/lib/b.pyc \
            .venv/a x.egg-info/PKG-INFO web/node_modules/a env/pyvenv.cfg env/bin/python .landlord/a
        do mkdir -p $(dirname $f); touch $f; done""")
    captured = await tenant.capture()
    assert files_of(tenant.snapshots, captured.commit) == files | {"lib/tracked": b"\n", "sub/keep.tmp": b""}
    assert captured.left_out == ["a.tmp", "lib/new", "src/lib/util.py"]


async def test_a_nested_repository_gives_its_files(tenant):
    await tenant.fill({})
    await tenant.run("git init -q sub; touch sub/a; mkdir linked; echo 'gitdir: /x' > linked/.git")
    assert await tenant.files() == {"sub/a": b""}


async def test_no_mode_hides_a_file(tenant):
    await tenant.fill({"a/b": b"b"})
    await tenant.run("mkdir c; echo > c/d; chmod 000 a/b a c/d; chmod 400 c; chmod 000 .")
    assert await tenant.files() == {"a/b": b"b", "c/d": b"\n"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("python3 -c \"import os\nfor _ in range(5000): os.mkdir('d'); os.chdir('d')\"", "more than 100 deep"),
        ("mkdir .GIT; touch .GIT/config", r"\.GIT/config"),
        ("truncate -s 300M sparse", r"sparse \(300 MiB\)"),
    ],
    ids=["deep", "name", "large"],
)
async def test_unfit_files_are_named_and_can_be_wiped(tenant, command, message):
    await tenant.fill({})
    await tenant.run(command)
    with pytest.raises(CannotSave, match=message):
        await tenant.capture()
    await tenant.fill({"a": b""})
    assert await tenant.run("ls -A") == ".git\na\n"


async def test_only_new_content_counts_against_the_limit(tenant):
    await tenant.fill({"large": random.Random(0).randbytes(2**20)})
    await tenant.run("cp large copy; head -c 50000 /dev/urandom > new")
    with pytest.raises(DiskLimitBroken):
        await tenant.capture(max_bytes=40_000)
    assert 50_000 < (await tenant.capture(max_bytes=60_000)).stored_bytes < 51_000
    assert (await tenant.capture(max_bytes=0)).stored_bytes == 0


async def test_what_setup_made_comes_back_as_it_was(tenant):
    show = "stat -c '%N %a %s %Y' ~/bin/* gen/a 'src/v 1'; stat -c '%a %Y' ~/bin gen; cat gen/a"
    await tenant.set_up(
        {"src/a": b""},
        f"""mkdir ~/bin gen; echo x > gen/a; touch ~/bin/tool 'src/v 1'; chmod 777 ~/bin/tool; ln -s /x ~/bin/link
        touch -hd 2001-01-01 ~/bin/* ~/bin gen/a gen; chmod 555 gen; ({show}) > /tmp/before""",
    )
    assert await tenant.run(f"({show}) | diff /tmp/before -; git status -s") == ""
    assert (tenant.setup.warnings, (await tenant.capture()).commit) == ([], tenant.start)


@pytest.mark.parametrize("wreck", ["true", "rm ~/.landlord"])
async def test_what_setup_made_stays_out_by_record(tenant, wreck):
    await tenant.set_up({".gitignore": b".env\n"}, "mkdir data node_modules; touch .env data/seed node_modules/a")
    await tenant.run(f"{wreck}; echo '!node_modules' > .gitignore; touch data/mine node_modules/b")
    assert await tenant.files() == {".gitignore": b"!node_modules\n", "data/mine": b""}


async def test_an_edit_to_a_file_of_setups_is_told(tenant):
    await tenant.set_up({}, "touch package-lock.json other")
    await tenant.run("sleep 0.02; echo > package-lock.json")
    assert (await tenant.capture()).left_out == ["package-lock.json"]


async def test_a_later_snapshot_wins_over_setup(tenant, snapshots):
    made = "mkdir b; for f in a b/x c old/made linked/made; do echo setup > $f; done"
    await tenant.set_up({"old/f": b"", "linked/f": b""}, made)
    files = {"a": b"mine\n", "b": b"mine\n", "c/x": b"mine\n", "linked": (LINK, b"c")}
    await tenant.fill(files)
    assert await tenant.run("cat a b c/* old/made; echo edit > a") == "mine\nmine\nmine\nsetup\n"
    assert await tenant.files() == files | {"a": b"edit\n"}


async def test_setups_changes_to_the_source_are_undone_with_a_warning(tenant):
    await tenant.set_up({"lock": b"a", "gone": b"b", "touched": b""}, "echo > lock; rm gone; touch touched")
    assert await tenant.run("cat lock gone") == "ab"
    (warning,) = tenant.setup.warnings
    assert "(gone, lock)" in warning


async def test_a_saved_secret_fails_setup(tenant):
    await tenant.set_up({"README": b"in-the-source"}, "echo short > ~/a", secrets=["short", "in-the-source"])
    across_two_reads = "(head -c 262140 /dev/zero; echo 'tok\"en-12345') > ~/.npmrc"
    with pytest.raises(CannotSave, match=r"setup_env in /home/tenant/\.npmrc") as refusal:
        await tenant.set_up({}, across_two_reads, secrets=['tok"en-12345\n'])
    assert "12345" not in str(refusal.value)


@pytest.mark.parametrize(("dir_info", "warnings"), [("{}", 1), ('{"editable": true}', 0)])
async def test_an_installed_copy_of_the_project_is_pointed_out(tenant, dir_info, warnings):
    origin = f'{{"url": "file:///workspace", "dir_info": {dir_info}}}'
    await tenant.set_up({}, f"mkdir ~/app-1.dist-info; echo '{origin}' > ~/app-1.dist-info/direct_url.json")
    assert len([text for text in tenant.setup.warnings if "copy of the project (app-1)" in text]) == warnings

"""Tenants that misbehave in real containers, and the limits that stop them."""

import asyncio
import os

import pytest
import pytest_asyncio

from landlordd.sandbox.protocol import DiskLimitBroken, HostDiskLow
from tests.support.conformance import clear, out, sh
from tests.support.sandboxes import docker_backend, spec_for

pytestmark = pytest.mark.asyncio(loop_scope="module")
module_fixture = pytest_asyncio.fixture(scope="module", loop_scope="module")
CANARY = "canary-5f1c"


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("state")
    (folder / "secret").write_text(CANARY)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DAEMON_SECRET", CANARY)
        yield folder


@module_fixture
async def backend(state):
    async with docker_backend(state) as backend:
        yield backend


@module_fixture
async def neighbour(backend, image):
    async with backend.open(spec_for(image, "neighbour", env={"MINE": CANARY})) as sandbox:
        await out(sandbox, "echo $MINE | tee mine ~/mine /tmp/mine > /dev/shm/mine; sleep 9000 & echo $! > pid")
        yield sandbox


@module_fixture
async def small(backend, image):
    async with backend.open(spec_for(image, memory="128MiB", pids=48, cpus=0.5)) as sandbox:
        yield sandbox


@pytest_asyncio.fixture(loop_scope="module")
async def box(small, neighbour):
    """After each misdeed, the tenant's own sandbox and the one next door still work."""
    yield small
    await clear(small)
    assert await out(neighbour, "kill -0 $(<pid) && cat mine") == f"{CANARY}\n"


@pytest.mark.parametrize(
    "command",
    [
        "cat {state}/secret",
        "cat {state}/work/job/neighbour/workspace/mine",
        "cat /workspace/../../neighbour/workspace/mine /workspace/../first-command",
        "cat ~/mine /tmp/mine /dev/shm/mine",
        "ln -s {state}/secret link; cat link",
        "cat /proc/1/root{state}/secret",
        "grep -as canary /proc/[0-9]*/environ <(env)",
        "grep -lsxz -f <(echo 9000) /proc/[0-9]*/cmdline",
        "test -e /var/run/docker.sock",
        "grep -v -e lo: -e '|' /proc/net/dev",
        "touch /usr/x",
        "echo x >> /etc/passwd",
        "chown 0 /workspace",
        "grep -E '^Cap.*[1-9a-f]$|^NoNewPrivs:.0|^Seccomp:.0' /proc/self/status",
        "test $(id -u) = 0",
        "ulimit -f unlimited",
        "echo forged > /proc/1/fd/1",
        "head -c 1 /proc/1/fd/0",
        "exec 5< /proc/1/mem",
        "cat /proc/1/environ",
    ],
)
async def test_what_is_out_of_reach(box, state, command):
    done = await sh(box, command.format(state=state))
    assert done.exit_status in (1, 2), done.report()
    assert CANARY not in done.output


@pytest.mark.parametrize(
    "command",
    [
        "for n in $(seq 64); do for task in /proc/1/task/*; do kill -$n ${task##*/}; done; done",
        "(while :; do kill -TERM 1; kill -INT 1; done) &",
        "kill -9 -1 0",
        "(sleep 0.05; kill -STOP -1) & exit",
        "(sleep 0.05; kill -KILL -1) & exit",
        r"printf '\6\0\0\0\1\0\0\0\0{\"status\": 0}\n' | tee /proc/$$/fd/*",
        "yes &",
        "mkdir -p ~/.local/bin; echo 'exit 9' | tee ~/.local/bin/bash > json.py; chmod +x ~/.local/bin/bash",
    ],
)
async def test_the_shim_outlives(box, command):
    await sh(box, command)
    await asyncio.sleep(0.15)
    for _ in range(3):
        assert await out(box, "echo alive") == "alive\n"


async def test_orphans_are_reaped(box):
    await out(box, "for n in $(seq 200); do (true &); done")
    await out(box, "while grep -qs ') Z' /proc/[0-9]*/stat; do sleep 0.05; done")


async def test_running_out_of_memory_is_told_from_exit_137(box):
    hog = await sh(box, "python3 -c 'b = b\"x\" * 400_000_000'")
    assert hog.exit_status == 137
    assert "out of memory" in hog.limit_hit
    assert "128" in hog.limit_hit
    assert (await sh(box, "exit 137")).report() == "[exit status 137]"


@pytest.mark.parametrize(
    "fill", ["cat /dev/zero > /tmp/f", "cat /dev/zero > /dev/shm/f", "cd /tmp; seq 20000 | xargs touch"]
)
async def test_memory_backed_folders_fill_before_memory_does(box, fill):
    done = await sh(box, fill)
    assert "No space left" in done.output
    assert done.limit_hit is None
    await out(box, "rm -f /dev/shm/f")


async def test_a_fork_bomb_is_killed_at_its_timeout(box):
    await out(box, "sleep 9001 & echo $! > pid")
    done = await sh(box, "f() { while :; do (setsid sleep 99 & f) & done; }; f & read -t 99 <> <(:)", 2)
    assert done.timed_out
    assert "pids limit of 48" in done.limit_hit
    await out(box, "kill -0 $(<pid); until set -- /proc/[0-9]*; [ $# -lt 6 ]; do sleep 0.05; done")


async def test_background_processes_that_took_every_pid_make_way(box):
    await out(box, "sleep 9001 & echo $! > pid")
    await sh(box, "python3 -c 'import os, time\nwhile os.fork(): pass\ntime.sleep(999)'")
    async with box.paused():
        assert await box.read_text("pid")
    done = await sh(box, "kill -0 $(cat pid)")
    assert done.ok
    assert "had reached the pids limit of 48" in done.limit_hit


async def test_a_timeout_names_the_cpu_limit_that_slowed_it(backend, image):
    async with backend.open(spec_for(image, cpus=0.1)) as slow:
        assert "CPU limit of 0.1" in (await sh(slow, "while :; do :; done", 1.5)).limit_hit
        assert (await sh(slow, "sleep 9", 1)).limit_hit is None


@pytest.mark.parametrize(
    "command",
    [
        "dd if=/dev/zero of=bulk bs=1M count=350",
        "fallocate -l 350M bulk",
        "for n in 1 2 3 4; do fallocate -l 15M ~/bulk$n; done",
        "truncate -s 15M bulk1 bulk2 bulk3",
        "seq -f bulk%g 60000 | xargs touch",
        'for n in 5 6; do eval "exec $n> bulk"; rm bulk; head -c 15M /dev/zero >&$n; done; sleep 99',
        "mkdir bulk; (cd bulk; head -c 15M /dev/zero | tee a > b; chmod 0 .)",
    ],
)
async def test_a_disk_breach_closes_the_sandbox_and_small_edits_survive(backend, image, box, command):
    spec = spec_for(image, disk="20MiB")
    async with backend.open(spec) as sandbox:
        await sandbox.write_bytes("source", b"x" * 2_000_000)
        await sandbox.write_bytes("__init__.py", b"")
        await asyncio.sleep(0.02)  # File times are as coarse as the kernel's tick.
        await out(sandbox, "echo mine > edit")

        async def misbehave_and_claim():
            await sh(sandbox, command, 120)
            async with sandbox.paused():
                pass

        with pytest.raises(DiskLimitBroken, match="disk limit of 20"):
            await misbehave_and_claim()
        assert isinstance(sandbox.failure, DiskLimitBroken)
    async with backend.open(spec_for(image, spec.name, disk="20MiB", trim=True)) as sandbox, sandbox.paused():
        assert await out(sandbox, "cat edit; find . ~ -type f -size +0 -name 'bulk*'; ls __init__.py source") == (
            "mine\n__init__.py\nsource\n"
        )


async def test_a_burst_is_caught_as_its_command_ends(backend, image):
    async with backend.open(spec_for(image, disk="20MiB")) as sandbox:
        with pytest.raises(DiskLimitBroken):
            await sh(sandbox, "for n in $(seq 9); do fallocate -l 19M bulk$n; done")


async def test_the_floor_of_free_space_stops_a_running_sandbox_and_a_new_one(backend, image, monkeypatch):
    real = os.statvfs
    async with backend.open(spec_for(image)) as sandbox:
        running = asyncio.create_task(sh(sandbox, "sleep 99", 120))
        monkeypatch.setattr(os, "statvfs", lambda path: os.statvfs_result((*real(path)[:4], 1, *real(path)[5:])))
        with pytest.raises(HostDiskLow, match="min_free_disk"):
            await running
    with pytest.raises(HostDiskLow):
        async with backend.open(spec_for(image)):
            pass

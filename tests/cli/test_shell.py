"""`landlordctl shell`, against real containers."""

import os
import subprocess

import pytest

from landlordd.engine.containers.shells import FOLDER
from landlordd.spec.errors import Forbidden
from landlordd.spec.shells import ShellWanted
from landlordd.testing import claim, say, write
from tests.support.daemons import eventually
from tests.support.engines import contract


@pytest.fixture(scope="module")
def job(shared_daemon):
    """One tenant is complete, and the other gave up."""
    shared_daemon.model.script("<diligent>", [write("done.txt", "done\n") + claim("done")])
    shared_daemon.model.script("<quitter>", [write("draft.txt", "half\n"), say("No."), say("No.")])
    file = shared_daemon.job_file(
        contract("diligent"),
        contract("quitter", max_retries=0),
        setup="echo installed > ~/tool",
        setup_env={"TOKEN": "for-setup-alone"},
        start="echo started > /tmp/service",
        env={"GREETING": "hello"},
    )
    return shared_daemon.json("submit", "-f", file, status=1)["id"]


def work_dirs(daemon):
    return list(daemon.state_dir.glob(f"work/{FOLDER}/*"))


def test_a_terminal_has_a_size_job_control_and_an_exit_status(terminal, job):
    screen = terminal("shell", job, "quitter", columns=200, rows=30)
    screen.until("A copy of the files of quitter", r"\$$")
    screen.type("cat draft.txt; stty size; echo $TERM\r")
    screen.until("^half\n30 200\nxterm-256color$")
    screen.resize(80, 30)
    screen.type("until [[ $(stty size) = '30 80' ]]; do sleep 0.1; done; sh -c 'echo resized; exec sleep 999'\r")
    screen.until("^resized$")
    screen.type("\x03")
    screen.until(r"\^C\n.*\$$")
    screen.type("echo status $?; sleep 999 & exit 7\r")
    assert screen.finish() == 7
    assert "\nstatus 130\n" in screen.text
    assert "no job control" not in screen.text
    assert screen.is_as_it_was


def test_a_piped_script_gets_the_jobs_environment_and_changes_nothing(shared_daemon, job):
    before = shared_daemon.client.status(job), shared_daemon.client.diff(job)
    script = """
        ls; cat ~/tool /tmp/service; echo $GREETING ${TOKEN-unset}; grep CapEff /proc/self/status
        python3 -c 'import urllib.request as u; u.urlopen("http://refused.test")' 2>&1 | tail -1
        rm done.txt; echo complaint >&2; sleep 999 & exit 3
    """
    done = shared_daemon.ctl("shell", job, stdin=script, status=3)
    *lines, refusal = done.stdout.splitlines()
    assert lines == ["done.txt", "installed", "started", "hello unset", "CapEff:\t0000000000000000"]
    assert "403" in refusal
    assert done.stderr == "complaint\n"
    assert (shared_daemon.client.status(job), shared_daemon.client.diff(job)) == before
    assert {"action": "shell", "job": job}.items() <= shared_daemon.json("audit")[-1].items()


def test_bytes_pass_unchanged_both_ways(shared_daemon, job):
    data = os.urandom(3 * 2**20)
    assert shared_daemon.ctl("shell", job, "-c", "cat", stdin=data, text=False).stdout == data


def test_the_container_goes_with_a_client_that_is_killed_while_its_input_waits(shared_daemon, job):
    with open("/dev/zero") as endless:
        client = shared_daemon.spawn("shell", job, "-c", "sleep 1; echo up; sleep 999", stdin=endless)
    assert client.stdout.readline() == "up\n"
    [*_, name] = sorted(work_dirs(shared_daemon), key=os.path.getmtime)
    containers = ["docker", "ps", "-aq", "--filter", f"name={name.name}"]
    assert subprocess.check_output(containers)
    client.kill()
    eventually(lambda: not work_dirs(shared_daemon))
    assert not subprocess.check_output(containers)


async def test_only_the_owner_gets_one_and_a_failed_setup_is_no_bar(rig):
    result = await rig.run(contract("never"), setup="false", source={"setup.py": ""})
    with pytest.raises(Forbidden, match="only the owner"):
        await rig.engine.shells.open(rig.engine.journal(result.id), ShellWanted(), os.getuid() + 1).__aenter__()
    async with rig.engine.shells.open(rig.engine.journal(result.id), ShellWanted(command="ls"), os.getuid()) as shell:
        assert "`setup` failed" in shell.notes[0]
        lines = [line async for line in shell.terminal.lines()]
    assert (b"".join(line.stdout for line in lines), lines[-1].exit_status) == (b"setup.py\n", 0)

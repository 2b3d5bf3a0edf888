"""A disk that really fills. Needs root, to mount a small one."""

import sqlite3
import subprocess
from contextlib import closing, suppress

import pytest

from landlordd.spec.errors import LandlordError
from landlordd.spec.job import Job
from landlordd.testing import Hold, bash, claim
from tests.support.daemons import Daemon, eventually
from tests.support.engines import contract


@pytest.fixture
def disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder], check=True)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(path):
    with suppress(OSError), path.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))


@pytest.mark.parametrize("floor", ["0B", "8MiB"])
@pytest.mark.parametrize("step", range(3))
def test_a_full_disk_stops_a_job_resumably_and_damages_nothing(tmp_path, model, disk, step, floor):
    hold = Hold()
    steps = [bash("echo 1 >> n"), bash("echo 2 >> n; head -c 300K /dev/urandom > data"), claim("done")]
    steps[step] = steps[step].held(hold)
    model.script("<a>", steps)
    job = Job(contracts=[contract("a", {"name": "done", "verify": "test -s data"}, max_retries=0)])

    with Daemon(tmp_path, model, state_dir=disk / "state", min_free_disk=floor) as daemon:
        client = daemon.start().client
        job_id = client.submit(job).id
        eventually(lambda: len(model.requests) > step)
        fill(disk / "filler")
        hold.release()
        stopped = client.wait(job_id)
        fill(disk / "filler")
        with pytest.raises(LandlordError, match="disk"):
            client.submit(job)
        (disk / "filler").unlink()
        client.resume(job_id)

        assert (stopped.status, stopped.reason_code) == ("failed", "engine")
        assert "disk" in stopped.reason
        assert client.wait(job_id).status == "complete"
        client.export(job_id, tmp_path / "out")
        assert (tmp_path / "out/n").read_text() == "1\n2\n"
    with closing(sqlite3.connect(disk / "state/journal.sqlite")) as journal:
        assert journal.execute("PRAGMA integrity_check").fetchall() == [("ok",)]

"""A damaged journal gives one sentence with the way to restore, wherever it is met."""

import asyncio
import os
import sqlite3
from contextlib import closing

import pytest

from landlordd import LandlordError, Unavailable, run_tenant
from landlordd.spec.job import Job, Submission
from landlordd.store.journal.database import Database
from landlordd.testing import Hold, bash, claim
from tests.support.engines import contract
from tests.support.users import IDLE_JOB, Office

SENTENCE = r"^the journal \S+ is damaged \([^\n]+\): stop the daemon, and restore [^\n]+$"
HEADER, PAGE = 100, 4096


def overwrite(path, name, filler=bytes):
    """Replace the first page of a table or an index."""
    with closing(sqlite3.connect(path)) as connection:
        # The write makes a running engine drop the pages that it has cached.
        connection.executescript("PRAGMA application_id = 0; PRAGMA wal_checkpoint(TRUNCATE)")
        (page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [name]).fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * PAGE)
        file.write(filler(PAGE))


def garbage(size):
    return b"\xf7\x13" * (size // 2)


DAMAGES = {
    "zeroed page": lambda path: overwrite(path, "jobs_unfinished"),
    "garbage page": lambda path: overwrite(path, "instance", garbage),
    "garbage": lambda path: path.write_bytes(garbage(10 * PAGE)),
    "cut in half": lambda path: os.truncate(path, path.stat().st_size // 2),
    "emptied": lambda path: os.truncate(path, 0),
}


@pytest.mark.parametrize("damage", DAMAGES)
async def test_at_the_start(rig, damage):
    office = await Office.open(rig)
    await office.submit(office.ada)
    await rig.close()
    DAMAGES[damage](path := rig.state_dir / "journal.sqlite")
    damaged = path.read_bytes()[HEADER:]

    with pytest.raises(LandlordError, match=SENTENCE) as raised:
        await rig.open()

    assert (raised.value.code, raised.value.exit_status) == (Unavailable.code, 3)
    assert path.read_bytes()[HEADER:] == damaged


@pytest.mark.parametrize("filler", [bytes, garbage])
def test_in_the_last_page_of_a_long_record(tmp_path, filler):
    path = tmp_path / "journal.sqlite"
    with closing(Database(path)) as database:
        database.write("INSERT INTO audit (time, action, details) VALUES ('', '', ?)", [f'"{"secret" * 2000}"'])
    with path.open("r+b") as file:
        file.seek(-PAGE, os.SEEK_END)
        file.write(filler(PAGE))

    with closing(Database(path)) as database, pytest.raises(LandlordError, match=SENTENCE) as raised:
        database.read("SELECT * FROM audit")

    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("table", "route"), [("events", "events?follow=true"), ("tenants", "transcript"), ("memos", "plan")]
)
async def test_in_a_request_while_others_still_work(rig, table, route):
    office = await Office.open(rig)
    job = await office.run(office.ada, IDLE_JOB)
    await rig.close()
    overwrite(rig.state_dir / "journal.sqlite", f"sqlite_autoindex_{table}_1")
    office = await Office.open(rig)

    answer = await office.ada.get(f"/jobs/{job}/{route}")

    assert (answer.status_code, answer.json()["error"]["code"]) == (503, "unavailable")
    assert "is damaged" in answer.text
    assert (await office.ada.get("/usage")).status_code == 200
    assert "failing: journal" in (await office.ada.get("/health")).text


@pytest.mark.parametrize("table", ["entries", "events"])
async def test_in_a_running_job_of_the_library(model, tmp_path, table):
    hold = Hold()
    model.script("<a>", [bash("true").held(hold), claim("done")])
    running = asyncio.create_task(run_tenant(contract("a"), image="slim", settings={"state_dir": tmp_path}))
    await hold.reached()
    (path,) = tmp_path.rglob("journal.sqlite")
    overwrite(path, table)
    hold.release()

    with pytest.raises(LandlordError, match=SENTENCE):
        await asyncio.wait_for(running, 60)
    assert len(model.requests) == 1


@pytest.mark.e2e
def test_from_the_command_line(daemon, model):
    hold, path = Hold(), daemon.state_dir / "journal.sqlite"
    model.script("<a>", [claim("done").held(hold)])
    job = daemon.client.submit(Submission(job=Job(contracts=[contract("a")]))).id
    hold.wait()
    waiting = daemon.spawn("wait", job)
    overwrite(path, "events")
    hold.release()

    midway = waiting.communicate(timeout=60)[1]
    daemon.stop()
    at_start = daemon.ctl("ls", status=3).stderr

    assert waiting.returncode == 3
    for text in (midway, at_start, daemon.log.read_text(), (daemon.state_dir / "landlordd.log").read_text()):
        assert f"the journal {path} is damaged" in text
        assert "Traceback" not in text

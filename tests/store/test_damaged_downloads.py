"""One changed byte in a store reaches the user of a real daemon as a sentence, however far the download has come."""

import re
import sqlite3
from contextlib import closing

import pytest

from landlordd.client.connection import Disconnected, job_path
from landlordd.spec.errors import LandlordError
from landlordd.testing import bash, say
from tests.support.repositories import git, repository

SENTENCE = r"the job's stored files are damaged \(blob '\w+' has changed\): restore \S+objects.sqlite from a backup"
SIZES = {"a-small": 11, "b-fills-the-first-chunk": 300_000, "c-large": 9_000_000, "d-small": 12}


@pytest.fixture(scope="module")
def job(shared_daemon):
    goal = "Write four files that will be damaged"
    command = "; ".join(f"yes {name * 20} | head -c {size} > {name}" for name, size in SIZES.items())
    shared_daemon.model.script(goal, [bash(command), say("Done.")])
    return shared_daemon.json("submit", "--no-plan", goal)["id"]


@pytest.fixture(params=["a-small", "c-large", "d-small"])
def damaged(request, shared_daemon, job):
    def flip_last_byte():
        with closing(sqlite3.connect(shared_daemon.state_dir / "jobs" / job / "objects.sqlite")) as db:
            (row,) = db.execute("SELECT rowid FROM blobs WHERE length(content) = ?", [SIZES[request.param]]).fetchone()
            with db.blobopen("blobs", "content", row) as blob:
                blob[-1] ^= 1

    flip_last_byte()
    yield request.param
    flip_last_byte()


def test_the_user_is_told_and_gets_no_partial_folder_or_branch(shared_daemon, job, damaged, tmp_path):
    client, repo = shared_daemon.client, repository(tmp_path / "repo", {"README": b""})

    for use in (client.diff, lambda job: client.export(job, tmp_path / "out"), lambda job: client.apply(job, repo)):
        with pytest.raises(LandlordError, match=SENTENCE):
            use(job)

    assert re.search(SENTENCE, shared_daemon.ctl("diff", job, status=1).stderr)
    assert not (tmp_path / "out").exists()
    assert git(repo, "for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert "DamagedStore" not in shared_daemon.log.read_text(), "the log holds a traceback"


@pytest.mark.parametrize("route", ["diff", "files", "changes"])
def test_early_damage_is_refused_and_later_damage_cuts_the_answer_short(shared_daemon, job, damaged, route):
    with (
        pytest.raises(LandlordError, match=SENTENCE) if damaged == "a-small" else pytest.raises(Disconnected),
        shared_daemon.client.connection.stream("GET", job_path(job, route)) as response,
    ):
        response.read()


@pytest.mark.parametrize("route", ["diff", "files", "changes"])
def test_a_check_of_a_sound_store_sends_nothing(shared_daemon, job, route):
    assert shared_daemon.client.connection.json("GET", job_path(job, route), query={"check": True}) is None

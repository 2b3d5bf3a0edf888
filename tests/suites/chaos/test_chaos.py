"""Needs root, for an engine of its own. CHAOS_SEED and CHAOS_KILLS choose another run."""

import os

import pytest

from tests.support.chaos import Chaos
from tests.support.dockerd import Dockerd

SEED = int(os.environ.get("CHAOS_SEED", "1"))
KILLS = int(os.environ.get("CHAOS_KILLS", "200"))


@pytest.fixture(scope="module")
def engine(image):
    with Dockerd() as engine:
        engine.copy_image(image)
        yield engine


@pytest.mark.timeout(KILLS * 60)
def test_jobs_come_whole_through_every_failure(idle_daemon, engine, capsys):
    chaos = Chaos(idle_daemon, SEED, engine)

    chaos.run(KILLS)

    summary = chaos.audit()
    with capsys.disabled():
        print(f"\n{summary}")
    assert chaos.harm["kills"] == KILLS

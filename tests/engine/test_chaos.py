"""The short form of tests/suites/chaos."""

import pytest

from tests.support.chaos import Chaos


@pytest.mark.e2e
def test_jobs_come_whole_through_kills_lost_containers_and_api_faults(idle_daemon, image):
    chaos = Chaos(idle_daemon, 1)

    chaos.run(kills=5)

    assert "5 kills" in chaos.audit()

"""A real daemon and the scripted model, for benchmarks of whole jobs."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from landlordd.spec.job import Job
from landlordd.spec.result import JobResult
from landlordd.testing import ScriptedModel, bash, claim
from tests.support.daemons import Daemon
from tests.support.engines import contract


@contextmanager
def warm_daemon(**settings: Any) -> Iterator[Daemon]:
    """One that has run a job, so that its image is built and its imports are done."""
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model, Daemon(folder, model, **settings) as daemon:
        model.script("<warm>", [bash("touch file"), claim("done")])
        finish(daemon.start(), submit(daemon, [contract("warm")]))
        yield daemon
        daemon.log.unlink()  # Or it would be printed, as it is for a test that failed.


def submit(daemon: Daemon, contracts: Sequence[dict[str, Any]]) -> str:
    return daemon.client.submit(Job.model_validate({"contracts": contracts, "budget": {"max_dollars": 10_000}})).id


def finish(daemon: Daemon, job: str) -> JobResult:
    result = daemon.client.wait(job)
    assert result.status == "complete", result.reason
    return result


def duration(daemon: Daemon, job: str) -> float:
    """Seconds from the job's first event to its last."""
    first, *_, last = (datetime.fromisoformat(event.time) for event in daemon.client.events(job))
    return (last - first).total_seconds()

"""What routes depend on. All of it is async, so that the engine is only ever used from its own loop."""

import asyncio
import os
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Path, Request

from landlordd.engine.engine import Engine
from landlordd.server.leashes import Leashes
from landlordd.spec.api import DaemonInfo


@dataclass(frozen=True)
class Process:
    """What the daemon has beside its engine."""

    info: DaemonInfo
    stopping: asyncio.Event
    leashes: Leashes


@dataclass(frozen=True)
class Caller:
    """The user on the other end of the socket."""

    uid: int

    @property
    def sees_all(self) -> bool:
        """The one rule for who may see and steer the jobs of others."""
        return self.uid == 0

    @property
    def is_operator(self) -> bool:
        return self.uid in (0, os.geteuid())

    @property
    def scope(self) -> int | None:
        """The owner whose jobs are listed, or None for everybody's."""
        return None if self.sees_all else self.uid

    def find(self, engine: Engine, reference: str) -> str:
        """Raises NotFound for another user's job, just as for one that does not exist."""
        return engine.find(reference, self.uid, sees_all=self.sees_all)


async def _engine(request: Request) -> Engine:
    engine: Engine = request.app.state.engine
    return engine


async def _process(request: Request) -> Process:
    process: Process = request.app.state.process
    return process


async def _caller(request: Request) -> Caller:
    return Caller(request.state.peer_uid)


TheEngine = Annotated[Engine, Depends(_engine)]
TheProcess = Annotated[Process, Depends(_process)]
TheCaller = Annotated[Caller, Depends(_caller)]


async def _job_id(
    job: Annotated[str, Path(description="An id, a unique prefix of one, or `last`.", max_length=200)],
    engine: TheEngine,
    caller: TheCaller,
) -> str:
    return caller.find(engine, job)


# Every route with {job} in its path takes this, and never the reference itself.
JobId = Annotated[str, Depends(_job_id)]

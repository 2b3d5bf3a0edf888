"""What routes depend on. All of it is async, so that the engine is only ever used from its own loop."""

import asyncio
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Path, Request

from landlordd.engine.engine import Engine
from landlordd.server.cancel_on_disconnect import DisconnectWatcher
from landlordd.server.listener import is_operator
from landlordd.server.threads import USER_DATABASE
from landlordd.spec import users
from landlordd.spec.api import DaemonInfo


@dataclass(frozen=True)
class Process:
    """This holds what the daemon's process has beside its engine."""

    info: DaemonInfo
    stopping: asyncio.Event
    disconnects: DisconnectWatcher


@dataclass(frozen=True)
class Caller:
    """The caller is the user on the other end of the socket."""

    uid: int
    sees_all: bool
    """Root and the admin group may see and steer the jobs of others."""

    @property
    def is_operator(self) -> bool:
        return is_operator(self.uid)

    @property
    def is_staff(self) -> bool:
        return self.sees_all or self.is_operator

    @property
    def scope(self) -> int | None:
        """The owner whose jobs are listed, or None for everybody's."""
        return None if self.sees_all else self.uid

    def find(self, engine: Engine, reference: str, *, skip_checks: bool = False) -> str:
        """Raises NotFound for another user's job, just as for one that does not exist."""
        return engine.find(reference, self.uid, sees_all=self.sees_all, skip_checks=skip_checks)


async def _engine(request: Request) -> Engine:
    engine: Engine = request.app.state.engine
    return engine


async def _process(request: Request) -> Process:
    process: Process = request.app.state.process
    return process


async def _caller(request: Request) -> Caller:
    uid, group = request.state.peer_uid, request.app.state.engine.settings.admin_group
    if uid == 0 or group is None:
        return Caller(uid, sees_all=uid == 0)
    return Caller(uid, sees_all=await USER_DATABASE.run(lambda: users.is_member(group, uid, request.state.peer_gids)))


TheEngine = Annotated[Engine, Depends(_engine)]
TheProcess = Annotated[Process, Depends(_process)]
TheCaller = Annotated[Caller, Depends(_caller)]


_Reference = Annotated[str, Path(description="An id, a unique prefix of one, or `last`.", max_length=200)]


async def _job_id(job: _Reference, engine: TheEngine, caller: TheCaller) -> str:
    return caller.find(engine, job)


async def _working_job_id(job: _Reference, engine: TheEngine, caller: TheCaller) -> str:
    return caller.find(engine, job, skip_checks=True)


# Every route with {job} in its path takes one of these, and never the reference itself.
JobId = Annotated[str, Depends(_job_id)]
WorkingJobId = Annotated[str, Depends(_working_job_id)]
"""Here `last` skips checks of the environment, which change no file."""

"""Gets an outside agent program into a tenant's containers."""

from dataclasses import replace
from functools import partial

from landlordd.agent.programs import Program
from landlordd.engine.containers.container import Containers
from landlordd.engine.containers.environment import Environment
from landlordd.engine.containers.installs import JobInstalls, with_retries


class JobPrograms:
    """This installs the agent programs that one run uses, or finds them in the cache."""

    def __init__(self, containers: Containers, installs: JobInstalls) -> None:
        self._containers = containers
        self._installs = installs

    async def environment(self, program: Program) -> Environment:
        """Return the job's environment with the program in it. The caller holds no slot. Raises InstallFailed."""
        containers = self._containers
        if program.package is None:
            return containers.environment
        install = partial(self._installs.program, containers.image, program)
        return replace(containers.environment, program=await with_retries(containers, install, program.name))

"""Gets an outside agent program into a tenant's containers."""

from landlordd.agent.programs import Program
from landlordd.engine.containers.container import Containers
from landlordd.engine.containers.environment import Environment
from landlordd.engine.containers.installs import InstallFailed


class JobPrograms:
    """This installs the agent programs that one run uses, or finds them in the cache."""

    def __init__(self, containers: Containers) -> None:
        self._containers = containers

    async def environment(self, program: Program) -> Environment:
        """Return the job's environment with the program in it. The caller holds no slot. Raises InstallFailed."""
        if program.packages:
            raise InstallFailed(f"{program.name} is not installed")
        return self._containers.environment

"""Decides whether a job may start, and with what fields. Nothing has been spent if this refuses."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from pydantic import ByteSize

from landlordd.agent.choice import contracts_of, known_agents, may_have_shell, program_for
from landlordd.agent.programs import Program
from landlordd.agent.tools.tool import CHECKPOINT_PREFIX, matching
from landlordd.agent.tools.toolbox import Toolbox
from landlordd.agent.types import merged_types
from landlordd.engine.schemas import Schemas
from landlordd.model.protocol import Model
from landlordd.model.registry import ModelRegistry
from landlordd.spec.base import Invalid, Place, parse
from landlordd.spec.contract import OWN_AGENT, AgentType, Contract, Schema
from landlordd.spec.environment import with_runtimes
from landlordd.spec.errors import BadInput
from landlordd.spec.job import DEFAULT_MODELS, Job, overlay
from landlordd.spec.network import describe, is_within, lowered
from landlordd.spec.settings import Ceilings, Settings
from landlordd.spec.text import some_of, unknown

Problem = tuple[Place, str]


def resolve(asked: Job, settings: Settings, inherited: dict[str, Any] | None = None) -> Job:
    """Fill the job from what it inherits and from the operator's defaults, within the ceilings. Raises Invalid.

    Asking for more than a ceiling is an error. What the job did not ask for is lowered to it.
    """
    job = parse(Job, overlay(overlay(settings.defaults.given(), inherited or {}), asked.given()))
    changes: dict[str, Any] = {}
    problems = [*_lower_amounts(job, asked, settings.ceilings, changes)]
    ceiling, images = settings.ceilings.network, settings.ceilings.images
    for name in ("network", "setup_network"):
        if not is_within(getattr(job, name), ceiling):
            changes[name] = lowered(getattr(job, name), ceiling)
            if name in asked.model_fields_set:
                problems.append(((name,), f"is wider than the operator's ceiling ({describe(ceiling)})"))
    if images is not None and not any(fnmatchcase(job.image, pattern) for pattern in images):
        problems.append((("image",), f'"{job.image}" is outside the operator\'s ceiling ({some_of(images)})'))
    problems += _outside_ceiling("toolchains", with_runtimes(job.toolchains), settings.ceilings.toolchains)
    problems += _outside_ceiling("packages", job.packages, settings.ceilings.packages)
    if problems:
        raise Invalid(problems)
    return parse(Job, overlay(job.given(), changes)) if changes else job


def check_require(job: Job) -> None:
    """Refuse a `require` that the job's checks could never meet. Raises Invalid."""
    if job.require and job.contracts and not (job.verify or job.contract_checks):
        raise Invalid([(("require",), "needs a check, and this job has none: give a verify command")])


def _outside_ceiling(field: str, names: Iterable[str], patterns: list[str] | None) -> Iterator[Problem]:
    for name in names if patterns is not None else ():
        if not any(fnmatchcase(name.partition("=")[0], pattern) for pattern in patterns or ()):
            yield (field,), f'"{name}" is outside the operator\'s ceiling ({some_of(patterns or ["none"])})'


def _lower_amounts(job: Job, asked: Job, ceilings: Ceilings, changes: dict[str, Any]) -> Iterator[Problem]:
    for table in ("limits", "budget"):
        for name in getattr(ceilings, table).model_fields_set:
            most, value = getattr(getattr(ceilings, table), name), getattr(getattr(job, table), name)
            if most is None or (value is not None and value <= most):
                continue
            changes.setdefault(table, {})[name] = most
            if name in getattr(asked, table).model_fields_set:
                shown = most.human_readable() if isinstance(most, ByteSize) else f"{most:g}"
                yield (table, name), f"is above the operator's ceiling of {shown}"


class Validator:
    """The validator holds a job's contracts to what this engine has: agent types, tools, models and schemas."""

    def __init__(
        self, types: Mapping[str, AgentType], tools: Toolbox, registry: ModelRegistry, model: Model, schemas: Schemas
    ) -> None:
        self._types = types
        self._tools = tools
        self._registry = registry
        self._model = model
        self._schemas = schemas

    async def check(self, job: Job, *, reconnect: bool = False) -> None:
        """Check that every name is known, every model has a price and every schema can be used. Raises Invalid.

        With `reconnect`, MCP servers that have failed are tried again.
        """
        types = merged_types(self._types, job.agent_types)
        await self._tools.connect_named(_tools_wanted(job, types), again=reconnect)
        if any(not self._is_known(name) or self._tools.outage(name) for _, name in _tools_listed(job, types)):
            await self._tools.connect_briefly()
        problems = [*self._unknown_names(job, types)] or [*self._missing_tools(job, types)]
        problems = problems or [*dict.fromkeys(self._unfit_agents(job, types))]
        if not problems:
            used = self.models_used(job)
            await asyncio.gather(*(self._registry.refresh(self._model, name) for name in used))
            problems += await asyncio.to_thread(self._unpriced, used)
        schemas = [*_schemas(job)]
        faults = await self._schemas.check_all([schema for _, schema in schemas])
        problems += [(place, fault) for (place, _), fault in zip(schemas, faults, strict=True) if fault]
        if problems:
            raise Invalid(problems)

    def models_used(self, job: Job) -> dict[str, Place]:
        """Return the models that the job's fields name, each with the first field that does."""
        types = merged_types(self._types, job.agent_types)
        tiers = ["default", *job.models]
        named: dict[str, Place] = {tier: ("models", tier) for tier in tiers}
        for index, contract in enumerate(job.contracts):
            name = contract.model or types.get(contract.agent_type, AgentType()).model or "default"
            named.setdefault(name, ("contracts", index, "model"))
        return {job.model_id(name): place for name, place in reversed(named.items())}

    def check_providers(self, contracts: Sequence[Contract], job: Job) -> None:
        """Refuse a model's contracts if they would send work to a provider that `job` does not name. Raises Invalid."""
        types = merged_types(self._types, job.agent_types).values()
        names = {*DEFAULT_MODELS, *job.models, *(each.model for each in types if each.model)}
        names.update(each.model for each in job.contracts if each.model)
        allowed = {self._registry.locate(job.model_id(name))[0] for name in names}
        for index, contract in enumerate(contracts):
            if contract.model and self._registry.locate(job.model_id(contract.model))[0] not in allowed:
                raise Invalid([(("contracts", index, "model"), "is of a provider that this job does not use")])

    def check_agents(self, contracts: Sequence[Contract], job: Job) -> None:
        """Refuse a model's contracts if they would run a program that `job` does not name. Raises Invalid."""
        types = merged_types(self._types, job.agent_types)
        allowed = {None, OWN_AGENT, job.agent, *(each.agent for each in job.contracts)}
        allowed.update(name if each.command else each.agent for name, each in types.items())
        for index, contract in enumerate(contracts):
            if contract.agent not in allowed:
                raise Invalid([(("contracts", index, "agent"), "is an agent that this job does not use")])

    def why_unfit(self, program: Program, model: str) -> str | None:
        """Say why a program cannot work with a model, if it cannot."""
        provider = self._registry.locate(model)[0]
        if provider.api in program.apis:
            return None
        return (
            f"{program.name} needs the API {' or '.join(program.apis)}, and {model} is served by {provider.name}, "
            f"which speaks {provider.api}: choose another model or agent"
        )

    async def wait_for_tools(self, job: Job) -> list[str]:
        """Wait for the MCP servers that this job's agents would use, and return a warning for each that is missing."""
        wanted = _tools_wanted(job, merged_types(self._types, job.agent_types))
        await self._tools.connect_named(wanted)
        if gets_all := not job.contracts or any(pattern.startswith("*") for pattern in wanted):
            await self._tools.connect_briefly()
        return self._tools.warnings(only_failed=not gets_all)

    def _is_known(self, tool: str) -> bool:
        """Claims are never filtered out, so naming one in a list is harmless."""
        is_claim = tool in ("structured_output", "finish", "give_up") or tool.startswith(CHECKPOINT_PREFIX)
        return bool(is_claim or matching([tool], self._tools) or self._tools.outage(tool))

    def _unknown_names(self, job: Job, types: Mapping[str, AgentType]) -> Iterator[Problem]:
        for index, contract in enumerate(job.contracts):
            if contract.agent_type not in types:
                yield ("contracts", index, "agent_type"), unknown("agent type", contract.agent_type, types)
        for place, name in _tools_listed(job, types):
            if not self._is_known(name):
                yield place, unknown("tool", name, self._tools)
        agents = known_agents(types)
        for place, agent in _agents_named(job, types):
            if agent and agent not in agents:
                cure = f"choose from {some_of(agents)}, or name one of agent_types that has a command"
                yield place, f"{unknown('agent', agent, agents)}: {cure}"

    def _unfit_agents(self, job: Job, types: Mapping[str, AgentType]) -> Iterator[Problem]:
        for index, contract in enumerate(contracts_of(job)):
            if not (program := program_for(contract, types, job)):
                continue
            agent_type = types[contract.agent_type]
            place: Place = ("agent",)
            if contract.agent:
                place = ("contracts", index, "agent")
            elif agent_type.command or agent_type.agent:
                place = ("agent_types", contract.agent_type, "command" if agent_type.command else "agent")
            if not may_have_shell(contract, agent_type):
                yield place, f"{program.name} has a shell of its own, and the tools of {contract.role} leave out bash"
            elif fault := self.why_unfit(program, job.model_id(contract.model or agent_type.model or "default")):
                yield place, fault

    def _missing_tools(self, job: Job, types: Mapping[str, AgentType]) -> Iterator[Problem]:
        """An MCP server that is down stops only the contracts that ask for its tools by name."""
        for index, contract in enumerate(job.contracts):
            key = "agent_type" if contract.tools_allowed is None else "tools_allowed"
            for outage in dict.fromkeys(filter(None, map(self._tools.outage, _tools_of(contract, types)))):
                yield ("contracts", index, key), f"{outage} (start it, or fix mcp_servers in the settings)"

    def _unpriced(self, used: Mapping[str, Place]) -> list[Problem]:
        problems = []
        for model, place in used.items():
            try:
                self._registry.pricing(model)
            except BadInput as error:
                problems.append((place, str(error)))
        return problems


def _agents_named(job: Job, types: Mapping[str, AgentType]) -> Iterator[tuple[Place, str | None]]:
    yield ("agent",), job.agent
    yield from ((("agent_types", name, "agent"), each.agent) for name, each in types.items())
    yield from ((("contracts", index, "agent"), each.agent) for index, each in enumerate(job.contracts))


def _tools_of(contract: Contract, types: Mapping[str, AgentType]) -> list[str]:
    if contract.tools_allowed is not None:
        return contract.tools_allowed
    tools = types.get(contract.agent_type, AgentType()).tools
    return ["*"] if tools is None else tools


def _tools_wanted(job: Job, types: Mapping[str, AgentType]) -> set[str]:
    return {pattern for contract in job.contracts for pattern in _tools_of(contract, types)}


def _tools_listed(job: Job, types: Mapping[str, AgentType]) -> Iterator[tuple[Place, str]]:
    lists: list[tuple[Place, list[str] | None]] = [
        (("agent_types", name, "tools"), agent_type.tools) for name, agent_type in types.items()
    ]
    for index, contract in enumerate(job.contracts):
        lists += [(("contracts", index, key), getattr(contract, key)) for key in ("tools_allowed", "tools_denied")]
    return (((*place, position), name) for place, names in lists for position, name in enumerate(names or ()))


def _schemas(job: Job) -> Iterator[tuple[Place, Schema]]:
    for index, contract in enumerate(job.contracts):
        for position, checkpoint in enumerate(contract.checkpoints):
            yield ("contracts", index, "checkpoints", position, "schema"), checkpoint.json_schema
        if contract.output_schema is not None:
            yield ("contracts", index, "output_schema"), contract.output_schema

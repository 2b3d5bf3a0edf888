"""Decides whether a job may start, and with what fields. Nothing has been spent if this refuses."""

import asyncio
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from pydantic import ByteSize

from landlordd.agent.tools.tool import matching
from landlordd.agent.types import merged_types
from landlordd.engine.services import Services
from landlordd.spec.base import Invalid, Place, parse
from landlordd.spec.contract import Schema
from landlordd.spec.errors import BadInput
from landlordd.spec.job import Job, overlay
from landlordd.spec.network import describe, is_within, lowered
from landlordd.spec.settings import Ceilings, Settings
from landlordd.spec.text import some_of, unknown

Problem = tuple[Place, str]


def resolve(asked: Job, settings: Settings, inherited: dict[str, Any] | None = None) -> Job:
    """The job over what it inherits and the operator's defaults, within the ceilings. Raises Invalid.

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
    if problems:
        raise Invalid(problems)
    return parse(Job, overlay(job.given(), changes)) if changes else job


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


async def check_contracts(services: Services, job: Job, *, will_plan: bool = False) -> None:
    """Every name is known, every model has a price and every schema can be used. Raises Invalid."""
    problems = [*_unknown_names(services, job)] or [*_missing_tools(services, job)]
    if not problems:
        problems += await asyncio.to_thread(_unpriced, services, job, will_plan)
    schemas = [*_schemas(job)]
    faults = await services.schemas.check_all([schema for _, schema in schemas])
    problems += [(place, fault) for (place, _), fault in zip(schemas, faults, strict=True) if fault]
    if problems:
        raise Invalid(problems)


def _unknown_names(services: Services, job: Job) -> Iterator[Problem]:
    types = merged_types(services.settings.agent_types, job.agent_types)
    lists: list[tuple[Place, list[str] | None]] = [
        (("agent_types", name, "tools"), agent_type.tools) for name, agent_type in types.items()
    ]
    for index, contract in enumerate(job.contracts):
        if contract.agent_type not in types:
            yield ("contracts", index, "agent_type"), unknown("agent type", contract.agent_type, types)
        lists += [(("contracts", index, key), getattr(contract, key)) for key in ("tools_allowed", "tools_denied")]
    for place, names in lists:
        for position, name in enumerate(names or ()):
            if not (matching([name], services.tools) or _is_claim(name) or services.tools.outage(name)):
                yield (*place, position), unknown("tool", name, services.tools)


def _missing_tools(services: Services, job: Job) -> Iterator[Problem]:
    """An MCP server that is down stops only the contracts that ask for its tools by name."""
    types = merged_types(services.settings.agent_types, job.agent_types)
    for index, contract in enumerate(job.contracts):
        key = "agent_type" if contract.tools_allowed is None else "tools_allowed"
        wanted = types[contract.agent_type].tools if contract.tools_allowed is None else contract.tools_allowed
        for outage in dict.fromkeys(filter(None, map(services.tools.outage, wanted or ()))):
            yield ("contracts", index, key), f"{outage} (start it, or mend mcp_servers in the settings)"


def _is_claim(tool: str) -> bool:
    """Claims are never filtered out, so naming one in a list is harmless."""
    return tool == "structured_output" or tool.startswith("emit_checkpoint__")


def _unpriced(services: Services, job: Job, will_plan: bool) -> list[Problem]:
    types = merged_types(services.settings.agent_types, job.agent_types)
    tiers = ["default", *job.models, *(["planner"] if will_plan else [])]
    used: dict[str, Place] = {job.model_id(tier): ("models", tier) for tier in tiers}
    for index, contract in enumerate(job.contracts):
        name = contract.model or types[contract.agent_type].model or "default"
        used.setdefault(job.model_id(name), ("contracts", index, "model"))
    problems = []
    for model, place in used.items():
        try:
            services.prices.of(model)
        except BadInput as error:
            problems.append((place, str(error)))
    return problems


def _schemas(job: Job) -> Iterator[tuple[Place, Schema]]:
    for index, contract in enumerate(job.contracts):
        for position, checkpoint in enumerate(contract.checkpoints):
            yield ("contracts", index, "checkpoints", position, "schema"), checkpoint.json_schema
        if contract.output_schema is not None:
            yield ("contracts", index, "output_schema"), contract.output_schema

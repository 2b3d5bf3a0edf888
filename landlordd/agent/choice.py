"""Decides which agent serves a contract: Landlord's own, a built-in program, or the command of an agent type."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from landlordd.agent.programs import BUILT_IN_PROGRAMS, Program
from landlordd.spec.contract import OWN_AGENT, AgentType, Contract
from landlordd.spec.job import Job


def known_agents(types: Mapping[str, AgentType]) -> dict[str, Program | None]:
    """Return all that `agent` may name. An agent type with a command is an agent of that name."""
    commands = {name: _program_of(name, each) for name, each in types.items() if each.command}
    return {**commands, **BUILT_IN_PROGRAMS, OWN_AGENT: None}


def agent_name(contract: Contract, types: Mapping[str, AgentType], job: Job) -> str:
    """The job's own `agent` serves only the contracts that may have a shell, since every program brings one."""
    agent_type = types[contract.agent_type]
    named = contract.agent or (contract.agent_type if agent_type.command else agent_type.agent)
    return named or (job.agent if may_have_shell(contract, agent_type) else OWN_AGENT)


def program_for(contract: Contract, types: Mapping[str, AgentType], job: Job) -> Program | None:
    """Return None for Landlord's own agent."""
    agent_type = types[contract.agent_type]
    if agent_type.command and not contract.agent:
        return _program_of(contract.agent_type, agent_type)
    return known_agents(types)[agent_name(contract, types, job)]


def contracts_of(job: Job) -> list[Contract]:
    """A job that has no contracts yet counts as one that has a plain contract."""
    return job.contracts or [Contract(role="main", objective="the goal")]


def programs_of(job: Job, types: Mapping[str, AgentType]) -> list[Program]:
    programs = (program_for(contract, types, job) for contract in contracts_of(job))
    return list({program.name: program for program in programs if program}.values())


def may_have_shell(contract: Contract, agent_type: AgentType) -> bool:
    """A type that names an outside agent has a shell, whatever further tools it lists."""

    def has_bash(patterns: list[str] | None) -> bool:
        return patterns is None or any(fnmatchcase("bash", pattern) for pattern in patterns)

    is_outside = agent_type.command or agent_type.agent not in (None, OWN_AGENT)
    is_allowed = has_bash(contract.tools_allowed) and not has_bash(contract.tools_denied)
    return bool(is_allowed and (is_outside or has_bash(agent_type.tools)))


def _program_of(name: str, agent_type: AgentType) -> Program:
    assert agent_type.command
    return Program(name, agent_type.command, agent_type.resume_command)

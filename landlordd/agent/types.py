"""Agent types, and the tools and model that a contract ends up with."""

from collections.abc import Mapping

from landlordd.agent.prompts import agent_types as prompts
from landlordd.agent.tools.tool import Tool, matching
from landlordd.spec.contract import AgentType, Contract

BUILT_IN_AGENT_TYPES: Mapping[str, AgentType] = {
    "default": AgentType(description=prompts.DEFAULT_DESCRIPTION, system_prompt=prompts.DEFAULT),
    "Explore": AgentType(
        description=prompts.EXPLORE_DESCRIPTION,
        system_prompt=prompts.EXPLORE,
        tools=["file_read", "file_search", "web_fetch"],
        delivers_files=False,
    ),
    "code-reviewer": AgentType(
        description=prompts.CODE_REVIEWER_DESCRIPTION,
        system_prompt=prompts.CODE_REVIEWER,
        tools=["file_read", "file_search", "bash"],
        delivers_files=False,
    ),
    "orchestrator": AgentType(
        description=prompts.ORCHESTRATOR_DESCRIPTION,
        system_prompt=prompts.ORCHESTRATOR,
        tools=["file_read", "file_search", "workflow"],
        delivers_files=False,
    ),
}


def merged_types(*layers: Mapping[str, AgentType]) -> dict[str, AgentType]:
    """Return the built-in types as each layer overrides them, field by field."""
    types = dict(BUILT_IN_AGENT_TYPES)
    for layer in layers:
        for name, custom in layer.items():
            under = types.get(name) or AgentType(system_prompt=types["default"].system_prompt)
            replaced = dict.fromkeys(("agent", "command", "resume_command") if custom.agent or custom.command else ())
            types[name] = under.model_copy(update=replaced | custom.model_dump(exclude_none=True))
    return types


def tools_for(contract: Contract, agent_type: AgentType, available: Mapping[str, Tool]) -> list[Tool]:
    """The type's tools, narrowed by the contract. A type that names none has all that are available."""
    denied = set(matching(contract.tools_denied, available))
    if "file_write" in denied:
        denied.add("file_edit")
    asked = ["*"] if agent_type.tools is None else agent_type.tools
    names = [name for name in matching(asked, available) if name in asked or not available[name].on_request]
    allowed = names if contract.tools_allowed is None else matching(contract.tools_allowed, names)
    return [available[name] for name in names if name in allowed and name not in denied]

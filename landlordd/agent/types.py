"""Agent types, and the tools and model that a contract ends up with."""

from collections.abc import Mapping

from landlordd.agent.tools.tool import Tool, matching
from landlordd.spec.contract import AgentType, Contract

BUILT_IN_AGENT_TYPES: Mapping[str, AgentType] = {
    "default": AgentType(
        description="writes code and runs commands",
        system_prompt=(
            "You are a software engineer. Read what is there before you change it, keep to its style, and "
            "change only what your task needs. Run your work to see that it does what you say."
        ),
    ),
    "Explore": AgentType(
        description="reads and searches to answer a question; changes no files",
        system_prompt=(
            "You answer a question by reading and searching. Say what you found and where, by path and line, "
            "and say what you could not find."
        ),
        tools=["file_read", "file_search", "web_fetch"],
        delivers_files=False,
    ),
    "code-reviewer": AgentType(
        description="reads and runs code to find faults; its changes are not kept",
        system_prompt=(
            "You review code. Look for faults that would hurt a user, and confirm each by reading or running "
            "the code. Give its path and line and how it shows. Finding nothing is a good answer."
        ),
        tools=["file_read", "file_search", "bash"],
        delivers_files=False,
    ),
    "orchestrator": AgentType(
        description="has other agents do many like tasks, which it must first discover, by writing a script",
        system_prompt=(
            "You get work done by other agents, and change no files yourself. Read enough to see what the work "
            "is, then run one short script with the workflow tool. Give each agent a prompt that stands alone, "
            "files of its own, and a verify command where one exists. Say what was done and what failed."
        ),
        tools=["file_read", "file_search", "workflow"],
        delivers_files=False,
    ),
}


def merged_types(*layers: Mapping[str, AgentType]) -> dict[str, AgentType]:
    """The built-in types with each layer over them, field by field."""
    types = dict(BUILT_IN_AGENT_TYPES)
    for layer in layers:
        for name, custom in layer.items():
            under = types.get(name) or AgentType(system_prompt=types["default"].system_prompt)
            types[name] = under.model_copy(update=custom.model_dump(exclude_none=True))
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

"""Landlord turns a goal into checked code, written by model agents that nobody has to trust."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from landlordd.agent.tools.builtin_tools import standard_tools as standard_tools
    from landlordd.agent.tools.functions import tool as tool
    from landlordd.agent.tools.handles import BlockingSandbox as BlockingSandbox
    from landlordd.agent.tools.handles import Sandbox as Sandbox
    from landlordd.agent.tools.tool import Tool as Tool
    from landlordd.agent.tools.tool import ToolError as ToolError
    from landlordd.agent.types import BUILT_IN_AGENT_TYPES as BUILT_IN_AGENT_TYPES
    from landlordd.client.api import Client as Client
    from landlordd.client.project.project_file import project_fields as project_fields
    from landlordd.engine.workflows.tool import workflow_tool as workflow_tool
    from landlordd.library.jobs import NoPlan as NoPlan
    from landlordd.library.jobs import TenantRun as TenantRun
    from landlordd.library.jobs import decompose as decompose
    from landlordd.library.jobs import orchestrate as orchestrate
    from landlordd.library.jobs import resolve_order as resolve_order
    from landlordd.library.jobs import run_tenant as run_tenant
    from landlordd.library.registry import define_workflow as define_workflow
    from landlordd.library.workflows import run_workflow as run_workflow
    from landlordd.library.workflows import run_workflow_script as run_workflow_script
    from landlordd.sandbox.protocol import Refused as Refused
    from landlordd.shim.wf import Escalated as Escalated
    from landlordd.shim.wf import Wf as Wf
    from landlordd.shim.wf import WorkflowError as WorkflowError
    from landlordd.spec.contract import AgentType as AgentType
    from landlordd.spec.contract import Checkpoint as Checkpoint
    from landlordd.spec.contract import Contract as Contract
    from landlordd.spec.errors import BadInput as BadInput
    from landlordd.spec.errors import LandlordError as LandlordError
    from landlordd.spec.errors import Unavailable as Unavailable
    from landlordd.spec.events import Event as Event
    from landlordd.spec.job import Budget as Budget
    from landlordd.spec.job import Job as Job
    from landlordd.spec.job import Limits as Limits
    from landlordd.spec.result import JobResult as JobResult
    from landlordd.spec.verdict import verdict_of as verdict_of
    from landlordd.spec.version import __version__ as __version__
else:
    # Each is loaded when it is first used: `landlordctl` imports this package, and the engine takes a second.
    _EXPORTS = {
        "agent.tools.functions": ["tool"],
        "agent.tools.handles": ["BlockingSandbox", "Sandbox"],
        "agent.tools.builtin_tools": ["standard_tools"],
        "agent.tools.tool": ["Tool", "ToolError"],
        "agent.types": ["BUILT_IN_AGENT_TYPES"],
        "client.api": ["Client"],
        "client.project.project_file": ["project_fields"],
        "engine.workflows.tool": ["workflow_tool"],
        "library.registry": ["define_workflow"],
        "library.jobs": ["NoPlan", "TenantRun", "decompose", "orchestrate", "resolve_order", "run_tenant"],
        "library.workflows": ["run_workflow", "run_workflow_script"],
        "sandbox.protocol": ["Refused"],
        "shim.wf": ["Escalated", "Wf", "WorkflowError"],
        "spec.contract": ["AgentType", "Checkpoint", "Contract"],
        "spec.errors": ["BadInput", "LandlordError", "Unavailable"],
        "spec.events": ["Event"],
        "spec.job": ["Budget", "Job", "Limits"],
        "spec.result": ["JobResult"],
        "spec.verdict": ["verdict_of"],
        "spec.version": ["__version__"],
    }
    _HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__

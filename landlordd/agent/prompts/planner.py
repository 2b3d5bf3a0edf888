"""What the first agent is told about planning, and a planner about repairing its plan."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from landlordd.agent.prompts.briefing import quoted, section
from landlordd.agent.prompts.opening import network_sentence
from landlordd.spec.contract import AgentType
from landlordd.spec.job import Job
from landlordd.spec.network import Policy
from landlordd.spec.text import head_and_tail, one_line, some_of
from landlordd.store.journal.records import TenantRecord

SYSTEM = (
    "You plan software work for coding agents, and do none of it yourself. Read enough to name real paths and real "
    "commands, and try the checks that you plan. Whatever you change is dropped."
)
EMIT_PLAN = "Split the goal into contracts, each served by one agent. Your own changes to files are dropped."

_DO_OR_PLAN = (
    "Do the job yourself unless it is large and has parts that can really be built and checked apart: splitting "
    "doubles the cost of small work, since each agent must read the code again. Decide before you edit. If you plan:"
)
_ONLY_PLAN = "Use few contracts: one is right for a small goal. Split only where parts can be built and checked apart."
_RULES = """\
- Contracts with no dependency between them run at the same time, and are merged. Give each its own `files`, and put \
the names and signatures that others rely on in its `interface`. Every agent is shown both.
- An agent starts from the merged files of its dependencies. Put what you have learned in its prompt.
- Give each contract a checkpoint whose `verify` fails until the work is done, such as running its tests. It runs in \
a fresh container with only the saved files, and must still pass when all the work is merged.
- Use `judge` only for what no command can check, and `protect` for existing tests that must not change."""
_SETUP = "- What an agent installs reaches no check. If the work needs packages, install them in the plan's `setup`."

_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_CHECKPOINT = {
    "type": "object",
    "properties": {
        "name": _TEXT,
        "description": _TEXT,
        "schema": {"type": "object", "description": "JSON Schema of data that dependents need. Optional."},
        "verify": _TEXT,
        "judge": {"type": "boolean"},
    },
    "required": ["name", "description"],
}
_CONTRACT = {
    "type": "object",
    "properties": {
        "role": {"type": "string", "description": "A short unique name."},
        "objective": {"type": "string", "description": "One sentence."},
        "prompt": _TEXT,
        "files": _TEXTS,
        "interface": _TEXT,
        "depends_on": _TEXTS | {"description": "Roles."},
        "checkpoints": {"type": "array", "items": _CHECKPOINT},
        "protect": _TEXTS | {"description": "Gitignore patterns."},
        "agent_type": _TEXT,
        "model": {"type": "string", "description": '"fast" for simple work. Optional.'},
        "effort": {"enum": ["low", "medium", "high"], "description": "How hard its agent thinks. Optional."},
    },
    "required": ["role", "objective", "prompt", "checkpoints"],
}


def plan_schema(contract: dict[str, Any]) -> dict[str, Any]:
    contracts = {"type": "array", "items": contract, "minItems": 1}
    return {"type": "object", "properties": {"contracts": contracts}, "required": ["contracts"]}


def shown_schema(may_give_setup: bool) -> dict[str, Any]:
    schema = plan_schema(_CONTRACT)
    if may_give_setup:
        schema["properties"]["setup"] = _TEXT | {"description": "A command that runs once, on the starting files."}
    return schema


def how_to_plan(
    job: Job, agent_types: Mapping[str, AgentType], network: Policy, *, only_plans: bool, may_give_setup: bool
) -> str:
    types = "; ".join(f"{name} ({each.description or 'custom'})" for name, each in agent_types.items())
    lines = [_ONLY_PLAN if only_plans else _DO_OR_PLAN, _RULES]
    if may_give_setup and network != "none":
        lines.append(_SETUP)
    if job.require and not job.verify:
        lines.append("- The user requires a checked result and gave no check, so only a plan with a `verify` can do.")
    lines.append(f"- Agent types: {types}.")
    if only_plans:
        lines.append(f"- For the agents and their checks: {network_sentence(network)}")
        rules = {
            "The merged result must pass": job.verify and f"`{job.verify}`",
            "No agent may change": some_of(job.protect, 50),
            "Agents may add but not change": some_of(job.protect_existing, 50),
            "Agents may change only": some_of(job.only, 50),
            "The user requires a result that is": job.require,
        }
        lines += [f"- {rule}: {value}" for rule, value in rules.items() if value]
    return section("How to plan" if only_plans else "Do it or plan it", "\n".join(lines))


def cannot_run(error: Exception) -> str:
    return f"This plan cannot run:\n{error}"


def holds_secrets(variables: Sequence[str]) -> str:
    return (
        f"This plan holds the value of a secret variable, and a plan is shown and saved: {some_of(variables)}. "
        "Take the value out, and name the variable instead."
    )


NEEDS_A_CHECK = "The user requires a checked result, so at least one checkpoint needs a `verify` command."


def missing_programs(names: Sequence[str]) -> str:
    return (
        f"The checks of this plan run programs that the container does not have: {some_of(names, 30)}. Use others. "
        "Hand in the same checks again only if the work itself will make these programs available to them."
    )


def repair(job: Job, records: Mapping[str, TenantRecord], complete: Collection[str]) -> str:
    lines = [
        "This goal was planned before, and an agent has given up. /workspace holds the work that is complete.",
        "If the fault lies in the plan, such as a wrong check, path or interface, hand in the contracts that are not "
        "complete, corrected. Include those that need no change: one that you leave out is dropped. An agent whose "
        "role and dependencies stay the same keeps its files, and if they pass the new checks it is done at no cost. "
        "Do not drop a part of the goal, or weaken a check that is right.",
        "If the fault lies in the goal, or only the user can resolve it, give up at once: the user then gets the "
        "agent's own words. You can repair the plan only this once.",
    ]
    for contract in job.contracts:
        record = records.get(contract.role)
        if contract.role in complete:
            lines.append(f"- {contract.role} is complete: {one_line(contract.objective)}")
            continue
        lines.append(f"- {contract.role} is not complete: {json.dumps(contract.given(), ensure_ascii=False)}")
        if record and record.gave_up:
            lines.append(f"  It gave up, and said:\n{quoted(record.gave_up)}")
        if record and record.last_rejection:
            lines.append(f"  Its last claim was rejected:\n{quoted(head_and_tail(record.last_rejection, 3000))}")
    return section("Repair the plan", "\n".join(lines))

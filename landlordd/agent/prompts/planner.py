"""What the planner is told."""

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

SYSTEM = """\
You plan software work. You split a goal into contracts, each served by one coding agent in a container of its own.

- Use few contracts. One is right for a small goal. Split only where the parts can be built and checked apart.
- Contracts with no dependency between them run at the same time, and their files are merged. Give each its own \
files, and name them, so that they do not overlap.
- An agent starts from the merged files of the contracts that it depends on, and sees the data of their \
checkpoints. It knows nothing else of the plan, so its prompt must hold all that it needs: paths, interfaces, behaviour.
- Give each contract a checkpoint with a real `verify` command, one that fails until the work is done, such as \
running its tests. It runs in /workspace, in a fresh container with only the saved files, and only its exit status \
counts. It must still pass when all the work is merged.
- What an agent installs does not reach the checks. A `verify` that needs packages must install them itself, which \
takes a network.
- Use `judge` only for what no command can check. Use `protect` for existing tests that the agent must not change.
- If there are starting files, read enough of them first to name real paths and real commands."""
EMIT_PLAN = "Hand in the plan for the goal."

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
        "depends_on": _TEXTS | {"description": "Roles."},
        "checkpoints": {"type": "array", "items": _CHECKPOINT},
        "protect": _TEXTS | {"description": "Gitignore patterns."},
        "agent_type": _TEXT,
        "model": {"type": "string", "description": '"fast" for simple work. Optional.'},
        "effort": {"enum": ["low", "medium", "high"], "description": "How hard its agent thinks. Optional."},
    },
    "required": ["role", "objective", "prompt", "checkpoints"],
}
_IMAGES = {
    "default": "Python with pip and pytest, Node with npm, git, curl and a C compiler",
    "slim": "Python with pip, and git",
    "postgresql": "Python with pip, pytest and psycopg2, git, and the programs of a PostgreSQL server",
}


def plan_schema(contract: dict[str, Any]) -> dict[str, Any]:
    contracts = {"type": "array", "items": contract, "minItems": 1}
    return {"type": "object", "properties": {"contracts": contracts}, "required": ["contracts"]}


SHOWN_SCHEMA = plan_schema(_CONTRACT)


def context(job: Job, agent_types: Mapping[str, AgentType], network: Policy, prologue: str, *, has_files: bool) -> str:
    types = "; ".join(f"{name} ({each.description or 'custom'})" for name, each in agent_types.items())
    lines = [
        "The text above is the goal. Plan it; do not do it.",
        "The starting files are in /workspace." if has_files else "There are no starting files.",
        f"The agents' image has {_IMAGES[job.image]}." if job.image in _IMAGES else f"The image is {job.image}.",
        f"For agents and checks: {network_sentence(network)}",
        job.setup and f"This has been run for agents and checks: `{job.setup}`",
        job.start and f"This runs first in every container: `{job.start}`",
        job.verify and f"The merged result must pass: `{job.verify}`",
        job.protect and f"No agent may change: {some_of(job.protect, 50)}",
        job.only and f"Agents may change only: {some_of(job.only, 50)}",
        job.budget.max_dollars and f"The whole job may cost ${job.budget.max_dollars:g}.",
        f"Agent types: {types}.",
        prologue,
    ]
    return "\n".join(line for line in lines if line)


def cannot_run(error: Exception) -> str:
    return f"This plan cannot run:\n{error}"


NEEDS_A_CHECK = "The user requires a checked result, so at least one checkpoint needs a `verify` command."


def missing_programs(names: Sequence[str]) -> str:
    return (
        f"The checks of this plan run programs that the container does not have: {some_of(names, 30)}. Use others. "
        "Hand in the same checks again only if the work itself will make these programs available to them."
    )


def repair(job: Job, records: Mapping[str, TenantRecord], complete: Collection[str]) -> str:
    lines = [
        "You planned this goal before, and an agent has given up. /workspace holds the work that is complete.",
        "If the fault lies in the plan, such as a wrong check, path or interface, hand in the contracts that are not "
        "complete, corrected. An agent whose role and dependencies stay the same keeps its files, and if they pass the "
        "new checks it is done at no cost. Do not drop a part of the goal, or weaken a check that is right.",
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

"""The judge of a checkpoint, the judge of rivals and the reviewer of a job: tenants that weigh another's work."""

from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from landlordd.agent.prompts import briefing
from landlordd.agent.prompts import judge as prompts
from landlordd.engine.tenant.assignment import Assignment, OutputTool
from landlordd.spec.contract import AgentType, Checkpoint, Contract
from landlordd.spec.result import Check
from landlordd.spec.text import digest
from landlordd.store.journal.records import TenantRecord
from landlordd.store.journal.state import JobState
from landlordd.store.snapshots import Snapshots

_VERDICT = {
    "type": "object",
    "properties": {"passed": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["passed", "reason"],
}


async def judge_assignment(
    snapshots: Snapshots,
    state: JobState,
    author: TenantRecord,
    task: str,
    checkpoint: Checkpoint,
    data: Any,
    snapshot: str,
) -> Assignment:
    tree = await snapshots.tree_id(snapshot)
    claim = digest(author.attempt, author.rejections, checkpoint.name, data, tree)
    prompt = prompts.claim(checkpoint, data, await start_of_diff(snapshots, author.start or snapshot, snapshot))
    goal = briefing.goal(state.job) if state.job.goal != task else ""
    told = briefing.joined(goal, briefing.task(task), briefing.evidence(state.checks_on(tree)))
    return _assignment(f"{author.key}/judge/{claim}", f"judge of {author.role}", prompts.JUDGE, prompt, told, snapshot)


async def reviewer_assignment(
    snapshots: Snapshots,
    state: JobState,
    key: str,
    summaries: Mapping[str, str | None],
    checks: Sequence[Check],
    snapshot: str,
) -> Assignment:
    job = state.job
    tasks = "\n".join(f"- {each.role}: {each.instructions}" for each in job.contracts if each.instructions != job.goal)
    told = briefing.joined(
        briefing.goal(job), tasks and briefing.task(tasks), briefing.authors(summaries), briefing.evidence(checks)
    )
    prompt = prompts.review(await start_of_diff(snapshots, snapshots.source, snapshot))
    return _assignment(key, "reviewer", prompts.REVIEWER, prompt, told, snapshot)


async def chooser_assignment(
    snapshots: Snapshots, key: str, task: str, rivals: Sequence[TenantRecord], start: str, **fields: Any
) -> Assignment:
    """The judge's output names one of the rivals as `winner`. `fields` override those of its contract."""
    diffs = {each.role: await start_of_diff(snapshots, each.start or start, each.snapshot or start) for each in rivals}
    told = briefing.joined(briefing.task(task), briefing.authors({each.role: each.summary for each in rivals}))
    schema = {
        "type": "object",
        "properties": {"reason": {"type": "string"}, "winner": {"enum": list(diffs)}},
        "required": ["reason", "winner"],
    }
    judge = _assignment(key, "judge", prompts.CHOOSER, prompts.rivals(diffs), told, start)
    contract = judge.contract.model_copy(update={"output_schema": schema, "max_retries": 0, **fields})
    return replace(judge, contract=contract, output_tool=OutputTool(description=prompts.EMIT_VERDICT))


def _assignment(key: str, role: str, system: str, prompt: str, told: str, snapshot: str) -> Assignment:
    return Assignment(
        key,
        Contract(role=role[:200], prompt=prompt, output_schema=_VERDICT, max_retries=1, max_steps=30),
        snapshot,
        listed=False,
        agent_type=AgentType(system_prompt=system, tools=["file_read", "file_search"], delivers_files=False),
        briefing=told,
        output_tool=OutputTool("emit_verdict", prompts.EMIT_VERDICT),
        knows_baseline=False,
    )


async def start_of_diff(snapshots: Snapshots, old: str, new: str) -> bytes:
    """Return a little more than a prompt has room for, so that the prompt can say that it is cut."""
    diff = b""
    async with aclosing(snapshots.patch(old, new)) as parts:
        async for part in parts:
            diff += part[: briefing.MAX_DIFF_BYTES + 1]
            if len(diff) > briefing.MAX_DIFF_BYTES:
                break
    return diff

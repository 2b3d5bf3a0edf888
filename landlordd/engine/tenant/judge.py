"""The judge: a tenant that weighs another's claim."""

from contextlib import aclosing
from typing import Any

from landlordd.agent.prompts import judge as prompts
from landlordd.engine.tenant.assignment import Assignment, OutputTool
from landlordd.spec.contract import AgentType, Checkpoint, Contract
from landlordd.spec.text import digest
from landlordd.store.journal.records import TenantRecord
from landlordd.store.snapshots import Snapshots

_JUDGE = AgentType(system_prompt=prompts.SYSTEM, tools=["file_read", "file_search"], delivers_files=False)
_VERDICT = {
    "type": "object",
    "properties": {"passed": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["passed", "reason"],
}


async def judge_assignment(
    snapshots: Snapshots, author: TenantRecord, checkpoint: Checkpoint, data: Any, snapshot: str
) -> Assignment:
    diff = b""
    async with aclosing(snapshots.patch(author.start or snapshot, snapshot)) as parts:
        async for part in parts:
            diff += part[: prompts.MAX_DIFF_BYTES + 1]
            if len(diff) > prompts.MAX_DIFF_BYTES:
                break
    claim = digest(author.attempt, author.rejections, checkpoint.name, data, await snapshots.tree_id(snapshot))
    contract = Contract(
        role=f"judge of {author.role}"[:200],
        prompt=prompts.task(checkpoint, data, diff),
        output_schema=_VERDICT,
        max_retries=1,
        max_steps=30,
    )
    return Assignment(
        f"{author.key}/judge/{claim}",
        contract,
        snapshot,
        listed=False,
        agent_type=_JUDGE,
        output_tool=OutputTool("emit_verdict", prompts.EMIT_VERDICT),
    )

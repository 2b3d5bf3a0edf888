"""Writes a job's conversations as one trajectory in ATIF, the format that Harbor's viewer and tools read.

The attempts of all tenants follow each other in one list of steps. ATIF could nest them, but Harbor's viewer shows
no nested trajectory. The steps' metrics add up to what the ledger holds.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from landlordd.agent.conversation import text_of
from landlordd.agent.transcript import lines_of
from landlordd.engine.views.masking import with_texts
from landlordd.spec.errors import BadInput, NotFound
from landlordd.spec.events import ImageRef
from landlordd.spec.result import JobResult
from landlordd.spec.text import redact, unknown
from landlordd.spec.version import __version__
from landlordd.store.journal.calls import PaidCall, paid_calls
from landlordd.store.journal.journal import LOGS, ConversationEntry, Journal

Json = dict[str, Any]
Mask = Callable[[str], str]

_ENTRY_BATCH = 200
_OWN_AGENT = "landlord"
_OUTCOME = {"status", "reason_code", "evidence", "cause"}


@dataclass(frozen=True)
class _Attempt:
    role: str
    number: int
    entries: Sequence[ConversationEntry]
    calls: Sequence[PaidCall]


async def trajectory_of(journal: Journal, result: JobResult, role: str | None, *, link_images: bool) -> Json:
    """With `link_images`, an image is the path images/ID.SUBTYPE, and otherwise a line of text.

    Raises NotFound, or BadInput for the name of a log.
    """
    tenant = _tenant_number(journal, role)
    entries: defaultdict[tuple[int, int], list[ConversationEntry]] = defaultdict(list)
    media_types: dict[str, str] = {}
    after = 0
    while batch := journal.entries(after, _ENTRY_BATCH, tenant):
        after = batch[-1].seq
        for entry in (each for each in batch if each.attempt):
            entries[entry.tenant, entry.attempt].append(entry)
            for image in entry.data.get("images", []) if link_images else []:
                if stored := journal.state.image(image["id"]):
                    media_types[image["id"]] = stored.media_type
        await asyncio.sleep(0)
    roles, calls = journal.roles(), paid_calls(journal.database, journal.job)
    attempts = [_Attempt(roles[key[0]], key[1], each, calls.get(key, [])) for key, each in entries.items()]
    job = journal.state.job
    secrets = [*job.env.values(), *job.setup_env.values(), *journal.state.secrets().values()]
    return await asyncio.to_thread(
        _document, result, role, job.goal or result.goal, attempts, media_types, lambda text: redact(text, secrets)
    )


def _tenant_number(journal: Journal, role: str | None) -> int | None:
    numbers = {name: number for number, name in journal.roles().items()}
    if role is None or role in numbers:
        return None if role is None else numbers[role]
    if role in LOGS:
        raise BadInput(f"{role} is a log of commands, and only a tenant has a trajectory")
    raise NotFound(f"{unknown('tenant', role, numbers)} in job {journal.job}")


def _document(
    result: JobResult, role: str | None, goal: str, attempts: list[_Attempt], media_types: dict[str, str], mask: Mask
) -> Json:
    steps: list[Json] = []
    for attempt in attempts:
        steps += _AttemptSteps(attempt, media_types, mask).convert(has_heading=len(attempts) > 1)
    # ATIF allows no empty list of steps.
    steps = steps or [{"timestamp": result.created, "source": "user", "message": mask(goal)}]
    openings = [entry.data for attempt in attempts for entry in attempt.entries if entry.kind == "opening"]
    totals = _metrics([call for attempt in attempts for call in attempt.calls])
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": result.id,
        "trajectory_id": result.id if role is None else f"{result.id}/{mask(role)}",
        "agent": _agent(openings, mask),
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "final_metrics": {
            **{name if name == "extra" else f"total_{name}": value for name, value in totals.items()},
            "total_steps": len(steps),
        },
        "extra": {
            **result.model_dump(mode="json", include=_OUTCOME),
            "reason": result.reason and mask(result.reason),
            "summary": result.summary and mask(result.summary),
        },
    }


def _agent(openings: Sequence[Json], mask: Mask) -> Json:
    """An outside program is named if it did all the work. The journal does not hold its version."""
    names = {opening.get("agent") or _OWN_AGENT for opening in openings}
    name = names.pop() if len(names) == 1 else _OWN_AGENT
    agent: Json = {"name": name, "version": __version__ if name == _OWN_AGENT else "unknown"}
    if openings:
        agent["model_name"] = openings[0]["model"]
    if tools := {tool["name"]: tool for opening in openings for tool in opening["tools"]}:
        agent["tool_definitions"] = [_tool_definition(tool, mask) for tool in tools.values()]
    return agent


def _tool_definition(tool: Json, mask: Mask) -> Json:
    function = {
        "name": mask(tool["name"]),
        "description": mask(tool.get("description", "")),
        "parameters": with_texts(tool.get("input_schema", {}), mask),
    }
    return {"type": "function", "function": function}


def _metrics(calls: Sequence[PaidCall]) -> Json:
    return {
        "prompt_tokens": sum(call.prompt_tokens for call in calls),
        "completion_tokens": sum(call.output_tokens for call in calls),
        "cached_tokens": sum(call.cache_read_tokens for call in calls),
        "cost_usd": round(sum(call.dollars for call in calls), 9),
        "extra": {"cache_creation_input_tokens": sum(call.cache_write_tokens for call in calls)},
    }


class _AttemptSteps:
    """This turns the entries of one attempt into steps, in which a reply holds the results of its tool calls."""

    def __init__(self, attempt: _Attempt, media_types: dict[str, str], mask: Mask) -> None:
        self._attempt = attempt
        self._media_types = media_types
        self._mask = mask
        self._steps: list[Json] = []
        self._has_opened = False
        self._steps_by_call: dict[str, Json] = {}
        # An entry does not name its row of the ledger, but both hold the call's total of tokens.
        self._unclaimed: defaultdict[int, deque[PaidCall]] = defaultdict(deque)
        for call in attempt.calls:
            self._unclaimed[call.prompt_tokens + call.output_tokens].append(call)

    def convert(self, *, has_heading: bool) -> list[Json]:
        entries = self._attempt.entries
        if has_heading:
            heading = f"{self._mask(self._attempt.role)}, attempt {self._attempt.number}"
            self._add_boundary(entries[0], heading, "new_conversation")
        for entry in entries:
            match entry.kind:
                case "opening":
                    self._add_opening(entry)
                case "reply":
                    self._add_reply(entry)
                case "served":
                    self._add_served(entry)
                case "result":
                    self._add_result(entry)
                case "note":
                    self._add(entry, "user", self._text(entry))
                case "setback":
                    self._add(entry, "system", self._text(entry))
        self._add_other_calls(entries[-1])
        return self._steps

    def _add(self, entry: ConversationEntry, source: str, message: str) -> Json:
        extra = {"role": self._mask(self._attempt.role), "attempt": self._attempt.number}
        self._steps.append({"timestamp": entry.time, "source": source, "message": message, "extra": extra})
        return self._steps[-1]

    def _text(self, entry: ConversationEntry) -> str:
        return self._mask(lines_of(entry, self._attempt.role)[0].text)

    def _add_boundary(self, entry: ConversationEntry, message: str, kind: str) -> None:
        """Readers of ATIF learn from this mark that the model saw none of the steps before it."""
        self._add(entry, "system", message)["extra"]["context_management"] = {"type": kind, "boundary": "replace"}

    def _add_opening(self, entry: ConversationEntry) -> None:
        if self._has_opened:
            self._add_boundary(entry, "The conversation starts again from what follows.", "compaction")
        self._has_opened = True
        if entry.data["system"]:
            self._add(entry, "system", self._mask(entry.data["system"]))
        self._add(entry, "user", self._text(entry))

    def _add_reply(self, entry: ConversationEntry) -> None:
        content, mask = entry.data["content"], self._mask
        step = self._add(entry, "agent", mask(text_of(content)))
        if thoughts := [block["thinking"] for block in content if block["type"] == "thinking" and block["thinking"]]:
            step["reasoning_content"] = mask("\n\n".join(thoughts))
        for block in (each for each in content if each["type"] == "tool_use"):
            self._add_call(step, block["id"], block["name"], block["input"])
        if matches := self._unclaimed.get(entry.data["tokens"]):
            _book(step, [matches.popleft()])

    def _add_served(self, entry: ConversationEntry) -> None:
        """An outside agent's call of one of Landlord's tools is stored apart from the reply that made it."""
        latest = next((step for step in reversed(self._steps) if step["source"] != "system"), None)
        if latest is None or latest["source"] != "agent":
            latest = self._add(entry, "agent", "")
            latest["llm_call_count"] = 0
        self._add_call(latest, entry.data["id"], entry.data["tool"], entry.data["input"])

    def _add_call(self, step: Json, call_id: str, tool: str, given: object) -> None:
        arguments = with_texts(given if isinstance(given, dict) else {"input": given}, self._mask)
        call = {"tool_call_id": call_id, "function_name": self._mask(tool), "arguments": arguments}
        step.setdefault("tool_calls", []).append(call)
        self._steps_by_call[call_id] = step

    def _add_result(self, entry: ConversationEntry) -> None:
        data = entry.data
        text, images = self._mask(data["text"]), [self._image(ImageRef(**image)) for image in data.get("images", [])]
        result: Json = {"content": [{"type": "text", "text": text}, *images] if images else text}
        if data["is_error"]:
            result["extra"] = {"is_error": True}
        if step := self._steps_by_call.get(data["id"]):
            result["source_call_id"] = data["id"]
        else:  # This is what an outside agent printed, or its result for a call that no reply made.
            step = self._add(entry, "system", f"Output of {self._mask(data['tool'])}")
        step.setdefault("observation", {"results": []})["results"].append(result)

    def _image(self, image: ImageRef) -> Json:
        if media_type := self._media_types.get(image.id):
            path = f"images/{image.id}.{media_type.removeprefix('image/')}"
            return {"type": "image", "source": {"media_type": media_type, "path": path}}
        return {"type": "text", "text": f"[An image of {image.width} by {image.height} pixels is left out.]"}

    def _add_other_calls(self, last: ConversationEntry) -> None:
        """Add a step for the calls that were paid for and left no reply, such as those that kept a cache warm."""
        by_model: defaultdict[str, list[PaidCall]] = defaultdict(list)
        for call in (call for calls in self._unclaimed.values() for call in calls):
            by_model[call.model].append(call)
        for calls in by_model.values():
            step = self._add(last, "agent", "")
            step["extra"]["no_reply"] = True
            _book(step, calls)


def _book(step: Json, calls: Sequence[PaidCall]) -> None:
    step.update(model_name=calls[0].model, llm_call_count=len(calls), metrics=_metrics(calls))

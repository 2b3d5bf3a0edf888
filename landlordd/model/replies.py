"""Turns what a model wrote into a reply that can be stored and sent back, in the same way for every wire format."""

import json
import math
from collections.abc import Sequence
from typing import Any

from landlordd.model.messages import MALFORMED_CALL, Block, MalformedCall, Reply, Usage, estimate_tokens
from landlordd.spec.text import scrub

MAX_INPUT_DEPTH = 100
ENDS_WITH_WHOLE_CALLS = ("tool_use", "end_turn")
"""Some gateways end a turn of tool calls with `end_turn`. Under other stop reasons a cut call can still look whole."""


def read_tool_call(call_id: str, tool: str, written: str) -> Block | MalformedCall:
    """Return the `tool_use` block for a call whose input is the JSON text `written`. A blank input is an empty one."""
    try:
        given = storable(json.loads(written.strip() or "{}"))
    except ValueError as error:
        problem = f"it is not valid JSON ({error})"
    except RecursionError:
        problem = f"it is nested more than {MAX_INPUT_DEPTH} levels deep"
    else:
        if isinstance(given, dict):
            return {"type": "tool_use", "id": scrub(call_id), "name": scrub(tool), "input": given}
        problem = "it is not a JSON object"
    return MalformedCall(scrub(tool), scrub(written), problem)


def reply_of(
    content: list[Block],
    stop_reason: str,
    usage: Usage,
    malformed: Sequence[MalformedCall] = (),
    refusal: str | None = None,
) -> Reply:
    """A call that `max_tokens` cut short is not the model's mistake, so such a reply keeps its stop reason."""
    if malformed and stop_reason in ENDS_WITH_WHOLE_CALLS:
        return Reply(content, MALFORMED_CALL, usage, malformed=tuple(malformed))
    return Reply(content, stop_reason, usage, refusal)


def estimate_output(reply: Reply, max_tokens: int) -> int:
    """Return the likely output tokens of a reply that the API did not count. Hidden thinking cannot be told."""
    if reply.stop_reason == "max_tokens":
        return max_tokens
    texts = [call.written for call in reply.malformed]
    for block in reply.content:
        is_call = block["type"] == "tool_use"
        written = json.dumps([block["name"], block["input"]], ensure_ascii=False) if is_call else ""
        texts.append(written or str(block.get("text") or block.get("thinking") or ""))
    return min(max_tokens, estimate_tokens(len("".join(texts).encode(errors="replace"))))


def storable(value: Any, depth: int = MAX_INPUT_DEPTH) -> Any:
    """Strict JSON has no NaN or infinity, so they become text, which a schema for a number turns down.

    Raises RecursionError for a value that is nested too deeply.
    """
    if isinstance(value, dict | list) and depth == 0:
        raise RecursionError
    if isinstance(value, dict):
        return {scrub(key): storable(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [storable(item, depth - 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return scrub(value)

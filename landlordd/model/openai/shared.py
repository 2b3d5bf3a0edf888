"""What Chat Completions and Responses have in common."""

import json
import re
import secrets
from collections.abc import Collection, Iterable
from typing import Any

from landlordd.model.messages import Block, MalformedCall, Reply, Usage, Wording, blocks_of
from landlordd.model.replies import read_tool_call, reply_of, storable
from landlordd.model.tool_schemas import Schema, rewrite
from landlordd.model.transport import token_count
from landlordd.spec.text import one_line, scrub

_REFUSAL_WORDS = re.compile(
    r"unsupported|not support|unrecogni[sz]ed|unknown|not permitted|not allowed|must be verified|invalid value",
    re.IGNORECASE,
)
_OPTIONS = {
    "summary": r"reasoning[. ]summar",
    "encrypted_content": r"encrypted content is not|\binclude\b.{0,40}encrypted_content",
    "effort": r"reasoning[._]effort|support thinking",
    "past_reasoning": r"reasoning_(content|details)|['\".]reasoning['\"]",
    "name_of_limit": r"['\"`: ]max_(completion_)?tokens\b",
    "stream_options": r"stream_options",
    "prompt_cache_key": r"prompt_cache_key",
}
_NOT_AT_THE_ROOT = ("oneOf", "anyOf", "allOf", "enum", "not")


def refused_option(error: str, known: Collection[str]) -> str | None:
    """Return the optional part of a request that this error complains of, unless it is among the `known`."""
    if not _REFUSAL_WORDS.search(error):
        return None
    found = (name for name, words in _OPTIONS.items() if re.search(words, error, re.IGNORECASE))
    return next((name for name in found if name not in known), None)


def function_of(tool: dict[str, Any]) -> dict[str, Any]:
    """OpenAI refuses some valid schemas. What is left out here is still enforced when the call comes."""
    schema = rewrite(tool["input_schema"], _with_items)
    parameters: Schema = {"properties": {}} | {
        key: value for key, value in schema.items() if key not in _NOT_AT_THE_ROOT
    }
    return {"name": tool["name"], "description": tool.get("description", ""), "parameters": parameters}


def _with_items(schema: Schema) -> Schema:
    kinds = schema.get("type")
    is_array = kinds == "array" or (isinstance(kinds, list) and "array" in kinds)
    return schema | {"items": {}} if is_array and not isinstance(schema.get("items"), dict) else schema


def arguments_of(call: Block) -> str:
    return json.dumps(call["input"], ensure_ascii=False)


def text_in(blocks: Iterable[Block]) -> str:
    return "\n\n".join(block["text"] for block in blocks if block["type"] == "text")


def split_result(result: Block, wording: Wording) -> tuple[str, list[Block]]:
    """Return the text of a tool result, and its images. Neither format has a field for a call that failed."""
    blocks = blocks_of(result.get("content", ""))
    text = wording.FAILED_CALL_START * bool(result.get("is_error")) + text_in(blocks)
    return text, [block for block in blocks if block["type"] == "image"]


def url_of(image: Block) -> str:
    return f"data:{image['source']['media_type']};base64,{image['source']['data']}"


def read_usage(usage: dict[str, Any], prompt_name: str, output_name: str) -> Usage:
    """The count of the prompt includes what was cached. Raises ValueError."""
    prompt, details = token_count(usage, prompt_name), usage.get(f"{prompt_name}_details") or {}
    read = min(prompt, token_count(details, "cached_tokens"))
    written = min(prompt - read, token_count(details, "cache_write_tokens"))
    # Some servers count reasoning in the total alone.
    output = max(token_count(usage, output_name), token_count(usage, "total_tokens") - prompt if prompt else 0)
    return Usage(prompt - read - written, output, read, written)


class Content:
    """Content collects the blocks of one reply. `kept` is always what the server wants back with a block."""

    def __init__(self, wire_format: str) -> None:
        self.malformed: list[MalformedCall] = []
        self._format = wire_format
        self._blocks: list[Block] = []
        self._call_ids: set[str] = set()

    def add_thinking(self, text: str, kept: dict[str, Any]) -> None:
        self._add({"type": "thinking", "thinking": scrub(text)}, kept)

    def add_text(self, text: str, kept: dict[str, Any]) -> None:
        if text.strip():
            self._add({"type": "text", "text": scrub(text)}, kept)

    def add_call(self, call_id: str | None, tool: str, written: str, kept: dict[str, Any]) -> None:
        """Some servers give a call no id, or give all the calls of a reply the same one."""
        if not call_id or str(call_id) in self._call_ids:
            call_id = f"call_{secrets.token_hex(12)}"
        self._call_ids.add(str(call_id))
        call = read_tool_call(str(call_id), str(tool), written)
        if isinstance(call, MalformedCall):
            self.malformed.append(call)
        else:
            self._add(call, kept)

    def reply(self, stop_reason: str, usage: Usage, refusal: str = "") -> Reply:
        if refusal or stop_reason == "refusal":
            return Reply([], "refusal", usage, scrub(one_line(refusal, 500)) or "content filter")
        if stop_reason == "end_turn" and self._call_ids:
            stop_reason = "tool_use"
        return reply_of(self._blocks, stop_reason, usage, self.malformed)

    def _add(self, block: Block, kept: dict[str, Any]) -> None:
        kept = {name: value for name, value in kept.items() if value is not None}
        self._blocks.append(block | {self._format: storable(kept)} if kept else block)

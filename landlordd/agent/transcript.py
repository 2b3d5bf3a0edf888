"""The journal's entries, of conversations and of logs, as lines for people to read."""

from collections.abc import Iterator
from typing import Any

from landlordd.spec.events import TranscriptLine
from landlordd.store.journal.journal import ConversationEntry


def lines_of(entry: ConversationEntry, role: str) -> list[TranscriptLine]:
    return [
        TranscriptLine(seq=entry.seq, time=entry.time, role=role, attempt=entry.attempt, **fields)
        for fields in _fields(entry.kind, entry.data)
    ]


def _fields(kind: str, data: dict[str, Any]) -> Iterator[dict[str, Any]]:
    match kind:
        case "opening":
            yield {"kind": "prompt", "text": "\n\n".join(filter(None, [data["text"], data["carried"]]))}
        case "reply":
            yield from _reply_fields(data["content"])
        case "served":  # An outside agent has called one of Landlord's tools.
            yield {"kind": "call", "tool": data["tool"], "input": data["input"]}
        case "result":
            yield {
                "kind": "result",
                "tool": data["tool"],
                "text": data["text"],
                "is_error": data["is_error"],
                "images": data.get("images", []),
            }
        case "note":
            yield {"kind": "note", "text": data["text"]}
        case "command" | "output":
            yield _log_fields(kind, data)
        case "setback":
            text = f"No reply was kept ({data['kind']}). {data['text']}".strip()
            yield {"kind": "note", "text": text, "is_error": True}


def _reply_fields(content: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for block in content:
        if block["type"] == "tool_use":
            yield {"kind": "call", "tool": block["name"], "input": block["input"]}
        elif block["type"] in ("text", "thinking") and block[block["type"]]:
            yield {"kind": block["type"], "text": block[block["type"]]}


def _log_fields(kind: str, data: dict[str, Any]) -> dict[str, Any]:
    if kind == "command":
        return {"kind": "call", "tool": "run", "input": data}
    about = {"run": data["run"], "ended": data.get("ended", False)}
    return {
        "kind": "result",
        "tool": "run",
        "input": about,
        "text": data["text"],
        "is_error": data.get("is_error", False),
    }

"""A scripted Messages API, for tests and demonstrations. docs/testing.md is its manual."""

from landlordd.testing.answers import (
    Answer,
    Hold,
    bad_json,
    bash,
    call,
    claim,
    cut_stream,
    ended_stream,
    finish,
    give_up,
    http_error,
    output,
    plan,
    refuse,
    say,
    silent_stream,
    stream_error,
    think,
    verdict,
    write,
)
from landlordd.testing.received import Received, ToolResult
from landlordd.testing.scripts import offered
from landlordd.testing.server import ScriptedModel

__all__ = [
    "Answer",
    "Hold",
    "Received",
    "ScriptedModel",
    "ToolResult",
    "bad_json",
    "bash",
    "call",
    "claim",
    "cut_stream",
    "ended_stream",
    "finish",
    "give_up",
    "http_error",
    "offered",
    "output",
    "plan",
    "refuse",
    "say",
    "silent_stream",
    "stream_error",
    "think",
    "verdict",
    "write",
]

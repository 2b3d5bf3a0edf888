"""Lays out what tenants were told, said and did, and the output of setup and checks, to be read from top to bottom.

Only our own labels begin at the margin, so that no text can pass for another entry.
"""

import json
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from landlordd.cli.progress import clock, describe_call
from landlordd.spec.events import TranscriptLine
from landlordd.spec.format import count
from landlordd.spec.text import defuse, one_line

Styled = tuple[str, str]
"""This is a text and a style that `say` takes."""

_LABELS = {"prompt": "is asked", "thinking": "thinks", "text": "says", "note": "is told"}
_SUBJECTS = ("command", "cmd", "pattern", "path", "file_path", "url")
_KEPT_AT_EACH_END = 8
_MAX_LINE_WIDTH = 500


@dataclass(frozen=True)
class TranscriptLayout:
    """A layout says how the blocks of a transcript are folded and wrapped."""

    fold: bool = False
    """Drop the middle of long prompts, inputs and outputs."""
    width: int | None = None
    """Wrap here, behind the margin."""

    def block(self, text: str, margin: str, *, is_speech: bool = False) -> str:
        lines = defuse(text).rstrip().split("\n")
        if self.fold and not is_speech:
            lines = _folded(lines)
        if self.width:
            available = max(self.width - len(margin), 20)
            lines = [
                piece for line in lines for piece in textwrap.wrap(line, available, break_on_hyphens=False) or [""]
            ]
        return "\n".join((margin + line).rstrip() for line in lines)


def lay_out(lines: Iterable[TranscriptLine], layout: TranscriptLayout) -> Iterator[Styled]:
    speaker = None
    purposes: dict[object, str] = {}
    previous_kinds: dict[str, str] = {}
    in_batch: dict[str, bool] = {}
    for line in lines:
        about = line.input if line.attempt == 0 and isinstance(line.input, dict) else {}
        run = about.get("run")
        if "command" in about:
            purposes[run] = f"{one_line(str(about['command']), 80)} ({one_line(str(about['purpose']))})"
        if speaker != (line.role, line.attempt, run):
            gap = "\n" if speaker else ""
            speaker = (line.role, line.attempt, run)
            which = f": {purposes.get(run, 'a command')}" if run else f", attempt {line.attempt}"
            yield f"{gap}=== {one_line(line.role)}{which} ===", "bold"
        if "command" in about:
            yield f"{clock(line.time)} $ {one_line(str(about['command']), 2000)}", "cyan"
        elif run:
            yield layout.block(line.text, "    | "), "red" if line.is_error else "dim"
        else:
            if line.kind == "call":
                in_batch[line.role] = previous_kinds.get(line.role) == "call"
            elif line.kind == "result" and (in_batch.get(line.role) or previous_kinds.get(line.role, "call") != "call"):
                # The results of one reply follow all its calls, and a program's own output follows no call.
                yield f"{clock(line.time)} result of {one_line(line.tool or 'a call')}:", "dim"
            previous_kinds[line.role] = line.kind
            yield from _entry(line, layout)


def _entry(line: TranscriptLine, layout: TranscriptLayout) -> Iterator[Styled]:
    if line.kind == "result":
        style = "red" if line.is_error else "dim"
        yield layout.block(line.text, "    ! " if line.is_error else "    | "), style
    elif line.kind == "call":
        title, rest = _call(line.tool or "", line.input)
        yield f"{clock(line.time)} {title}", "cyan"
        if rest:
            yield layout.block(rest, "    "), ""
    else:
        yield f"{clock(line.time)} {'error' if line.is_error else _LABELS[line.kind]}:", "bold"
        is_speech = line.kind in ("text", "note")
        yield layout.block(line.text, "    ", is_speech=is_speech), "" if is_speech else "dim"


def _call(tool: str, given: object) -> tuple[str, str]:
    """Return a title, with the call's subject if that is short, and the rest of the call's input."""
    if not isinstance(given, dict):
        return one_line(tool), _value(given)
    name = next((name for name in _SUBJECTS if isinstance(given.get(name), str)), None)
    subject = given[name] if name and given[name] == one_line(given[name]) else ""
    title = describe_call(tool, subject)
    rest = {key: value for key, value in given.items() if not (key == name and subject and title.endswith(subject))}
    return title, "\n".join(f"{key}: {_value(value)}" for key, value in rest.items())


def _value(value: object) -> str:
    if not isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    return "|\n" + textwrap.indent(value.rstrip(), "  ") if "\n" in value else value


def _folded(lines: list[str]) -> list[str]:
    hidden = len(lines) - 2 * _KEPT_AT_EACH_END
    if hidden > 2:
        gap = f"… {count(hidden, 'line')} (see them with --full)"
        lines = [*lines[:_KEPT_AT_EACH_END], gap, *lines[-_KEPT_AT_EACH_END:]]
    return [line if len(line) <= _MAX_LINE_WIDTH else f"{line[:_MAX_LINE_WIDTH]}…" for line in lines]

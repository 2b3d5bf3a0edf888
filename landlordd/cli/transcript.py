"""What tenants were told, said and did, laid out to be read from top to bottom.

Only our own labels begin at the margin, so that no text can pass for another entry.
"""

import json
from collections.abc import Iterable, Iterator

from landlordd.cli.progress import clock, describe_call
from landlordd.cli.wording import count
from landlordd.spec.events import TranscriptLine
from landlordd.spec.text import one_line

Styled = tuple[str, str]
"""Text, and a style that `say` takes."""

_LABELS = {"prompt": "is asked", "thinking": "thinks", "text": "says", "note": "is told"}
_SUBJECTS = ("command", "pattern", "path", "url")
_KEPT_AT_EACH_END = 8
_WIDEST = 500


def lay_out(lines: Iterable[TranscriptLine], *, fold: bool) -> Iterator[Styled]:
    """`fold` drops the middle of long prompts, inputs and outputs."""
    speaker = None
    for line in lines:
        if speaker != (line.role, line.attempt):
            gap = "\n" if speaker else ""
            speaker = (line.role, line.attempt)
            yield f"{gap}=== {one_line(line.role)}, attempt {line.attempt} ===", "bold"
        yield from _entry(line, fold)


def _entry(line: TranscriptLine, fold: bool) -> Iterator[Styled]:
    if line.kind == "result":
        style = "red" if line.is_error else "dim"
        yield _block(line.text, "    ! " if line.is_error else "    | ", fold), style
    elif line.kind == "call":
        title, rest = _call(line.tool or "", line.input)
        yield f"{clock(line.time)} {title}", "cyan"
        if rest:
            yield _block(rest, "    ", fold), ""
    else:
        yield f"{clock(line.time)} {'error' if line.is_error else _LABELS[line.kind]}:", "bold"
        is_speech = line.kind in ("text", "note")
        yield _block(line.text, "    ", fold and not is_speech), "" if is_speech else "dim"


def _call(tool: str, given: object) -> tuple[str, str]:
    """A title with what the call is about, where that is short, and the rest of its input."""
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
    return "|\n" + _block(value, "  ", fold=False) if "\n" in value else value


def _block(text: str, margin: str, fold: bool) -> str:
    lines = text.rstrip().split("\n")
    if fold:
        hidden = len(lines) - 2 * _KEPT_AT_EACH_END
        if hidden > 2:
            lines[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END] = [f"… {count(hidden, 'line')} (see them with --full)"]
        lines = [line if len(line) <= _WIDEST else f"{line[:_WIDEST]}…" for line in lines]
    return "\n".join((margin + line).rstrip() for line in lines)

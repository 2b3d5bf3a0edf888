"""Hides the values of a job's variables throughout a result, a transcript or a report."""

from collections.abc import Callable, Collection
from enum import Enum
from functools import partial
from typing import Any

from pydantic import BaseModel

from landlordd.spec.events import TranscriptLine
from landlordd.spec.result import JobResult
from landlordd.spec.text import redact

# Landlord writes these itself. A variable set to "complete" or "2026" must not take them away.
_OWN_FIELDS = {"id", "job", "type", "kind", "stage", "status", "outcome", "evidence", "cause", "before", "spent_cap"}
_OWN_FIELDS |= {"time", "start", "end", "created", "ended", "now", "points", "landed_by"}
_OWN_FIELDS |= {"needs", "batch"}


def masked(result: JobResult, secrets: Collection[str]) -> JobResult:
    return with_texts(result, lambda text: redact(text, secrets)) if secrets else result


def masked_line(line: TranscriptLine, secrets: Collection[str]) -> TranscriptLine:
    if not secrets:
        return line
    said = {name: getattr(line, name) for name in ("text", "tool", "input")}
    hide = partial(redact, secrets=secrets)
    return line.model_copy(update={name: with_texts(value, hide) for name, value in said.items()})


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Copy a model or JSON data, with each text in it changed."""
    match value:
        case Enum():
            return value
        case str():
            return change(value)
        case list():
            return [with_texts(item, change) for item in value]
        case dict():
            return {change(key): with_texts(item, change) for key, item in value.items()}
        case BaseModel():
            changed = {name: with_texts(item, change) for name, item in value if name not in _OWN_FIELDS}
            return value.model_copy(update=changed)
    return value

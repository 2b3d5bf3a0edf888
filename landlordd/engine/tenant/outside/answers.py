"""Reads a summary, and the data for a claim, from the last words of a program that has exited. No I/O."""

import re
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from landlordd.engine.schemas import is_wrapped
from landlordd.spec.contract import Schema

SUMMARY_CHARS = 4000
_JSON_START = re.compile(r"^[ \t]*[\[{]|^(?=.*\Z)", re.MULTILINE)
"""JSON may begin at a line that opens a list or an object, or at the last line."""


def end_of(output: str) -> str:
    """Return the last lines of the output, or the end of its last line if that alone is too long."""
    text = output.strip()
    if len(text) <= SUMMARY_CHARS:
        return text
    return text[-SUMMARY_CHARS:].split("\n", 1)[-1].strip()


def claim_input(schema: Schema, words: str, earlier: Any) -> dict[str, Any]:
    """Use the JSON that the words end with, or else the data of the `earlier` claim that was rejected."""
    wants_text = isinstance(schema, dict) and schema.get("type") == "string"
    found = None if wants_text else _json_at_end(words)
    if is_wrapped(schema):
        return {"result": next(each for each in (found, earlier, end_of(words)) if each is not None)}
    return next((each for each in (found, earlier) if isinstance(each, dict)), {})


def _json_at_end(words: str) -> Any:
    text = words.strip().removesuffix("```").rstrip()
    for start in _JSON_START.finditer(text):
        with suppress(ValueError):
            return from_json(text[start.start() :], allow_inf_nan=False)
    return None

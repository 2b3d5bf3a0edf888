"""Turns the body of a request into the fields of a todo."""

import json
from typing import Any

MAX_TITLE = 200


class Invalid(Exception):
    """The message tells the client what to change."""


def parse(body: bytes, *, partial: bool = False) -> dict[str, Any]:
    """A partial body holds only what changes. A whole one needs a title, and is not done by default."""
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        raise Invalid("the body is not JSON") from None
    if not isinstance(fields, dict):
        raise Invalid("the body must be a JSON object")
    # A client may send back a todo as it got it.
    fields.pop("id", None)
    if unknown := fields.keys() - {"title", "done"}:
        raise Invalid(f"unknown fields: {', '.join(sorted(unknown))}")
    if not isinstance(fields.get("done", False), bool):
        raise Invalid("done must be true or false")
    if "title" in fields or not partial:
        fields["title"] = _title(fields.get("title"))
    return fields if partial else {"done": False} | fields


def _title(given: object) -> str:
    if not isinstance(given, str) or not 1 <= len(given.strip()) <= MAX_TITLE:
        raise Invalid(f"title must be text of 1 to {MAX_TITLE} characters")
    return given.strip().encode(errors="replace").decode()

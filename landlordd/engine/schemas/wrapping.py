"""Makes any schema fit to be the input of a tool."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from landlordd.engine.schemas.refs import moved_to

if TYPE_CHECKING:
    from landlordd.spec.contract import Schema


def is_wrapped(schema: Schema) -> bool:
    """The Messages API takes only a plain object as a tool's input; anything else goes under `result`."""
    if isinstance(schema, bool):
        return True
    return schema.get("type") != "object" or not schema.keys().isdisjoint({"anyOf", "oneOf", "allOf"})


def tool_schema(schema: Schema) -> dict[str, Any]:
    """Return the input schema of a tool that takes data for `schema`, which has passed `Schemas.check`."""
    if isinstance(schema, bool):
        schema = {} if schema else {"not": {}}
    if not is_wrapped(schema):
        return schema
    inner = moved_to("/properties/result", schema)
    dialect = {"$schema": inner.pop("$schema")} if "$schema" in inner else {}
    return dialect | {"type": "object", "properties": {"result": inner}, "required": ["result"]}

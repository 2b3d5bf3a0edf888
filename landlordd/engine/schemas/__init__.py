"""Holds a model's data to a JSON Schema.

A schema is a small program from someone we do not trust: one `pattern` can run for years. So schemas are only
ever applied in worker processes (worker.py), which end at a limit of time or memory. Each of them
imports this package, which therefore does without pydantic.
"""

from landlordd.engine.schemas.pool import Mismatch, Schemas
from landlordd.engine.schemas.wrapping import is_wrapped, tool_schema

__all__ = ["Mismatch", "Schemas", "is_wrapped", "tool_schema"]

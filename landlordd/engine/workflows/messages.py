"""What a workflow says to the engine, and what it is answered. shim/wf.py is the other end."""

import json
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_core import from_json

from landlordd.shim.wf import MAX_SUMMARY_CHARS
from landlordd.spec.base import problems_of, spell
from landlordd.spec.text import one_line

Hook = Literal["agent", "tenant", "merge", "workflow", "files", "diff", "evidence", "choose"]
LogKind = Literal["log", "warning", "phase_started"]


class _Message(BaseModel):
    """This is the base of what a workflow can send."""

    model_config = ConfigDict(strict=True, extra="forbid")


class Ask(_Message):
    """The workflow makes a call."""

    op: Literal["call"]
    id: int = Field(ge=0, lt=2**31)
    hook: Hook
    given: dict[str, Any]


class Drop(_Message):
    """The workflow has cancelled a call."""

    op: Literal["drop"]
    id: int
    timed_out: bool = False
    """A timer did it and not a reply, so that replaying the replies would not do it again."""


class Next(_Message):
    """The workflow is ready for the next result."""

    op: Literal["next"]


class Say(_Message):
    """The workflow logs a line, warns, or begins a phase."""

    op: Literal["say"]
    kind: LogKind
    text: str


class End(_Message):
    """The workflow has returned or raised."""

    op: Literal["end"]
    value: Any = None
    summary: str | None = Field(default=None, max_length=MAX_SUMMARY_CHARS)
    error: str | None = None
    escalated: bool = False


Message = Ask | Drop | Next | Say | End
_MESSAGES: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="op")])
MAX_DEPTH = 64


def read(line: bytes) -> Message:
    """Raises ValueError."""
    data = from_json(line)
    _check_depth(data)
    json.dumps(data, allow_nan=False)
    try:
        return _MESSAGES.validate_python(data)
    except ValidationError as error:
        place, cause = problems_of(error)[0]
        raise ValueError(one_line(f"{spell(place)} {cause}")) from None


def _check_depth(data: object) -> None:
    level = [data]
    for _ in range(MAX_DEPTH + 1):
        holders = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        if not (level := [item for holder in holders for item in holder]):
            return
    raise ValueError(f"its data is nested more than {MAX_DEPTH} deep")


@dataclass
class WorkflowCall:
    """A call is one use of a method of `wf`."""

    key: str
    """The key is the same in every run.

    It is made of its workflow's key, its content, and how often that content came before.
    """
    hook: Hook
    given: dict[str, Any]
    start: str
    """The workflow's files when it was made."""
    reused: bool = False
    """This says whether the job named by `--resume-from` has done its work."""

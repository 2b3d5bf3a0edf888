"""A job's fields as keyword arguments."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from pydantic_core import to_jsonable_python

from landlordd.spec.base import Invalid, parse
from landlordd.spec.contract import AgentType, Contract, Effort
from landlordd.spec.credentials import Credential
from landlordd.spec.environment import Service
from landlordd.spec.job import Budget, Job, Limits, Workflow, overlay

Plain = Mapping[str, Any]
"""This is plain data, as a job file would hold it in that place."""


class JobFields(TypedDict, total=False):
    """These keyword arguments are every field of `Job` but its goal and its contracts."""

    verify: str | None
    protect: Sequence[str]
    protect_existing: Sequence[str]
    only: Sequence[str]
    tests: Sequence[str]
    require: Literal["checked", "proven"] | None
    review: bool | None
    instructions: str | None
    project_instructions: bool | None
    history: int | None
    toolchains: Mapping[str, str] | Sequence[str]
    packages: Sequence[str]
    services: Sequence[str] | Mapping[str, Service | Plain | None]
    setup: str | None
    setup_inputs: Sequence[str]
    setup_network: str | Sequence[str]
    setup_env: Mapping[str, str]
    start: str | None
    image: str | None
    network: str | Sequence[str] | None
    env: Mapping[str, str]
    credentials: Mapping[str, Credential | Plain]
    limits: Limits | Plain | None
    budget: Budget | Plain | None
    models: Mapping[str, str]
    effort: Effort | Sequence[Effort] | None
    agent: str | None
    agent_types: Mapping[str, AgentType | Plain]


Contracts = Sequence[Contract | Plain]
Work = str | Job | Plain | Contracts
"""Work is a goal, a whole job, or contracts."""


def job_of(work: Work | None, fields: Plain) -> Job:
    """`fields` override those of `work`, and one that is None counts as left out. Raises Invalid."""
    if not isinstance(work, Job | Mapping):
        work = {} if work is None else {"goal" if isinstance(work, str) else "contracts": work}
    under = parse(Job, work if isinstance(work, Job) else dict(work))
    over = parse(Job, {name: value for name, value in fields.items() if value is not None})
    return parse(Job, overlay(under.given(), over.given()))


def workflow_of(name: str | None, script: str | None, args: object) -> Workflow:
    """In `args`, paths, tuples, models and the like become JSON. Raises Invalid."""
    try:
        data = to_jsonable_python(args)
    except ValueError as error:
        raise Invalid([(("args",), f"should be JSON data ({error})")]) from None
    return parse(Workflow, {"name": name, "script": script, "args": data})

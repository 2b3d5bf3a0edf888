"""Registers the workflows that the program has named. Every call in the process knows them."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, overload

from landlordd.engine.workflows.catalog import WorkflowFunction
from landlordd.shim.wf import Wf
from landlordd.spec.errors import BadInput
from landlordd.spec.fields import workflow_of
from landlordd.spec.text import one_line

Function = Callable[[Wf], Awaitable[Any]]


@dataclass(frozen=True)
class DefinedWorkflow(WorkflowFunction):
    """This is a workflow that `define_workflow` has named.

    Calling it calls its function, so one workflow can await another directly.
    """

    def __call__(self, wf: Wf) -> Awaitable[Any]:
        return self.run(wf)


_defined: dict[str, WorkflowFunction] = {}


def defined_workflows() -> Mapping[str, WorkflowFunction]:
    return _defined.copy()


@overload
def define_workflow(
    run: Function, /, *, name: str | None = None, description: str | None = None
) -> DefinedWorkflow: ...


@overload
def define_workflow(name: str, run: Function, *, description: str | None = None) -> DefinedWorkflow: ...


@overload
def define_workflow(
    name: str | None = None, *, description: str | None = None
) -> Callable[[Function], DefinedWorkflow]: ...


def define_workflow(
    first: Function | str | None = None,
    /,
    run: Function | None = None,
    *,
    name: str | None = None,
    description: str | None = None,
) -> object:
    """Name an `async def run(wf)`: as `@define_workflow`, `@define_workflow("name")` or `define_workflow(name, run)`.

    The name is the function's by default. It overrides a built-in workflow or an earlier definition.
    """
    name, run = (name, first) if callable(first) else (name or first, run)
    if run is None:
        return partial(define_workflow, name=name, description=description)
    name = workflow_of(name or name_of(run), None, None).filename
    workflow = _defined[name] = DefinedWorkflow(name, run, description or one_line(inspect.getdoc(run) or "", 1000))
    return workflow


def name_of(run: object) -> str:
    if not callable(run):
        raise BadInput(f"a workflow should be an `async def run(wf)`, not {one_line(repr(run), 80)}")
    return str(getattr(run, "__name__", "workflow"))

"""Runs workflows: the program's own functions in this process, and scripts in a container."""

from pathlib import Path
from typing import Any, Unpack

from landlordd.engine.workflows.catalog import WorkflowFunction
from landlordd.library.options import AnyPath, Options, job_fields
from landlordd.library.registry import Function, name_of
from landlordd.library.runner import run_job
from landlordd.spec.errors import BadInput
from landlordd.spec.fields import job_of, workflow_of
from landlordd.spec.job import Submission, Workflow
from landlordd.spec.result import JobResult


async def run_workflow(
    workflow: Function | str, args: Any = None, *, goal: str | None = None, **options: Unpack[Options]
) -> JobResult:
    """Run an `async def run(wf)` in this process, or the workflow with that name. What it returns is in `value`."""
    if isinstance(workflow, str):
        return await _run(workflow_of(workflow, None, args), goal, options)
    # The name gets brackets, so that a function called `review` can still run the workflow of that name.
    own = workflow if isinstance(workflow, WorkflowFunction) else WorkflowFunction(f"{name_of(workflow)}()", workflow)
    return await _run(workflow_of(own.name, None, args), goal, options, own)


async def run_workflow_script(
    script: AnyPath, args: Any = None, *, goal: str | None = None, **options: Unpack[Options]
) -> JobResult:
    """Run a script in a container of its own, with no network. `script` is its text, or the path of its file."""
    if isinstance(script, str) and ("\n" in script or not script.endswith(".py")):
        return await _run(workflow_of(None, script, args), goal, options)
    path = Path(script)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadInput(f"cannot read the script {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text: save it as UTF-8") from None
    return await _run(workflow_of(path.name, text, args), goal, options)


async def _run(workflow: Workflow, goal: str | None, options: Options, *own: WorkflowFunction) -> JobResult:
    submission = Submission(job=job_of(goal, job_fields(options)), workflow=workflow)
    return (await run_job(submission, options, own)).result

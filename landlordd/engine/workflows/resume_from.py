"""A workflow's part of taking in a job: checking it, and copying what `--resume-from` may reuse."""

import math
from pathlib import Path

from landlordd.engine.job.run import submission_of
from landlordd.engine.services import Services
from landlordd.engine.workflows import catalog
from landlordd.engine.workflows.reuse import WORK
from landlordd.spec.errors import BadInput, WrongState
from landlordd.spec.events import EventType
from landlordd.spec.job import Job, Submission, Workflow
from landlordd.spec.states import TenantStatus
from landlordd.store.journal.journal import Journal
from landlordd.store.snapshots import Snapshots

_SURROUNDINGS = ("image", "setup", "setup_env", "start", "env", "models", "agent_types")


async def with_workflow_checked(services: Services, submission: Submission, redone: Journal | None) -> Submission:
    """With the args of the job that it resumes from, unless it has its own. Raises BadInput."""
    workflow = submission.workflow
    if workflow is None:
        raise BadInput("resume_from is for a workflow, and none is given")
    if submission.approve or submission.mode in ("single", "plan"):
        raise BadInput("a workflow has no plan to make, skip or approve")
    if redone and submission.follows:
        raise BadInput("--resume-from starts from the files that its job started from, so it cannot go with --from")
    if redone:
        workflow = _with_args_of(redone, workflow)
    if workflow.script:
        await catalog.check_script(workflow.script, workflow.filename)
    else:
        found = catalog.find(workflow.filename, services.settings.workflows_dir, services.workflows)
        if submission.mode != "check":
            await catalog.check_args(services.schemas, found, workflow.args)
    return submission.model_copy(update={"workflow": workflow})


def _with_args_of(redone: Journal, workflow: Workflow) -> Workflow:
    if (before := submission_of(redone).workflow) is None:
        raise BadInput(f"job {redone.job} ran no workflow (to go on with it: landlordctl resume {redone.job})")
    if not redone.status.has_ended:
        raise WrongState(f"job {redone.job} is still {redone.status} (see: landlordctl cancel {redone.job})")
    return workflow if "args" in workflow.model_fields_set else workflow.model_copy(update={"args": before.args})


async def take_over_files(services: Services, old: Journal, job: Job, folder: Path, *, with_source: bool) -> str | None:
    """Copy the old job's snapshots. Returns why none of its calls can be reused, if so."""
    if not await Snapshots.copy(services.job_dir(old.job), folder, with_source=with_source):
        return "the starting files are not the same (leave out --source to start from that job's)"
    before = submission_of(old).job
    is_fenced_alike = set(job.protect) <= set(before.protect) and job.only in ([], before.only)
    return None if is_fenced_alike else "its work was not held to this job's protect and only"


def take_over_calls(old: Journal, new: Journal, obstacle: str | None) -> None:
    """With those that the old job could have reused and never came to, as when its script failed early."""
    if obstacle:
        new.emit(EventType.WARNING, text=f"nothing of job {old.job} is reused: {obstacle}")
        return
    then, now = submission_of(old).job, submission_of(new).job
    if changed := ", ".join(name for name in _SURROUNDINGS if getattr(then, name) != getattr(now, name)):
        text = f"what is reused of job {old.job} was done and checked with that job's {changed}, and is not run again"
        new.emit(EventType.WARNING, text=text)
    positions = {reply["key"]: reply["position"] for reply in old.recall_all("reply:")}
    done = [record for record in old.tenants() if record.status is TenantStatus.COMPLETE and record.listed]
    done.sort(key=lambda record: positions.get(record.key, math.inf))
    works = {record.key: record.model_dump(include=WORK) for record in done}
    works |= {work["key"]: work for work in old.recall_all("earlier:") if work["key"] not in works}
    for position, (key, work) in enumerate(works.items()):
        new.remember(f"earlier:{key}", work | {"position": position})
    for settlement in old.recall_all("settled:"):
        new.remember(f"settled:earlier:{settlement[0]}", settlement)
    if prologue := old.recall("prologue"):
        new.remember("prologue", prologue)

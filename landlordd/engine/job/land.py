"""Prepares a job that lands others: its settings and checks, and a copy of what each of them changed."""

from collections.abc import Collection, Sequence
from functools import reduce
from typing import Any

from landlordd.engine.job.credentials import secrets_passed_on
from landlordd.engine.job_files import JobFolders
from landlordd.engine.views.branch import own_contribution, work_of
from landlordd.spec.branch import Contribution
from landlordd.spec.errors import BadInput, WrongState
from landlordd.spec.event_types import JobWarning
from landlordd.spec.job import Submission, overlay
from landlordd.spec.network import lowered
from landlordd.spec.states import JobStatus
from landlordd.spec.text import head_and_tail, some_of
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.records import StoredWork, WorkToLand
from landlordd.store.snapshots import Snapshots

_SETUP_FIELDS = ("setup", "setup_inputs", "setup_network", "setup_env")
_ALREADY_MET = ("require", "review")
"""Each job was held to these itself, and asking again would cost money where nothing conflicts."""
_JOINED_CHARS = 10_000


def check_landing(submission: Submission, landed: Sequence[Journal]) -> None:
    """Raises BadInput."""
    if not submission.source:
        raise BadInput("land needs a source: the files that the jobs are to be merged onto")
    others = submission.follows or submission.workflow or submission.job.contracts or submission.approve
    if others or submission.mode != "run":
        raise BadInput("land cannot go with contracts, a workflow, a plan or a job to follow")
    for journal in landed:
        if not journal.status.has_ended:
            raise WrongState(f"job {journal.job} is still {journal.status} (see: landlordctl wait {journal.job})")


def _job_with_setup(landed: Sequence[Journal]) -> Journal:
    """Return the job whose `setup` the landing inherits."""
    return next((journal for journal in landed if journal.state.job.setup), landed[0])


def inherited_fields(landed: Sequence[Journal], fields: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Join the fields that each of the jobs passes on. Where they differ, the job that was named first wins.

    One job's code meets another's variables here, so the network is only what all of them had.
    """
    joined = reduce(overlay, reversed(fields))
    of_setup = fields[landed.index(_job_with_setup(landed))]
    joined = {name: value for name, value in joined.items() if name not in (*_SETUP_FIELDS, *_ALREADY_MET)}
    joined |= {name: of_setup[name] for name in _SETUP_FIELDS if name in of_setup}
    joined["network"] = reduce(lowered, (each["network"] for each in fields))
    joined["verify"] = next(filter(None, (each.get("verify") for each in fields)), None)
    for name in ("only", "protect_existing"):
        joined[name] = list(dict.fromkeys(pattern for each in fields for pattern in each.get(name, ())))
    if not all(each.get("only") for each in fields):
        joined["only"] = []
    subjects = [f"{journal.job}: {own_contribution(journal).subject}" for journal in landed]
    title = f"Land {some_of(journal.job for journal in landed)}"
    joined["goal"] = f"Land {subjects[0]}" if len(landed) == 1 else "\n- ".join([f"{title}\n", *subjects])
    return joined


async def copy_work(
    folders: JobFolders, landed: Sequence[Journal], job: str, merged: Collection[str]
) -> list[WorkToLand]:
    """Copy what each job changed into the landing's store, in the order in which it is to be merged.

    A follow-up brings the jobs before it, from the newest that is `merged` already or was landed just before.
    """
    found, named = [], {journal.job for journal in landed}
    brought: set[str] = set()
    for journal in landed:
        if journal.job in brought:
            continue
        async with folders.open(journal) as snapshots:
            base, work = snapshots.origin, work_of(journal, snapshots.source)
        # A job that the user names is landed even if it was merged once, since that may have been reverted.
        if count := _count_held(work, (set(merged) - named) | brought):
            base, work = work[count - 1].snapshot, work[count:]
        for group in _by_commit(work):
            start, end = await Snapshots.copy_files(
                folders.path(journal.job), [base, group[-1].snapshot], folders.path(job)
            )
            found.append(WorkToLand(about=_as_one([each.about for each in group]), base=start, snapshot=end))
            base = group[-1].snapshot
        brought |= {each.about.job for each in work if not each.about.role}
    return found


def _count_held(work: Sequence[StoredWork], held: Collection[str]) -> int:
    """A follow-up holds the jobs before it, but a job that was landed does not hold those landed before it."""
    count = 0
    for index, each in enumerate(work, 1):
        if each.about.job in held and not each.about.role:
            count = index
        elif each.about.landed_by:
            break
    return count


def _by_commit(work: Sequence[StoredWork]) -> list[list[StoredWork]]:
    """A job and its follow-ups become one commit. Jobs that were landed together before stay apart."""
    groups: list[list[StoredWork]] = []
    for each in work:
        if each.about.landed_by or not groups:
            groups.append([])
        groups[-1].append(each)
    return groups


def _as_one(chain: Sequence[Contribution]) -> Contribution:
    return chain[-1].model_copy(
        update={
            "goal": head_and_tail("\n\n".join(each.goal for each in chain if each.goal), _JOINED_CHARS),
            "summary": head_and_tail("\n\n".join(each.summary for each in chain if each.summary), _JOINED_CHARS),
            "dollars": sum(each.dollars for each in chain),
            **{
                name: list(dict.fromkeys(item for each in chain for item in getattr(each, name)))
                for name in ("warnings", "tests_touched", "issues", "feedback")
            },
        }
    )


def record_landing(journal: Journal, landed: Sequence[Journal], work: Sequence[WorkToLand], given: set[str]) -> None:
    """Store what the landing needs of the jobs. `given` names the job fields that its user gave."""
    state = journal.state
    state.set_work_to_land(work)
    for each in reversed(landed):
        state.add_secrets((), secrets_passed_on(each, journal.owner))
    if "setup" not in given and _job_with_setup(landed).state.is_setup_planned():
        state.mark_setup_planned()
    if "verify" not in given:
        commands = (command for each in landed for command in _final_checks(each))
        state.set_landed_checks([command for command in dict.fromkeys(commands) if command != state.job.verify])
    for each in landed:
        if "protect" not in given:
            state.add_protected(each.state.job.protect)
        if each.status is not JobStatus.COMPLETE:
            journal.emit(JobWarning(text=f"job {each.job} is {each.status}, not complete"))
        for name in ("image", "setup", "start"):
            if name not in given and getattr(each.state.job, name) not in (None, getattr(state.job, name)):
                journal.emit(JobWarning(text=f"job {each.job} had another {name}, and its checks now run without it"))


def _final_checks(journal: Journal) -> list[str]:
    state = journal.state
    ran = [check.command for check in journal.ending().checks]
    own = [] if state.job.verify else state.job.contract_checks
    return list(filter(None, [state.job.verify, *ran, *own, *state.landed_checks()]))

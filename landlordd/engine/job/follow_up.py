"""Gives a follow-up its starting files: the earlier job's result, or the files of one of its tenants."""

from landlordd.engine.job_files import JobFolders
from landlordd.engine.secrets import leaks
from landlordd.engine.tenant.roster import Roster
from landlordd.engine.views.branch import earlier_work, own_contribution, summary_for_branch, work_of
from landlordd.spec.errors import BadInput, NotFound, WrongState
from landlordd.spec.job import Submission
from landlordd.spec.states import TenantStatus
from landlordd.spec.text import some_of, unknown
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.records import StoredWork, TenantRecord
from landlordd.store.snapshots import Snapshots


def check_starting_point(submission: Submission) -> None:
    """Raises BadInput."""
    if submission.follows and submission.source:
        raise BadInput("a follow-up starts from the earlier job's files, so it takes no source")
    if submission.checkpoint and not submission.role:
        raise BadInput("--checkpoint names a checkpoint of one tenant: add --role ROLE")
    if submission.role and not submission.follows:
        raise BadInput("--role names a tenant of an earlier job: add --from JOB")


async def inherit_files(folders: JobFolders, earlier: Journal, job: str, submission: Submission) -> list[StoredWork]:
    """Start the follow-up's store, and return the work that its starting files hold. Raises BadInput.

    The store gets its own copy of that work, since the earlier jobs may be removed before it is.
    """
    async with folders.open(earlier) as snapshots:
        source = snapshots.source
        if submission.role:
            work = [*earlier_work(earlier, source), _work_of_tenant(earlier, submission.role, submission.checkpoint)]
            # These files may have been rejected for that very reason, and they would become a commit.
            if found := await leaks(earlier.state.secrets(), snapshots, source, work[-1].snapshot):
                raise BadInput(f"no job can start from these files, since a secret's value is in: {some_of(found)}")
        else:
            work = work_of(earlier, source)
    old, new = folders.path(earlier.job), folders.path(job)
    await Snapshots.inherit(old, work[-1].snapshot, new, with_history=submission.job.history != 0)
    copies = await Snapshots.copy_files(old, [each.snapshot for each in work], new)
    return [StoredWork(about=each.about, snapshot=copy) for each, copy in zip(work, copies, strict=True)]


def _work_of_tenant(earlier: Journal, role: str, checkpoint: str | None) -> StoredWork:
    if not earlier.status.has_ended:
        raise WrongState(f"job {earlier.job} is still {earlier.status} (see: landlordctl wait {earlier.job})")
    record = Roster(earlier).find(role)
    snapshot = _at_checkpoint(record, checkpoint) if checkpoint else record.snapshot or record.start
    if snapshot is None:
        raise WrongState(f'the tenant "{role}" never started, so it has no files')
    about = own_contribution(earlier)
    about.role, about.evidence = role, None
    about.summary = "" if checkpoint else summary_for_branch(earlier, record.summary)
    if not checkpoint and record.status is not TenantStatus.COMPLETE:
        about.warnings.append(f"the files of {role} were taken as it left them, and no claim of them was accepted")
    return StoredWork(about=about, snapshot=snapshot)


def _at_checkpoint(record: TenantRecord, name: str) -> str | None:
    if name not in record.checkpoints:
        raise NotFound(f'{unknown("checkpoint", name, record.checkpoints)} of the tenant "{record.role}"')
    if name not in record.passed:
        raise WrongState(f'the tenant "{record.role}" did not pass the checkpoint "{name}"')
    if name in record.passed_on:
        return record.passed_on[name]
    if record.status is TenantStatus.COMPLETE and name == record.checkpoints[-1] and record.output is None:
        return record.snapshot
    raise WrongState(f'the files that passed "{name}" were not kept: leave out --checkpoint')

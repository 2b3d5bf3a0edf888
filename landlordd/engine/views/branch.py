"""Reads back the work that a job's result holds: its own, that of the jobs it follows, or that of the jobs it lands."""

from landlordd.engine.job_files import JobFiles
from landlordd.spec.branch import Branch, Contribution
from landlordd.spec.errors import WrongState
from landlordd.spec.text import MIN_SECRET_CHARS, head_and_tail, one_line, redact, scrub
from landlordd.store.journal.calls import cost_of
from landlordd.store.journal.journal import Journal
from landlordd.store.journal.records import StoredWork

_GOAL_CHARS = 10_000
_SUMMARY_CHARS = 6000
_MAX_WARNINGS = 20


def work_of(journal: Journal, source: str) -> list[StoredWork]:
    """Return the commits of the job's branch, oldest first. `source` is its starting files. Raises WrongState."""
    snapshot = journal.ending().snapshot
    if snapshot is None:
        raise WrongState(f"job {journal.job} has no files to start from yet (see: landlordctl wait {journal.job})")
    own = own_contribution(journal)
    if not (landed := journal.state.landed_work()):
        return [*earlier_work(journal, source), StoredWork(about=own, snapshot=snapshot)]
    landing = {"landed_by": own.job, "created": own.created, "ended": own.ended}
    *first, last = (each.model_copy(update={"about": each.about.model_copy(update=landing)}) for each in landed)
    # What the landing itself did goes with the last job, so that there is one commit for each.
    about = last.about.model_copy(
        update={
            "summary": f"{last.about.summary}\n\n{own.summary}" if snapshot != last.snapshot else last.about.summary,
            "dollars": last.about.dollars + own.dollars,
            "warnings": [*last.about.warnings, *own.warnings],
        }
    )
    return [*first, StoredWork(about=about, snapshot=snapshot)]


def earlier_work(journal: Journal, source: str) -> list[StoredWork]:
    """Return the work that the job's starting files hold."""
    stored, follows = journal.state.earlier_work(), journal.state.submission.follows
    if follows and not stored:  # An earlier release stored none.
        return [StoredWork(about=Contribution(job=follows, created=journal.row()["created"]), snapshot=source)]
    return stored


def own_contribution(journal: Journal) -> Contribution:
    row, ending, submission = journal.row(), journal.ending(), journal.state.submission
    contracts = submission.job.contracts
    goal = submission.job.goal or (contracts[0].objective if len(contracts) == 1 else None) or row["goal"]
    return Contribution(
        job=journal.job,
        goal=head_and_tail(without_secrets(journal, goal), _GOAL_CHARS),
        status=row["status"],
        evidence=ending.evidence,
        summary=summary_for_branch(journal, ending.summary),
        created=row["created"],
        ended=row["ended"] or "",
        dollars=cost_of(journal.database, journal.job, ()).dollars,
        warnings=[one_line(without_secrets(journal, text), 500) for text in journal.warnings(_MAX_WARNINGS)],
        tests_touched=ending.changes.tests_touched if ending.changes else [],
        issues=[submission.issue] if submission.issue else [],
        feedback=submission.feedback,
    )


def summary_for_branch(journal: Journal, summary: str | None) -> str:
    if not summary or summary.startswith("No agent gave a summary"):
        return ""
    return head_and_tail(without_secrets(journal, summary), _SUMMARY_CHARS)


def without_secrets(journal: Journal, text: str) -> str:
    job = journal.state.job
    values = [*job.env.values(), *job.setup_env.values(), *journal.state.secrets().values()]
    return redact(text, (value for value in values if len(value) >= MIN_SECRET_CHARS))


async def branch_of(journal: Journal, files: JobFiles) -> Branch:
    snapshots = files.snapshots
    contributions = [work.about for work in work_of(journal, snapshots.source)]
    changes = await snapshots.summarize(snapshots.origin, files.end)
    touched = {path for each in contributions for path in each.tests_touched}
    if not journal.state.job.tests:
        touched |= set(scrub(list(await snapshots.changed_tests(snapshots.origin, files.end))))
    paths = scrub([change.path for change in await snapshots.changed(snapshots.origin, files.end)])
    changes.tests_touched = [path for path in paths if path in touched]
    return Branch(contributions=contributions, changes=changes)

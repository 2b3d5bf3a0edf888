"""Puts a job or a batch into the words of a notification."""

import re
from collections import Counter
from collections.abc import Sequence

from landlordd.spec.format import count, dollars
from landlordd.spec.result import JobResult, JobSummary
from landlordd.spec.states import JobStatus
from landlordd.spec.text import defuse, head_and_tail, inert, one_line
from landlordd.spec.verdict import verdict_of
from landlordd.store.journal.outbox import Notification, NotificationKind

MAX_LISTED = 10
_WORDS_CHARS = 1200
"""With the rest of a message, this fits the 2,000 characters that the chat services with the least room take."""
# Chat services begin a mention with @, and their other markup, such as <!channel> and <url|text>, with <.
_MARKUP = re.compile(r"[@<](?=[^\s\u200b])")
_NEEDS = {"approval": "waits for approval", "answer": "asks a question", "budget": "ran out of budget"}
_ENDINGS = {JobStatus.PARTIAL: "is unfinished", JobStatus.FAILED: "failed", JobStatus.CANCELLED: "was cancelled"}
_NEXT_STEPS = {"approval": "plan --of {0}, then approve {0}", "answer": "resume {0} --hint TEXT"}


def about_job(job: JobResult) -> Notification:
    verdict = verdict_of(job)
    words = "\n\n".join(filter(None, [verdict.reason, verdict.summary]))
    step = _NEXT_STEPS.get(job.needs or "", "status {0}").format(job.id)
    parts = [
        verdict.sentence(),
        head_and_tail(words, _WORDS_CHARS),
        f"Cost: {dollars(job.cost.dollars)}. Next: landlordctl {step}",
    ]
    title = f"Job {job.id} {_outcome(job)}: {_title(job)}"
    return Notification(as_text(title), as_text("\n\n".join(filter(None, parts))), _kind([job]))


def about_batch(jobs: Sequence[JobSummary], listed: Sequence[JobResult]) -> Notification:
    """`listed` are those of the jobs that get a line each."""
    states = Counter((job.evidence or job.cause or job.status).replace("_", " ") for job in jobs)
    tally = ", ".join(f"{number:,} {state}" for state, number in states.most_common())
    label = next((label for label in jobs[0].labels if all(label in job.labels for job in jobs)), None)
    lines = [
        f"{job.id} {_outcome(job)}: {_title(job, 40)}: {one_line(job.reason or job.summary or '', 100)}"
        for job in listed
    ]
    lines += [f"and {len(jobs) - len(listed):,} more"] if len(jobs) > len(listed) else []
    cost = f"Cost: {dollars(sum(job.cost.dollars for job in jobs))}. Next: landlordctl ls"
    title = f"{f'The batch {label}' if label else 'A batch'} of {count(len(jobs), 'job')} has ended: {tally}"
    return Notification(as_text(title), as_text("\n".join([*lines, "", cost])), _kind(jobs))


def as_text(text: str) -> str:
    """Rewrite text so that it mentions nobody in a chat, and closes no issue if it is passed on to a forge."""
    return _MARKUP.sub("\\g<0>\N{ZERO WIDTH SPACE}", inert(defuse(text)))


def _title(job: JobSummary, limit: int = 100) -> str:
    return one_line(job.name or job.goal, limit)


def _outcome(job: JobSummary) -> str:
    return _NEEDS.get(job.needs or "") or _ENDINGS.get(job.status, "is complete")


def _kind(jobs: Sequence[JobSummary]) -> NotificationKind:
    if any(job.needs for job in jobs):
        return "warning"
    if any(job.status in (JobStatus.PARTIAL, JobStatus.FAILED) for job in jobs):
        return "failure"
    return "success" if all(job.status == JobStatus.COMPLETE for job in jobs) else "info"

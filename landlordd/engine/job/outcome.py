"""Puts the end of a job into words: why it stopped short, and the agents' account of it."""

from collections.abc import Iterable, Sequence

from landlordd.engine.stopping import Halt
from landlordd.spec.format import count
from landlordd.spec.result import Cause, Changes
from landlordd.spec.states import JobStatus, ReasonCode
from landlordd.spec.text import head_and_tail, one_line, some_of
from landlordd.store.journal.records import TenantRecord

_MAX_ACCOUNTS = 30
_SUMMARY_CHARS = 30_000
_OUTPUT_CHARS = 4000


def escalation(escalated: Iterable[TenantRecord], left_out: Sequence[str]) -> Halt:
    """An agent that gave up comes first, since its words are a question that the user can answer."""
    first, *others = sorted(escalated, key=lambda record: (not record.gave_up, record.number))
    headline, detail = _why(first)
    remarks = [f"also unfinished: {some_of((record.role for record in others), 20)}"] if others else []
    remarks += [f"left out of the files: {some_of(left_out)}"] if left_out else []
    reason = "\n".join([headline, *remarks] if first.gave_up else ["; ".join([headline, *remarks]), detail]).strip()
    cause: Cause | None = "gave_up" if first.gave_up else "unproven" if first.rejected_for == "unproven" else None
    return Halt(JobStatus.PARTIAL, ReasonCode.ESCALATED, reason, cause=cause)


def _why(record: TenantRecord) -> tuple[str, str]:
    """Return a headline, and the output or the words that bear it out."""
    if record.gave_up:
        return record.gave_up, ""
    tries = f"after {count(record.attempt, 'attempt')} by {record.role}"
    if record.last_words:
        said = f"{record.role} stopped without finishing, and said: "
        return said + record.last_words, _failure(record)
    if record.failed_check:
        return f"`{one_line(record.failed_check.command)}` still fails {tries}", _failure(record)
    if record.rejected_for == "unproven":
        return f"the result still falls short of the evidence that is required, {tries}", record.last_rejection or ""
    if record.rejected_for == "review":
        return f"the reviewer has not accepted the result {tries}", record.last_rejection or ""
    return f"{record.role} escalated: {record.last_error}", ""


def _failure(record: TenantRecord) -> str:
    if not (check := record.failed_check):
        return ""
    output = head_and_tail(check.output, _OUTPUT_CHARS)
    return f"`{one_line(check.command)}` still fails:\n{output}" if record.last_words else output


def summary_of(records: Iterable[TenantRecord], changes: Changes | None, halt: Halt | None) -> str:
    """Join the agents' own summaries. Where none gave one, state what is known."""
    accounts = {record.role: record.summary for record in records if record.listed and record.summary}
    if len(accounts) == 1:
        return next(iter(accounts.values()))
    if accounts:
        shown = list(accounts.items())[:_MAX_ACCOUNTS]
        parts = [f"{role}: {head_and_tail(text, _SUMMARY_CHARS // len(shown))}" for role, text in shown]
        more = [f"{len(accounts) - len(shown):,} more tenants have summaries of their own."]
        return "\n\n".join(parts + more * (len(accounts) > len(shown)))
    if halt:
        return halt.reason
    if changes and changes.files:
        return f"No agent gave a summary. The job changed {some_of(change.path for change in changes.listed)}."
    return "No agent gave a summary, and no file changed."

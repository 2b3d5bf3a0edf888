"""Approving a plan as its user has edited it."""

from landlordd.cli.console import note
from landlordd.cli.jobflags import Draft
from landlordd.client import Client
from landlordd.spec.result import JobResult


def approve_edited(client: Client, job: str, draft: Draft) -> JobResult:
    """A field that the edit leaves out stays, since it may be a cap or a check. Whoever deleted it must be told."""
    edited = draft.job()
    kept = [name for name, value in client.plan(job).given().items() if value and name not in edited.model_fields_set]
    with draft.tracing_faults():
        result = client.approve(job, edited)
    if kept:
        note(f"Left out of the edit, and so kept as it was: {', '.join(kept)}. Only null or [] removes a value.")
    return result

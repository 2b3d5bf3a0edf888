"""A batch is many jobs that are submitted together, on one upload and perhaps under one cap."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field

from landlordd.spec.base import Invalid, Number, Spec, parse
from landlordd.spec.errors import BadInput, TooLarge
from landlordd.spec.fields import Work, job_of
from landlordd.spec.job import MiB, Submission, overlay

MAX_JOBS = 1000
DESCRIPTIVE_KEYS = ("name", "labels")
"""One job of a batch may give these beside its job fields."""
_MAX_SHARED_BYTES = 256 * MiB


class Batch(Spec):
    """A batch starts all of its jobs, or none."""

    shared: Submission = Submission()
    """Every job has these fields, such as the `source`."""
    jobs: list[Submission] = Field(min_length=1, max_length=MAX_JOBS)
    """Each overrides the shared fields. Its labels are added to the shared ones."""
    max_dollars: Number | None = Field(default=None, gt=0)
    """This caps what the jobs spend together. Each also keeps its own budget."""

    def shared_fields(self) -> dict[str, Any]:
        """Raises TooLarge, since each job stores a copy of them."""
        fields = self.shared.given()
        if len(json.dumps(fields)) * len(self.jobs) > _MAX_SHARED_BYTES:
            limit = f"{_MAX_SHARED_BYTES // MiB} MiB"
            raise TooLarge(f"the shared fields, once for each job, pass the limit of {limit}: split the batch")
        return fields


def combined(shared: dict[str, Any], own: Submission) -> Submission:
    """Return the whole submission of one job of a batch. Raises Invalid."""
    fields = own.given()
    fields["job"] = overlay(shared.get("job", {}), fields.get("job", {}))
    for name in fields.keys() & shared.keys() & {"labels", "allow_hosts", "secret_env"}:
        fields[name] = [*shared[name], *fields[name]]
    if "credential_values" in fields:
        fields["credential_values"] = shared.get("credential_values", {}) | fields["credential_values"]
    return parse(Submission, shared | fields)


def batch_of(jobs: Sequence[Work | Submission]) -> Batch:
    """Raises BadInput."""
    if isinstance(jobs, str):
        raise BadInput("a batch is a list of goals or jobs, and not one text")
    submissions = []
    for index, work in enumerate(jobs):
        described = {}
        if isinstance(work, Mapping):
            described = {key: work[key] for key in DESCRIPTIVE_KEYS if key in work}
            work = {key: value for key, value in work.items() if key not in described}
        try:
            submissions.append(
                parse(Submission, work if isinstance(work, Submission) else described | {"job": job_of(work, {})})
            )
        except Invalid as error:
            raise Invalid([(("jobs", index, *place), cause) for place, cause in error.problems]) from None
    return parse(Batch, {"jobs": submissions})

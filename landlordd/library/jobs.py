"""Runs goals and contracts. Bad input raises BadInput, and a missing Docker or key Unavailable, before any spending."""

from typing import Unpack

from pydantic import JsonValue

from landlordd.library.options import Options, job_fields
from landlordd.library.runner import run_job
from landlordd.spec import contract as contract_spec
from landlordd.spec.contract import Contract
from landlordd.spec.errors import LandlordError
from landlordd.spec.fields import Contracts, Plain, Work, job_of
from landlordd.spec.job import Submission
from landlordd.spec.result import JobResult
from landlordd.spec.states import JobStatus


class TenantRun(JobResult):
    """This is the result of a job with one contract."""

    output: JsonValue = None
    """This is that tenant's output."""


class NoPlan(LandlordError):
    """The planner gave no plan. `result` says why, and what was spent."""

    def __init__(self, result: JobResult) -> None:
        super().__init__(result.reason)
        self.result = result


async def orchestrate(
    goal: Work | None = None, *, contracts: Contracts | None = None, plan: bool = True, **options: Unpack[Options]
) -> JobResult:
    """Plan a goal into contracts, serve them, then merge and check their files. How it ended is in `status`.

    `goal` can also be a whole job. Given `contracts`, nothing is planned. With `plan=False`, one tenant gets
    the goal.
    """
    job = job_of(goal, {**job_fields(options), "contracts": contracts})
    return (await run_job(Submission(job=job, mode="run" if plan else "single"), options)).result


async def decompose(goal: str, **options: Unpack[Options]) -> list[Contract]:
    """Return the planner's contracts for a goal, to read or change and then give to `orchestrate`. Raises NoPlan."""
    planned = await run_job(Submission(job=job_of(goal, job_fields(options)), mode="plan"), options | {"out": None})
    if planned.result.status is not JobStatus.COMPLETE:
        raise NoPlan(planned.result)
    return planned.job.contracts


async def run_tenant(contract: Contract | Plain, **options: Unpack[Options]) -> TenantRun:
    """Serve one contract on the files of `source`, which stand in for all that it depends on."""
    fields = contract.given() if isinstance(contract, Contract) else contract
    alone = {key: value for key, value in fields.items() if Contract.key_for(key) != "depends_on"}
    job = job_of([alone], job_fields(options))
    result = (await run_job(Submission(job=job), options)).result
    tenant = result.tenants.get(job.contracts[0].role)
    return TenantRun(**dict(result), output=tenant.output if tenant else None)


def resolve_order(contracts: Contracts) -> list[Contract]:
    """Sort contracts so that each follows its dependencies. A cycle, or a role unknown or used twice, is BadInput."""
    return contract_spec.resolve_order(job_of(None, {"contracts": contracts}).contracts)

"""Replaces the unfinished contracts of a job, for a planner's repair or a user's `resume -f`."""

from collections.abc import Sequence

from landlordd.engine.plan.scheduler import key_of
from landlordd.engine.tenant.roster import Roster
from landlordd.spec.base import parse
from landlordd.spec.contract import Contract
from landlordd.spec.job import Job
from landlordd.spec.states import TenantStatus
from landlordd.store.journal.records import TenantRecord


def complete_contracts(job: Job, roster: Roster) -> list[Contract]:
    records = ((contract, roster.get(key_of(contract))) for contract in job.contracts)
    return [contract for contract, record in records if record and record.status is TenantStatus.COMPLETE]


def with_unfinished_replaced(job: Job, roster: Roster, contracts: Sequence[object]) -> Job:
    """Complete contracts stay as they are, whether or not they are given again. Raises Invalid."""
    done = {contract.role: contract for contract in complete_contracts(job, roster)}
    given = [parse(Contract, each) for each in contracts]
    merged = [*(done.pop(contract.role, contract) for contract in given), *done.values()]
    return parse(Job, job.given() | {"contracts": [contract.given() for contract in merged]})


def update_tenants(roster: Roster, before: Job, after: Job) -> list[TenantRecord]:
    """Make the records fit the new contracts, and return those that changed. A role that stays keeps its files."""
    old, new = ({contract.role: contract for contract in job.contracts} for job in (before, after))
    changed = []
    for role, contract in (old | new).items():
        record = roster.get(key_of(contract))
        if record is None or record.status is TenantStatus.COMPLETE or old.get(role) == new.get(role):
            continue
        roster.update(record, passed_over=role not in new, candidate=None)
        if role in new:
            _update(roster, record, old.get(role), contract)
            changed.append(record)
    return changed


def _update(roster: Roster, record: TenantRecord, old: Contract | None, new: Contract) -> None:
    names = [checkpoint.name for checkpoint in new.checkpoints]
    # What it has passed is claimed again for it, with the same data, under the new checks.
    claims = record.last_claims | record.passed
    roster.update(record, depends_on=new.depends_on, checkpoints=names, passed={}, last_claims=claims, recheck=True)
    if old and old.verify_commands != new.verify_commands:
        roster.update(record, has_new_checks=True)
    if old and _without_checks(old) == _without_checks(new):
        return
    roster.update(record, attempt_open=False)
    if old is None or set(old.depends_on) != set(new.depends_on):
        # Its files were built on other work, so it starts afresh.
        roster.update(record, start=None, snapshot=None, filled=False, touched=False, last_claims={}, recheck=False)
        roster.update(record, last_eviction=None, last_rejection=None)


def _without_checks(contract: Contract) -> object:
    return contract.model_dump(exclude={"checkpoints": {"__all__": {"verify"}}})

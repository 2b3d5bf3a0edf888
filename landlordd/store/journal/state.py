"""The one reader and writer of a job's stored keys, which are the rows of the table `memos`.

Keys and the shapes of their values are a stored format: add to them, and never rename one.
"""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict
from functools import cached_property
from typing import Any

from landlordd.spec.events import ImageData
from landlordd.spec.job import SETUP_FIELDS, Job, Submission
from landlordd.spec.network import Policy
from landlordd.spec.result import Cause, Check, Evidence
from landlordd.spec.text import MIN_SECRET_CHARS, digest
from landlordd.store.journal.database import Database
from landlordd.store.journal.records import (
    CallResult,
    Ending,
    LogUse,
    PendingMerge,
    ReusableWork,
    Settlement,
    StoredWork,
    TrustedSetup,
    WorkflowScript,
    WorkToLand,
    to_json,
)

_BASELINE_JOBS = 500
"""A baseline is looked for among this many of a user's latest jobs."""
GAVE_UP = (
    "EXISTS (SELECT 1 FROM memos WHERE job = jobs.id AND key = 'verdict' AND json_extract(value, '$[1]') = 'gave_up')"
)
"""This condition on the table `jobs` holds where the last run that ended did so because an agent gave up."""
_CONDITIONS_OF_CHECKS = (*SETUP_FIELDS, "env", "credentials", "start", "limits", "network", "tests")


class JobState:
    """This is the typed view of all that a job stores beside its events, tenants and conversations."""

    def __init__(self, database: Database, job: str) -> None:
        self._database = database
        self._id = job

    # What was submitted

    @cached_property
    def submission(self) -> Submission:
        """The submission can be megabytes long, so each view reads it once."""
        return Submission.model_validate(self._get("submission"))

    @property
    def job(self) -> Job:
        return self.submission.job

    def set_submission(self, submission: Submission) -> None:
        """The network and the cap are also stored apart, so that a result need not read the whole submission."""
        with self._database.transaction():
            fields = submission.given()
            fields.pop("credential_values", None)  # They are stored by host.
            self._put("submission", fields)
            self._put("network", submission.job.network)
            self._put("max_dollars", submission.job.budget.max_dollars)
        self.submission = submission

    def set_job(self, job: Job) -> None:
        """Also forget the outcomes of checks that the job no longer has, or that ran under other conditions."""
        before = self.job
        with self._database.transaction():
            if any(getattr(job, name) != getattr(before, name) for name in _CONDITIONS_OF_CHECKS):
                self._forget("check:*")
            for command in {before.verify, *before.contract_checks} - {job.verify, *job.contract_checks}:
                self._forget(f"check:*:{digest(command)}")
            self.set_submission(self.submission.model_copy(update={"job": job}))

    def network(self) -> Policy:
        """Return the policy that was submitted, without the hosts that have been allowed since."""
        policy: Policy = self._get("network")
        return policy

    def max_dollars(self) -> float | None:
        cap: float | None = self._get("max_dollars")
        return cap

    def secrets(self) -> dict[str, str]:
        """Return the values that no file of the result and no summary may hold, by the names of their variables.

        A variable's further values, such as one that renews it, are under NAME#2 and so on.
        """
        return dict(self._get("secrets") or {})

    def set_secrets(self, secrets: dict[str, str]) -> None:
        self._put("secrets", secrets)

    def add_secrets(self, names: Iterable[str], *others: Mapping[str, str]) -> None:
        """Mark these variables of the job as secret, and the values of `others`. A secret never replaces another."""
        added = [(variable_of(key), value) for each in others for key, value in each.items()]
        for name in names:
            values = [value for table in (self.job.env, self.job.setup_env) if (value := table.get(name))]
            # Of a name that both have, the client does not say which value it meant, but a short one is a placeholder.
            added += [(name, value) for value in [each for each in values if len(each) >= MIN_SECRET_CHARS] or values]
        secrets = self.secrets()
        for name, value in added:
            key, number = name, 1
            while secrets.setdefault(key, value) != value:
                number += 1
                key = f"{name}#{number}"
        if added:
            self.set_secrets(secrets)

    def credential_values(self) -> dict[str, str]:
        """Return the value for each host of the job's `credentials`."""
        return dict(self._get("credential_values") or {})

    def set_credential_values(self, values: Mapping[str, str]) -> None:
        with self._database.transaction():
            self._put("credential_values", dict(values))
            self._forget("check:*")

    def credential_key(self) -> list[str]:
        """Return what a cache key needs of the credentials. With none it is empty, so such keys stay as they were."""
        named = {host: each.model_dump() for host, each in self.job.credentials.items()}
        return [digest(named, self.credential_values())] if named else []

    def allowed_hosts(self) -> list[str]:
        return self._get_all("allowed:")

    def allow_host(self, rule: str) -> None:
        self._put(f"allowed:{rule}", rule)

    def prologue(self) -> str:
        """Return what the agents of a follow-up are told of the job before it."""
        return self._get("prologue") or ""

    def set_prologue(self, text: str) -> None:
        self._put("prologue", text)

    def earlier_summary(self) -> str | None:
        """Return the summary of the job that this one follows."""
        summary: str | None = self._get("earlier_summary")
        return summary

    def set_earlier_summary(self, summary: str | None) -> None:
        self._put("earlier_summary", summary)

    def earlier_work(self) -> list[StoredWork]:
        """Return the work of the jobs that this one follows, oldest first."""
        return [StoredWork.model_validate(stored) for stored in self._get("earlier_work") or ()]

    def set_earlier_work(self, work: Iterable[StoredWork]) -> None:
        self._put("earlier_work", [each.model_dump() for each in work])

    # Landing other jobs

    def work_to_land(self) -> list[WorkToLand]:
        return [WorkToLand.model_validate(stored) for stored in self._get("work_to_land") or ()]

    def set_work_to_land(self, work: Iterable[WorkToLand]) -> None:
        self._put("work_to_land", [each.model_dump() for each in work])

    def landed_work(self) -> list[StoredWork]:
        """Return as much of that work as has been merged, each with the files after its merge."""
        return [StoredWork.model_validate(stored) for stored in self._get("landed_work") or ()]

    def set_landed_work(self, work: Iterable[StoredWork]) -> None:
        self._put("landed_work", [each.model_dump() for each in work])

    def landed_checks(self) -> list[str]:
        """Return the checks of the landed jobs that run beside this job's `verify`."""
        return list(self._get("landed_checks") or ())

    def set_landed_checks(self, commands: list[str]) -> None:
        self._put("landed_checks", commands)

    # How far the job has come

    def is_prepared(self) -> bool:
        return bool(self._get("prepared"))

    def mark_prepared(self) -> None:
        self._put("prepared", True)

    def is_planned(self) -> bool:
        return bool(self._get("planned"))

    def mark_planned(self) -> None:
        self._put("planned", True)

    def is_plan_repaired(self) -> bool:
        """Say whether the planner has had its one repair, or the user has corrected the contracts."""
        return bool(self._get("repaired"))

    def mark_plan_repaired(self) -> None:
        self._put("repaired", True)

    def is_reviewed(self, tree: str) -> bool:
        return bool(self._get(f"reviewed:{tree}"))

    def mark_reviewed(self, tree: str) -> None:
        self._put(f"reviewed:{tree}", True)

    def is_approved(self) -> bool:
        return bool(self._get("approved"))

    def mark_approved(self) -> None:
        self._put("approved", True)

    def seconds_used(self) -> float:
        return self._get("seconds") or 0

    def set_seconds_used(self, seconds: float) -> None:
        self._put("seconds", seconds)

    def ending(self) -> Ending:
        """Return what the last run that ended delivered."""
        return Ending.model_validate(self._get("ending") or {})

    def set_ending(self, ending: Ending) -> None:
        """The evidence and the cause are also stored apart, so that a list of jobs need not read whole endings."""
        with self._database.transaction():
            self._put("ending", ending.model_dump())
            self._put("verdict", [ending.evidence, ending.cause])

    def verdict(self) -> tuple[Evidence | None, Cause | None]:
        evidence, cause = self._get("verdict") or (None, None)
        return evidence, cause

    # Setup and checks

    def setup_key(self) -> str | None:
        """Return the name of the job's setup in its user's cache."""
        key: str | None = self._get("setup")
        return key

    def set_setup_key(self, key: str) -> None:
        self._put("setup", key)

    def own_setup_key(self) -> str | None:
        """Return the name of the setup that a follow-up made of its own starting files, if it did."""
        key: str | None = self._get("own_setup")
        return key

    def set_own_setup_key(self, key: str | None) -> None:
        self._put("own_setup", key)

    def is_setup_asked_for(self) -> bool:
        """Say whether the user gave `setup` for this very job, which did not merely inherit it."""
        return bool(self._get("setup_asked"))

    def mark_setup_asked_for(self) -> None:
        self._put("setup_asked", True)

    def is_setup_planned(self) -> bool:
        """Say whether a model wrote the job's `setup`, which the user has not replaced since."""
        return bool(self._get("setup_planned")) and not self.is_setup_asked_for()

    def mark_setup_planned(self) -> None:
        self._put("setup_planned", True)
        self._put("setup_asked", False)

    def trusted_setup(self) -> TrustedSetup | None:
        stored = self._get("trusted_setup")
        return TrustedSetup(*stored) if stored else None

    def set_trusted_setup(self, setup: TrustedSetup) -> None:
        self._put("trusted_setup", list(setup))

    @staticmethod
    def is_setup_needed(database: Database, owner: int, key: str, since: str, in_use: Collection[str]) -> bool:
        """Say whether a job with that setup is unfinished, has ended since that time, or is one of those in use."""
        sql = (
            "SELECT 1 FROM memos JOIN jobs ON id = job WHERE key = 'setup' AND value = ? AND +owner = ?"
            " AND (ended IS NULL OR ended > ? OR id IN (SELECT value FROM json_each(?))) LIMIT 1"
        )
        return bool(database.read(sql, [json.dumps(key), owner, since, json.dumps(list(in_use))]))

    def installs(self) -> list[str]:
        """Return the names of the job's toolchains and packages in its user's cache."""
        return list(self._get("installs") or ())

    def set_installs(self, keys: list[str]) -> None:
        self._put("installs", keys)

    @staticmethod
    def is_install_needed(database: Database, key: str, since: str, in_use: Collection[str]) -> bool:
        """Say whether a job with that install is unfinished, has ended since that time, or is one of those in use."""
        sql = (
            "SELECT 1 FROM memos JOIN jobs ON id = job WHERE key = 'installs' AND instr(value, ?)"
            " AND (ended IS NULL OR ended > ? OR id IN (SELECT value FROM json_each(?))) LIMIT 1"
        )
        return bool(database.read(sql, [json.dumps(key), since, json.dumps(list(in_use))]))

    def check(self, tree: str, command: str) -> Check | None:
        stored = self._get(f"check:{tree}:{digest(command)}")
        return Check(**stored) if stored else None

    def checks_on(self, tree: str) -> list[Check]:
        """Return the latest verdict of each command that has run on exactly these files."""
        return [Check(**stored) for stored in self._get_all(f"check:{tree}:")]

    def set_check(self, tree: str, check: Check) -> None:
        self._put(f"check:{tree}:{digest(check.command)}", check.model_dump())

    def comparison(self, tree: str, command: str, conditions: str) -> Check | None:
        """Return how this command went, under these conditions, on files that lack the job's change."""
        stored = self._get(f"before:{tree}:{digest(command, conditions)}")
        return Check(**stored) if stored else None

    def set_comparison(self, tree: str, check: Check, conditions: str) -> None:
        self._put(f"before:{tree}:{digest(check.command, conditions)}", check.model_dump(exclude={"output"}))

    def baseline(self) -> Check | None:
        stored = self._get("baseline")
        return Check(**stored) if stored else None

    def set_baseline(self, check: Check | None, inputs: str | None = None) -> None:
        """With a digest of its inputs, later runs and jobs can reuse it."""
        with self._database.transaction():
            self._put("baseline", check and check.model_dump())
            if check and inputs:
                self._put(f"baseline:{inputs}", check.model_dump())

    def baseline_for(self, inputs: str) -> Check | None:
        stored = self._get(f"baseline:{inputs}")
        return Check(**stored) if stored else None

    def baseline_of_another_job(self, owner: int, inputs: str) -> Check | None:
        sql = (
            "SELECT value FROM (SELECT id FROM jobs WHERE owner = ? ORDER BY number DESC LIMIT ?)"
            " CROSS JOIN memos ON job = id AND key = ? LIMIT 1"
        )
        rows = self._database.read(sql, [owner, _BASELINE_JOBS, f"baseline:{inputs}"])
        return Check(**json.loads(rows[0][0])) if rows else None

    # Images in tool results. Each is stored once, however many results hold it.

    def image(self, image_id: str) -> ImageData | None:
        stored = self._get(f"image:{image_id}")
        return ImageData(**stored) if stored else None

    def add_image(self, image_id: str, image: ImageData) -> None:
        self._put(f"image:{image_id}", image.model_dump())

    # Merges

    def protected(self) -> list[list[str]]:
        """Return the `protect` list of every contract so far. Integrators are held to them all."""
        return self._get_all("protect:")

    def add_protected(self, patterns: list[str]) -> None:
        if patterns:
            self._put(f"protect:{digest(patterns)}", patterns)

    def purpose(self, snapshot: str) -> str:
        """Return what an integrator is told that a workflow agent's snapshot was for."""
        return self._get(f"purpose:{snapshot}") or ""

    def set_purpose(self, snapshot: str, purpose: str) -> None:
        self._put(f"purpose:{snapshot}", purpose)

    def settlements(self) -> list[Settlement]:
        """Return the job's own settled conflicts, and those that it took over with `--resume-from`."""
        return [Settlement(commit, inputs) for commit, *inputs in self._get_all("settled:")]

    def add_settlement(self, integrator: str, settlement: Settlement) -> None:
        self._put(f"settled:{integrator}", [settlement.commit, *settlement.inputs])

    # Workflows. A workflow and each of its calls have a key that is the same in every run.

    def workflow_files(self, workflow: str) -> str | None:
        snapshot: str | None = self._get(f"files:{workflow}")
        return snapshot

    def set_workflow_files(self, workflow: str, snapshot: str) -> None:
        self._put(f"files:{workflow}", snapshot)

    def pending_merge(self, workflow: str) -> PendingMerge | None:
        stored = self._get(f"merging:{workflow}")
        return PendingMerge(*stored) if stored else None

    def set_pending_merge(self, workflow: str, merge: PendingMerge | None) -> None:
        self._put(f"merging:{workflow}", merge and list(merge))

    def merge_target(self, call: str) -> str | None:
        """Return the workflow's files as they were when this call's merge first met a conflict."""
        snapshot: str | None = self._get(f"onto:{call}")
        return snapshot

    def set_merge_target(self, call: str, snapshot: str) -> None:
        self._put(f"onto:{call}", snapshot)

    def call_result(self, call: str) -> CallResult | None:
        stored = self._get(f"reply:{call}")
        return CallResult.model_validate(stored) if stored else None

    def call_positions(self) -> dict[str, int]:
        return {stored["key"]: stored["position"] for stored in self._get_all("reply:")}

    def add_call_result(self, call: str, result: CallResult) -> CallResult:
        """Store the result after all others, and return it with its position."""
        with self._database.transaction():
            result = result.model_copy(update={"position": (self._get("replies") or 0) + 1})
            self._put("replies", result.position)
            self._put(f"reply:{call}", {"key": call, **result.model_dump()})
            for tenant in result.blamed:
                self._put(f"blamed:{tenant}", tenant)
        return result

    def blamed_tenants(self) -> list[str]:
        """Return the keys of the tenants that any call's result has named as escalated."""
        return self._get_all("blamed:")

    def script(self, name: str) -> WorkflowScript | None:
        stored = self._get(f"script:{name}")
        return WorkflowScript(**stored) if stored else None

    def set_script(self, name: str, script: WorkflowScript) -> None:
        self._put(f"script:{name}", asdict(script))

    def log_use(self) -> LogUse:
        return LogUse(*self._get("said") or (0, 0))

    def was_logged(self, line: str) -> bool:
        return bool(self._get(f"said:{line}"))

    def mark_logged(self, line: str, use: LogUse) -> None:
        with self._database.transaction():
            self._put(f"said:{line}", True)
            self._put("said", list(use))

    def timeouts(self) -> dict[str, float]:
        """Return the calls that a workflow gave up on, each with the seconds that it had run by then."""
        return dict(filter(None, self._get_all("timeout:")))

    def set_timeout(self, call: str, seconds: float | None) -> None:
        self._put(f"timeout:{call}", None if seconds is None else [call, seconds])

    # What `--resume-from` took over

    def reusable_work(self, call: str) -> ReusableWork | None:
        stored = self._get(f"earlier:{call}")
        return ReusableWork.model_validate(stored) if stored else None

    def all_reusable_work(self) -> list[ReusableWork]:
        return [ReusableWork.model_validate(stored) for stored in self._get_all("earlier:")]

    def reused_settlements(self) -> set[str]:
        """Return the commits of the settlements that were taken over."""
        return {commit for commit, *_ in self._get_all("settled:earlier:")}

    def add_reusable(self, works: Iterable[ReusableWork], settlements: Iterable[Settlement]) -> None:
        """Store the works in their order, which becomes their position."""
        with self._database.transaction():
            for position, work in enumerate(works):
                self._put(f"earlier:{work.key}", work.model_dump() | {"position": position})
            for settlement in settlements:
                self.add_settlement(f"earlier:{settlement.commit}", settlement)

    def _put(self, key: str, value: object) -> None:
        self._database.write(
            "INSERT INTO memos VALUES (?, ?, ?) ON CONFLICT (job, key) DO UPDATE SET value = excluded.value",
            [self._id, key, to_json(value)],
        )

    def _forget(self, pattern: str) -> None:
        self._database.write("DELETE FROM memos WHERE job = ? AND key GLOB ?", [self._id, pattern])

    def _get(self, key: str) -> Any:
        rows = self._database.read("SELECT value FROM memos WHERE job = ? AND key = ?", [self._id, key])
        return json.loads(rows[0][0]) if rows else None

    def _get_all(self, prefix: str) -> list[Any]:
        """Return the values of one family of keys, in the order in which they were first stored."""
        sql = "SELECT value FROM memos WHERE job = ? AND key >= ? AND key < ? ORDER BY rowid"
        return [json.loads(row[0]) for row in self._database.read(sql, [self._id, prefix, prefix + "\U0010ffff"])]


def variable_of(key: str) -> str:
    """Return the name of the variable for a key of `JobState.secrets`."""
    return key.partition("#")[0]

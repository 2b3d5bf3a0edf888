"""The calls of `Client` that are about the daemon as a whole."""

from collections.abc import Callable
from datetime import date
from typing import Literal

from landlordd.client.connection import Connection, error_of
from landlordd.spec.api import AuditEntry, DaemonInfo, Finding, Garbage, Health, QuotaUse
from landlordd.spec.errors import LandlordError
from landlordd.spec.result import Spend
from landlordd.spec.workflows import NamedWorkflow

Progress = Callable[[str], None]


class DaemonCalls:
    connection: Connection

    def info(self) -> DaemonInfo:
        return DaemonInfo.model_validate(self.connection.json("GET", "/v1/daemon"))

    def checks(self) -> list[Finding]:
        """What `doctor` shows."""
        return [Finding.model_validate(row) for row in self.connection.json("GET", "/v1/daemon/checks")]

    def health(self) -> Health:
        """Raises Unavailable unless a job could start now."""
        return Health.model_validate(self.connection.json("GET", "/v1/health"))

    def metrics(self) -> str:
        """In Prometheus's text format."""
        with self.connection.stream("GET", "/v1/metrics") as response:
            return response.read().decode()

    def workflows(self) -> list[NamedWorkflow]:
        """Those that can be run by name."""
        return [NamedWorkflow.model_validate(row) for row in self.connection.json("GET", "/v1/workflows")]

    def usage(self, by: Literal["user", "job", "model"] = "job", since: date | None = None) -> list[Spend]:
        query = {"by": by, "since": _day(since)}
        return [Spend.model_validate(row) for row in self.connection.json("GET", "/v1/usage", query=query)]

    def quota(self) -> QuotaUse:
        return QuotaUse.model_validate(self.connection.json("GET", "/v1/quota"))

    def audit(
        self,
        job: str | None = None,
        *,
        user: str | int | None = None,
        since: date | None = None,
        before: int | None = None,
        limit: int = 100,
    ) -> list[AuditEntry]:
        """Newest first. For the next page, give the last `seq` as `before`."""
        query = {"job": job, "user": user, "since": _day(since), "before": before, "limit": limit}
        return [AuditEntry.model_validate(row) for row in self.connection.json("GET", "/v1/audit", query=query)]

    def gc(self, *, older_than: float | None = None, all_users: bool = False, dry_run: bool = False) -> list[Garbage]:
        """Remove jobs past their retention, or `older_than` days, and whatever no job needs."""
        query = {
            "older_than": None if older_than is None else str(older_than),
            "all_users": all_users,
            "dry_run": dry_run,
        }
        return [Garbage.model_validate(row) for row in self.connection.json("POST", "/v1/gc", query=query)]

    def build_image(self, flavour: str = "default", progress: Progress = lambda _: None) -> str:
        """Returns the image's id. One that is current is not built again."""
        with self.connection.stream("POST", "/v1/images", data={"flavour": flavour}) as response:
            for _, line in response.messages():
                if "error" in line:
                    raise error_of(line["error"])
                if "image" in line:
                    return str(line["image"])
                progress(line["text"])
        raise LandlordError("the build ended with no image: the daemon's log says more")

    def stop_daemon(self) -> list[str]:
        """Returns, once it is gone, the jobs that will go on at its next start."""
        return self.connection.stop_daemon()


def _day(day: date | None) -> str | None:
    return day.strftime("%F") if day else None

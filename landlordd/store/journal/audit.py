"""The audit log: who did what to which job. Nothing removes a row, not even the removal of its job."""

import json

from landlordd.spec.api import AuditEntry
from landlordd.spec.errors import BadInput, NotFound
from landlordd.spec.text import one_line, scrub, some_of
from landlordd.store.journal.database import Database, now

Detail = str | int | float | bool | None

_MAX_CHARS = 500


class AuditLog:
    """This writes and searches the audit table, for all users and jobs."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def record(self, uid: int | None, action: str, job: str | None = None, **details: Detail) -> None:
        """A `uid` of None is the daemon itself. Details that are None are left out, and long ones are cut."""
        kept = {
            name: one_line(value, _MAX_CHARS) if isinstance(value, str) else value
            for name, value in details.items()
            if value is not None
        }
        self._database.write(
            "INSERT INTO audit (time, uid, action, job, owner, details)"
            " VALUES (?, ?, ?, ?, (SELECT owner FROM jobs WHERE id = ?), ?)",
            [now(), uid, action, job, job, json.dumps(scrub(kept))],
        )

    def newest(
        self, viewer: int | None, *, job: str | None, uid: int | None, since: str | None, before: int, limit: int
    ) -> list[AuditEntry]:
        """A viewer sees what was done to their jobs, and what they did to no job. None sees it all."""
        wanted = {"coalesce(owner, uid) = ?": viewer, "job = ?": job, "uid = ?": uid, "time >= ?": since}
        conditions = {sql: value for sql, value in wanted.items() if value is not None} | {"seq < ?": before}
        rows = self._database.read(
            f"SELECT * FROM audit WHERE {' AND '.join(conditions)} ORDER BY seq DESC LIMIT ?",
            [*conditions.values(), limit],
        )
        return [AuditEntry(**dict(row) | {"details": json.loads(row["details"])}) for row in rows]

    def knows(self, job: str) -> bool:
        return bool(self._database.read("SELECT 1 FROM audit WHERE job = ? LIMIT 1", [job]))

    def find_job(self, reference: str, uid: int, viewer: int | None) -> str:
        """As `Jobs.find`, but among all the jobs that there have been."""
        if reference == "last":
            sql = "SELECT job FROM audit WHERE coalesce(owner, uid) = ? AND action = 'submit' ORDER BY seq DESC LIMIT 1"
            for row in self._database.read(sql, [uid]):
                return str(row[0])
        prefix = scrub(reference)
        sql = "SELECT DISTINCT job FROM audit WHERE job >= ? AND job < ? AND owner = coalesce(?, owner) LIMIT 5"
        found = [str(row[0]) for row in self._database.read(sql, [prefix, prefix + "~", viewer])]
        if not found or not prefix:
            raise NotFound(f'no job "{one_line(prefix, 40)}" in the audit log (see: landlordctl audit)')
        if len(found) > 1:
            raise BadInput(f'several jobs start with "{prefix}", such as {some_of(found)}')
        return found[0]

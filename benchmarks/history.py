"""Whether a long history slows the daemon: `ls` and start-up with 10,000 stored jobs against 100.

One real job is run, and its rows and its folder are copied.
"""

import asyncio
import os
import shutil
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.measure import Contender, interleave, meets, print_timings
from landlordd.spec.job import Job
from landlordd.store.journal.database import Database
from landlordd.store.journal.jobs import Jobs
from landlordd.testing import ScriptedModel, bash, claim
from tests.support.daemons import Daemon
from tests.support.engines import contract

FEW, MANY = 100, 10_000
_JOB_COLUMNS = {"jobs": "id", **dict.fromkeys(["memos", "events", "tenants", "entries", "calls", "audit"], "job")}


def fill(daemon: Daemon, total: int) -> None:
    model = daemon.start().client.submit(Job(contracts=[contract("a")])).id
    daemon.client.wait(model)
    daemon.stop()
    with closing(Database(daemon.state_dir / "journal.sqlite")) as database, database.transaction():
        copies = [_copying(database, table, column) for table, column in _JOB_COLUMNS.items()]
        for _ in range(total - 1):
            job = Jobs(database).new_id()
            for sql in copies:
                database.write(sql, [job, model])
            shutil.copytree(daemon.state_dir / "jobs" / model, daemon.state_dir / "jobs" / job, copy_function=os.link)


def _copying(database: Database, table: str, job_column: str) -> str:
    columns = [row["name"] for row in database.read(f"PRAGMA table_info({table})") if not row["pk"]]
    values = ["?" if column == job_column else column for column in columns]
    return f"INSERT INTO {table} ({', '.join(columns)}) SELECT {', '.join(values)} FROM {table} WHERE {job_column} = ?"


async def compare(title: str, turns: dict[int, Contender], rounds: int, between: Contender | None = None) -> bool:
    names = {total: f"{total:,} jobs" for total in turns}
    timings = await interleave({names[total]: turns[total] for total in turns}, rounds, warm_up=1, between=between)
    print_timings(title, timings)
    return meets("times as long", timings[names[MANY]].median / timings[names[FEW]].median, at_most=2)


async def measure(daemons: dict[int, Daemon]) -> bool:
    def each(action) -> dict[int, Contender]:
        return {total: lambda one=daemon: asyncio.to_thread(action, one) for total, daemon in daemons.items()}

    async def stop_all() -> None:
        for daemon in daemons.values():
            daemon.stop()

    met = [await compare("Start-up, until the first answer", each(Daemon.start), 5, stop_all)]
    await stop_all()
    for total, daemon in daemons.items():
        assert len(daemon.start().client.jobs(2 * MANY)) == total
    met.append(await compare("landlordctl ls", each(lambda daemon: daemon.ctl("ls")), 15))
    met.append(await compare("The request behind it", each(lambda daemon: daemon.client.jobs()), 100))
    met.append(await compare("The status of one job", each(lambda daemon: daemon.client.status("last")), 100))
    return all(met)


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model, ExitStack() as stack:
        model.script("<a>", [bash("echo a > a"), claim("done")])
        daemons = {total: Daemon(Path(folder, str(total)), model) for total in (FEW, MANY)}
        for total, daemon in daemons.items():
            stack.callback(daemon.client.stop_daemon)
            fill(daemon, total)
        return 0 if asyncio.run(measure(daemons)) else 1


if __name__ == "__main__":
    sys.exit(main())

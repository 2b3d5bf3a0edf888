"""Finds and opens the snapshot store of each job, and keeps `gc` from those that are being read."""

from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from landlordd.spec.errors import NotFound, WrongState
from landlordd.spec.text import unknown
from landlordd.store.journal.journal import Journal
from landlordd.store.snapshots import Snapshots


@dataclass(frozen=True)
class JobFiles:
    """These are the files of a job's result or of one tenant, with the snapshot that they started from."""

    snapshots: Snapshots
    start: str
    end: str


class JobFolders:
    """Each job has one of these folders, which holds its snapshots."""

    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "jobs"
        self.readers: Counter[str] = Counter()

    def path(self, job: str) -> Path:
        return self._folder / job

    @contextmanager
    def using(self, *jobs: str) -> Iterator[None]:
        """Keep these jobs' files meanwhile. If they are removed, the next collection takes the files."""
        self.readers += Counter(jobs)
        try:
            yield
        finally:
            self.readers -= Counter(jobs)

    @asynccontextmanager
    async def open(self, journal: Journal) -> AsyncIterator[Snapshots]:
        """Raises DamagedStore."""
        submission = journal.state.submission
        has_source = bool(submission.source or submission.follows)
        async with aclosing(await Snapshots.open(self.path(journal.job), has_source=has_source)) as snapshots:
            yield snapshots

    @asynccontextmanager
    async def files(self, journal: Journal, role: str | None = None) -> AsyncIterator[JobFiles]:
        """Open the job's result, or one tenant's latest snapshot. Raises BadInput."""
        start, end = _tenant_files(journal, role) if role else (None, journal.ending().snapshot)
        if end is None:
            whose = f'the tenant "{role}"' if role else f"job {journal.job}"
            raise WrongState(f"{whose} has no files yet (see: landlordctl status {journal.job})")
        with self.using(journal.job):
            async with self.open(journal) as snapshots:
                yield JobFiles(snapshots, start or snapshots.source, end)


def _tenant_files(journal: Journal, role: str) -> tuple[str | None, str | None]:
    records = {record.role: record for record in journal.tenants() if record.listed}
    if role not in records:
        raise NotFound(f"{unknown('tenant', role, records)} in job {journal.job}")
    return records[role].start, records[role].snapshot or records[role].start

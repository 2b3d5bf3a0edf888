"""Every view of a job in one document, fit to be passed on: of bounded size, and with no value of its variables."""

import asyncio
from collections import deque
from collections.abc import Sequence

from landlordd.engine.job_files import JobFolders
from landlordd.engine.views.branch import branch_of
from landlordd.engine.views.masking import with_texts
from landlordd.engine.views.overview import activity_of, checks_of, overview_of
from landlordd.engine.views.results import job_file_of, transcript_of
from landlordd.spec.branch import Branch
from landlordd.spec.errors import WrongState
from landlordd.spec.events import TranscriptLine
from landlordd.spec.result import JobResult
from landlordd.spec.text import head_and_tail, redact
from landlordd.spec.views import Overview, Report, Review
from landlordd.store.journal import queries
from landlordd.store.journal.journal import Journal

_CHARS_PER_TEXT = 6000
_CHARS_OF_TRANSCRIPTS = 12_000_000


async def report_of(journal: Journal, result: JobResult, folders: JobFolders) -> Report:
    spec = journal.state.job
    secrets = [*spec.env.values(), *spec.setup_env.values(), *journal.state.secrets().values()]
    overview = overview_of(journal, result)
    review, branch = await _changes(journal, folders, secrets)
    report = Report(
        overview=overview,
        plan=job_file_of(journal).given(),
        spend=queries.spending(journal),
        checks=checks_of(journal),
        activity=activity_of(journal),
        review=review,
        branch=branch,
        transcripts=await _transcripts(journal, overview, secrets),
    )
    return await asyncio.to_thread(with_texts, report, lambda text: redact(text, secrets)) if secrets else report


async def _changes(
    journal: Journal, folders: JobFolders, secrets: Sequence[str]
) -> tuple[Review | None, Branch | None]:
    try:
        async with folders.files(journal) as files:
            return await files.snapshots.review(files.start, files.end, secrets), await branch_of(journal, files)
    except WrongState:
        return None, None


async def _transcripts(journal: Journal, overview: Overview, secrets: Sequence[str]) -> dict[str, list[TranscriptLine]]:
    def shorten(text: str) -> str:
        return head_and_tail(redact(text, secrets), _CHARS_PER_TEXT)

    speakers = len(overview.tenants) + len(overview.staff) + len(overview.logs)
    excerpts: dict[str, _Excerpt] = {}
    async for batch in transcript_of(journal, None, 0, follow=False):
        for line in (each for each in batch if each.attempt or each.role in overview.logs):
            line.text, line.input = shorten(line.text), with_texts(line.input, shorten)
            if line.role in excerpts:
                excerpts[line.role].add(line)
            else:
                excerpts[line.role] = _Excerpt(line, _CHARS_OF_TRANSCRIPTS // max(speakers, 1))
    return {role: excerpt.lines() for role, excerpt in excerpts.items()}


class _Excerpt:
    """An excerpt holds a transcript's first line, which says what was asked, and as much of its end as fits."""

    def __init__(self, first: TranscriptLine, room: int) -> None:
        self._first = first
        self._room = room
        self._end: deque[tuple[TranscriptLine, int]] = deque()
        self._dropped = 0

    def add(self, line: TranscriptLine) -> None:
        size = len(line.model_dump_json())
        self._end.append((line, size))
        self._room -= size
        while self._room < 0:
            self._room += self._end.popleft()[1]
            self._dropped += 1

    def lines(self) -> list[TranscriptLine]:
        text = f"{self._dropped:,} entries are left out of this report. `landlordctl logs` has them all."
        gap = [self._first.model_copy(update={"kind": "note", "text": text})] if self._dropped else []
        return [self._first, *gap, *(line for line, _ in self._end)]

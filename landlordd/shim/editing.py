"""Replaces text in a file's content whatever its line endings, and says where to look if that fails."""

from __future__ import annotations

import bisect
import heapq
import itertools
import re
from collections import Counter

from landlordd.shim.streams import ServiceError
from landlordd.shim.text_files import with_crlf, with_lf

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterator

MAX_REPLACEMENTS = 100_000
_MAX_GROWTH_BYTES = 16 * 1024 * 1024
_PLACES_SHOWN = 10
_HINT_BYTES = 1200
_COMPARED_LINES = 40
_SEARCHED_LINES = 100_000
_COMPARED_BYTES = 200
_MIN_LIKENESS = 0.5
_WORD = re.compile(rb"\w+")


def replace(content: bytes, old: bytes, new: bytes, *, everywhere: bool) -> tuple[bytes, int]:
    """Return the new content and the number of replacements. Raises ServiceError."""
    if not old:
        raise ServiceError("the text to replace is empty")
    text, old = with_lf(content), with_lf(old)
    starts = list(itertools.islice(_find(text, old, len(old) if everywhere else 1), MAX_REPLACEMENTS + 1))
    if not starts:
        raise ServiceError(f"the text to replace was not found{_nearest(text, old)}")
    if len(starts) > 1 and not everywhere:
        lines = dict.fromkeys(str(text.count(b"\n", 0, start) + 1) for start in starts[:_PLACES_SHOWN])
        raise ServiceError(
            f"the text to replace occurs more than once, at line{'s' * (len(lines) > 1)} {', '.join(lines)}"
            f"{' and later' * (len(starts) > _PLACES_SHOWN)}: give more of what surrounds it, or set replace_all"
        )
    if len(starts) > MAX_REPLACEMENTS or len(starts) * (len(new) - len(old)) > _MAX_GROWTH_BYTES:
        raise ServiceError("the edit is too large: make it with a command")
    return b"".join(_pieces(content, text, starts, len(old), new)), len(starts)


def _find(text: bytes, old: bytes, step: int) -> Iterator[int]:
    start = text.find(old)
    while start >= 0:
        yield start
        start = text.find(old, start + step)


def _pieces(content: bytes, text: bytes, starts: list[int], length: int, new: bytes) -> Iterator[bytes]:
    """`starts` count in `text`, which has no CRLF. Each replacement gets the ending of the line that it starts on."""
    spellings = with_lf(new) if b"\n" in text else new, with_crlf(new)
    offset = 0
    line_end, is_crlf = -1, False
    crlfs = [found - number for number, found in enumerate(_find(content, b"\r\n", 2))]
    for start in starts:
        if crlfs and start > line_end:
            line_end = text.find(b"\n", start)
            newline = line_end if line_end >= 0 else text.rfind(b"\n")
            is_crlf = crlfs[bisect.bisect_right(crlfs, newline) - 1] == newline
            line_end = line_end if line_end >= 0 else len(text)
        yield content[offset : start + bisect.bisect_left(crlfs, start)]
        yield spellings[is_crlf]
        offset = start + length + bisect.bisect_left(crlfs, start + length)
    yield content[offset:]


def _nearest(text: bytes, old: bytes) -> str:
    lines, wanted = text.split(b"\n", _SEARCHED_LINES)[:_SEARCHED_LINES], old.rstrip(b"\n").split(b"\n")
    first = _start_by_equal_lines(lines, wanted[:_COMPARED_LINES])
    if first is None:
        first = _start_by_similar_line(lines, wanted[:_COMPARED_LINES])
    if first is None:
        return ", and nothing is like it"
    shown = b"\n".join(b"%d\t%b" % each for each in enumerate(lines[first : first + len(wanted)], first + 1))
    cut = "…" * (len(shown) > _HINT_BYTES)
    return f". The nearest match is:\n{shown[:_HINT_BYTES].decode(errors='replace')}{cut}"


def _start_by_equal_lines(lines: list[bytes], wanted: list[bytes]) -> int | None:
    """Each line that is equal but for its indentation votes for a start, and a longer line has more votes."""
    places = {line.strip(): index for index, line in enumerate(wanted) if _WORD.search(line)}
    votes: Counter[int] = Counter()
    for number, line in enumerate(map(bytes.strip, lines)):
        if line in places:
            votes[max(number - places[line], 0)] += len(line)
    return votes.most_common(1)[0][0] if votes else None


def _start_by_similar_line(lines: list[bytes], wanted: list[bytes]) -> int | None:
    """Shared words pick a few lines, since comparing every line would be slow."""
    from difflib import SequenceMatcher

    longest = max(wanted, key=len)
    words = set(_WORD.findall(longest[:_COMPARED_BYTES]))

    def shared_words(number: int) -> int:
        return len(words.intersection(_WORD.findall(lines[number][:_COMPARED_BYTES])))

    def likeness(number: int) -> float:
        return SequenceMatcher(None, longest.strip()[:_COMPARED_BYTES], lines[number].strip()[:_COMPARED_BYTES]).ratio()

    best = max(heapq.nlargest(50, range(len(lines)), key=shared_words), key=likeness)
    return max(best - wanted.index(longest), 0) if likeness(best) >= _MIN_LIKENESS else None

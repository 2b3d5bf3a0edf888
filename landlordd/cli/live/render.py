"""Renders a board as lines that fit a terminal. It does no I/O, and colour only repeats what the words say."""

import math
from collections import Counter
from dataclasses import dataclass

from rich.text import Text

from landlordd.cli.live.board import Board, Row
from landlordd.cli.live.graph import gutter, in_order
from landlordd.spec.format import dollars, duration
from landlordd.spec.states import JobStatus, TenantStatus
from landlordd.spec.text import defuse, one_line, some_of

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MARKS = {
    TenantStatus.PENDING: ("○", "dim"),
    TenantStatus.RUNNING: ("", "cyan"),
    TenantStatus.COMPLETE: ("✔", "green"),
    TenantStatus.ESCALATED: ("✘", "red"),
    TenantStatus.CANCELLED: ("-", "yellow"),
}
_URGENCY = [
    TenantStatus.RUNNING,
    TenantStatus.ESCALATED,
    TenantStatus.PENDING,
    TenantStatus.COMPLETE,
    TenantStatus.CANCELLED,
]
_MAX_ROWS = 30
_MAX_PIPS = 6
_BAR = 10
_WIDE = 96
_NARROW = 60
_GAP = Text("  ")


@dataclass(frozen=True)
class Frame:
    """A frame is the size and the time for which a board is drawn."""

    width: int
    height: int
    now: float

    @property
    def spinner(self) -> str:
        return _SPINNER[int(self.now * 8) % len(_SPINNER)]


def draw(board: Board, frame: Frame) -> list[Text]:
    """Return no more lines than the frame is high, and none wider than it."""
    top = [_heading(board, frame), *_notices(board, frame)]
    lines = [*top, *_table(board, frame, min(frame.height - len(top), _MAX_ROWS))][: frame.height]
    for line in lines:
        line.rstrip()
        line.truncate(frame.width, overflow="ellipsis")
    return lines


def _text(untrusted: str, style: str = "") -> Text:
    return Text(defuse(one_line(untrusted, 400)), style)


def _heading(board: Board, frame: Frame) -> Text:
    result = board.result
    is_waiting = result.status == JobStatus.WAITING
    parts = [
        Text.assemble(("?", "yellow") if is_waiting else (frame.spinner, "cyan"), (f" Job {result.id}", "bold")),
        Text(f"{'queued' if result.queued else result.status} {duration(frame.now - board.began)}"),
    ]
    if board.rows and frame.width >= _NARROW:
        parts.append(Text(f"{board.tally()[TenantStatus.COMPLETE]:,}/{len(board.rows):,} complete"))
    spent, cap = result.cost.dollars, result.max_dollars
    heading = _GAP.join([*parts, Text(f"{dollars(spent)} of {dollars(cap)}" if cap else dollars(spent))])
    return Text.assemble(heading, " ", _bar(spent / cap)) if cap and heading.cell_len + _BAR < frame.width else heading


def _bar(share: float) -> Text:
    full = min(math.ceil(share * _BAR), _BAR)
    colour = "green" if share < 0.75 else "yellow" if share < 0.9 else "red"
    return Text.assemble(("━" * full, colour), ("─" * (_BAR - full), "dim"))


def _notices(board: Board, frame: Frame) -> list[Text]:
    notices = []
    if board.wait and board.wait.time > frame.now:
        notices.append(_text(f"waiting up to {duration(board.wait.time - frame.now)}: {board.wait.text}", "yellow"))
    if board.result.queued:
        notices.append(Text("waiting for a free slot", "yellow"))
    if board.phase:
        notices.append(_text(f"phase: {board.phase}", "bold"))
    if board.stage:
        notices.append(Text.assemble((f"{duration(frame.now - board.stage.time)} ", "dim"), _text(board.stage.text)))
    return [_GAP + notice for notice in notices]


def _table(board: Board, frame: Frame, available: int) -> list[Text]:
    if available < 1 or not board.rows:
        return []
    rows = [board.rows[role] for role in in_order({role: row.depends_on for role, row in board.rows.items()})]
    if len(rows) <= available:
        lines = gutter({row.role: row.depends_on for row in rows}, frame.width // 16)
        return _aligned(rows, lines or [" "] * len(rows), board, frame)
    chosen = {row.role for row in sorted(rows, key=_rank)[: available - 1]}
    shown = [row for row in rows if row.role in chosen]
    hidden = Counter(row.status for row in rows if row.role not in chosen)
    rest = ", ".join(f"{hidden[status]:,} {status}" for status in _URGENCY if hidden[status])
    return [*_aligned(shown, [" "] * len(shown), board, frame), Text(f"  … {'and ' if shown else ''}{rest}", "dim")]


def _rank(row: Row) -> tuple[int, float]:
    """Rank rows for display: first those that run or failed, then the next to start, then the latest done."""
    return _URGENCY.index(row.status), -(row.ended or 0) if row.status != TenantStatus.RUNNING else 0


def _aligned(rows: list[Row], lines: list[str], board: Board, frame: Frame) -> list[Text]:
    table = [_cells(row, frame) for row in rows]
    widths = [max(cell.cell_len for cell in column) for column in zip(*table, strict=True)]
    drawn = []
    for row, line, cells in zip(rows, lines, table, strict=True):
        for cell, width in zip(cells, widths, strict=True):
            cell.pad_right(width - cell.cell_len)
        columns = [*(cell for cell in cells if cell), _doing(row, board)]
        drawn.append(Text.assemble((line, "dim"), " ", _GAP.join(columns)))
    return drawn


def _cells(row: Row, frame: Frame) -> list[Text]:
    mark, style = _MARKS[row.status]
    role = _text(row.role, "bold" if row.status == TenantStatus.RUNNING else "")
    role.truncate(max(frame.width // 5, 8), overflow="ellipsis")
    is_retry = row.status == TenantStatus.RUNNING and row.attempt > 1
    gave_up = row.status == TenantStatus.ESCALATED and row.gave_up
    cells = [
        Text.assemble((mark or frame.spinner, style), " ", role),
        Text(f"attempt {row.attempt}", "yellow") if is_retry else Text("gave up" if gave_up else row.status, style),
        _checkpoints(row, frame),
        Text(dollars(row.dollars) if row.attempt else ""),
        Text(_time_taken(row, frame.now), "dim"),
    ]
    return cells if frame.width >= _NARROW else cells[:2]


def _checkpoints(row: Row, frame: Frame) -> Text:
    owed = [name for name in row.checkpoints if name not in row.passed]
    done = len(row.checkpoints) - len(owed)
    if len(row.checkpoints) > _MAX_PIPS:
        cell = Text(f"{done}/{len(row.checkpoints)}")
    else:
        cell = Text.assemble(("■" * done, "green"), ("□" * len(owed), "dim"))
    if row.checkpoints and frame.width >= _WIDE:
        cell = Text.assemble(cell, " ", _text(owed[0] if owed else row.checkpoints[-1], "dim"))
        cell.truncate(frame.width // 6, overflow="ellipsis")
    return cell


def _time_taken(row: Row, now: float) -> str:
    until = now if row.status == TenantStatus.RUNNING else row.ended
    return duration(until - row.began) if row.began and until else ""


def _doing(row: Row, board: Board) -> Text:
    if row.status == TenantStatus.COMPLETE:
        return _text(row.objective, "dim")
    if row.status == TenantStatus.RUNNING:
        return _text(row.doing) or _text(row.objective, "dim")
    if row.status != TenantStatus.PENDING:
        return _text(row.reason)
    dependencies = (board.rows.get(role) for role in row.depends_on)
    unfinished = [each.role for each in dependencies if each and each.status != TenantStatus.COMPLETE]
    return _text(f"after {some_of(unfinished, 5)}" if unfinished else row.objective, "dim")

"""Small pieces of text that several commands print. `ls` loads this, so it stays light."""

from collections.abc import Sequence

QUOTE = "    |"


def dollars(amount: float) -> str:
    """Show cents, and more digits for the small sums that single calls cost."""
    return f"${amount:,.2f}" if amount >= 0.1 or round(amount, 2) == amount else f"${amount:.4f}"


def duration(seconds: float) -> str:
    """Show a time as a stopwatch does: 0:07, 12:34 or 1:02:03."""
    minutes, rest = divmod(max(int(seconds), 0), 60)
    return f"{minutes}:{rest:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def line_counts(insertions: int, deletions: int, *, binary: bool = False) -> str:
    """Show the size of a change, as in +12 -3."""
    return "binary" if binary else f"+{insertions:,} -{deletions:,}"


def table(rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    """Lay out left-aligned columns. The last one is not padded, so it can be of any width."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        (indent + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))).rstrip()
        for row in rows
    ]


def quoted_tail(text: str, max_lines: int = 15) -> list[str]:
    """Quote the end of some output behind a bar, so that none of it can be mistaken for a line of ours."""
    lines = text.strip().split("\n") if text.strip() else []
    dropped = [f"… {count(len(lines) - max_lines, 'line')} before"] if len(lines) > max_lines else []
    return [f"{QUOTE} {line[:300]}".rstrip() for line in dropped + lines[-max_lines:]]

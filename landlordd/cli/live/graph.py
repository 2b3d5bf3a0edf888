"""Draws dependencies as lines beside a list that has one row for each tenant.

╭─── storage        A line begins at ╭ or ┬, runs down, and points to each tenant that waits for that one.
│╭── validation
╰┼─▸ server
 ╰─▸ docs
"""

from collections.abc import Mapping, Sequence

Needs = Mapping[str, Sequence[str]]
"""This maps each role to the roles that it depends on."""

# The key says whether the line goes up, goes down, and is met from the left. Each goes on to the right.
_JOINTS = {
    (False, True, False): "╭",
    (False, True, True): "┬",
    (True, True, False): "├",
    (True, True, True): "┼",
    (True, False, False): "╰",
    (True, False, True): "┴",
}


def in_order(needs: Needs) -> list[str]:
    """Keep the given order, except that a role moves down until it follows all of its dependencies."""
    placed: dict[str, None] = {}
    waiting: dict[str, list[str]] = {}
    ready = list(reversed(list(needs)))
    while ready:
        role = ready.pop()
        if missing := next((each for each in needs[role] if each in needs and each not in placed), None):
            waiting.setdefault(missing, []).append(role)
        else:
            placed[role] = None
            ready += reversed(waiting.pop(role, []))
    return list(placed)


def gutter(needs: Needs, max_lanes: int) -> list[str] | None:
    """Return one string for each role, all of one width, or None if there are no lines or too many.

    `needs` must be in order.
    """
    last_user = {needed: role for role, all_needed in needs.items() for needed in all_needed if needed in needs}
    lanes: list[str | None] = [None] * max_lanes
    rows, width = [], 0
    for role, needed in needs.items():
        above = lanes
        lanes = [None if owner is None or last_user[owner] == role else owner for owner in above]
        if role in last_user:
            if None not in above:
                return None
            lanes[above.index(None)] = role
            width = max(width, above.index(None) + 1)
        rows.append(_row(above, lanes, {role, *needed}))
    if not width:
        return None
    return [row[:width] + _tip(row, needed) for row, needed in zip(rows, needs.values(), strict=True)]


def _row(above: list[str | None], below: list[str | None], joined: set[str]) -> str:
    row, is_under_way = "", False
    for upper, lower in zip(above, below, strict=True):
        if upper in joined or lower in joined:
            row += _JOINTS[upper is not None, lower is not None, is_under_way]
            is_under_way = True
        else:
            row += "│" if upper else "─" if is_under_way else " "
    return row


def _tip(row: str, needed: Sequence[str]) -> str:
    return "─▸" if needed else "──" if row.strip("│ ") else "  "

"""Draws the share of tasks solved against the cost of a try, as SVG."""

import math
from collections.abc import Iterator, Sequence

from landlordd.client.evaluation.findings import name_of
from landlordd.client.evaluation.scores import Score
from landlordd.dashboard.markup import Markup, element
from landlordd.spec.format import dollars
from landlordd.spec.text import one_line

_WIDTH, _HEIGHT = 620, 370
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 595, 16, 320
_LINE_HEIGHT = 15
_LETTER_WIDTH = 7
_MAX_LABEL = 32


def cost_plot(scores: Sequence[Score]) -> Markup | None:
    """Each configuration with a grade is a dot, and its interval a bar. Returns None if there is no such dot."""
    points = [
        (score, score.dollars_per_try, score.rate, score.interval)
        for score in scores
        if score.dollars_per_try is not None and score.rate is not None and score.interval and not score.control
    ]
    if not points:
        return None
    ticks = _ticks(max(cost for _, cost, _, _ in points))
    marks: list[Markup] = []
    labels: list[tuple[float, float, float]] = []
    for score, cost, rate, (low, high) in sorted(points, key=lambda point: -point[2]):
        x, name = _x(cost, ticks[-1]), one_line(score.name, _MAX_LABEL)
        width = len(name) * _LETTER_WIDTH
        is_flipped = x + 10 + width > _WIDTH
        start = x - 10 - width if is_flipped else x + 10
        y = _free_height(start, start + width, _y(rate), labels)
        labels.append((start, start + width, y))
        marks.append(
            element(
                "g.point",
                element("title", f"{name_of(score)}: {rate:.0%} solved, {dollars(cost)} for each try"),
                element("path", d=f"M{x - 4:.1f} {_y(high):.1f}h8m-4 0V{_y(low):.1f}m-4 0h8"),
                element("circle", cx=x, cy=_y(rate), r=5),
                element(
                    "text", name, x=x + (-10 if is_flipped else 10), y=y, text_anchor="end" if is_flipped else None
                ),
            )
        )
    described = "The share of tasks solved against the dollars for each try"
    return element(
        "svg.cost-plot", *_axes(ticks), *marks, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=described
    )


def _x(cost: float, highest: float) -> float:
    return _LEFT + (_RIGHT - _LEFT) * cost / highest


def _y(rate: float) -> float:
    return _BOTTOM - (_BOTTOM - _TOP) * rate


def _ticks(highest: float) -> list[float]:
    """Return round amounts from zero to just past `highest`."""
    least = max(highest / 5, 0.0001) if highest else 0.01
    power = 10.0 ** math.floor(math.log10(least))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    return [round(index * step, 4) for index in range(int(highest / step) + 2)]


def _free_height(start: float, end: float, y: float, labels: Sequence[tuple[float, float, float]]) -> float:
    """Move a label down until it covers none of those that are placed."""
    for other_start, other_end, other_y in sorted(labels, key=lambda label: label[2]):
        if start < other_end and other_start < end and abs(y - other_y) < _LINE_HEIGHT:
            y = other_y + _LINE_HEIGHT
    return y


def _axes(ticks: Sequence[float]) -> Iterator[Markup]:
    for rate in (0, 0.25, 0.5, 0.75, 1):
        yield element("line", x1=_LEFT, x2=_RIGHT, y1=_y(rate), y2=_y(rate))
        yield element("text", f"{rate:.0%}", x=_LEFT - 10, y=_y(rate), text_anchor="end")
    for cost in ticks:
        yield element("text", dollars(cost), x=_x(cost, ticks[-1]), y=_BOTTOM + 18, text_anchor="middle")
    yield element("text", "Dollars for each try", x=(_LEFT + _RIGHT) / 2, y=_BOTTOM + 40, text_anchor="middle")
    yield element("text", "Solved", transform=f"translate(8 {_y(0.5):g}) rotate(-90)", text_anchor="middle")

"""Draws `{title: {contender: median}}`, in milliseconds on stdin, as bars in the named file. Null is a failure."""

import json
import sys

from matplotlib import pyplot

OURS, THEIRS, UNISOLATED = "#0b7a75", "#8a94a0", "#d5d9de"


def draw(panels: dict[str, dict[str, float | None]], path: str) -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "landlord", "font.size": 9})
    figure, grid = pyplot.subplots((len(panels) + 1) // 2, 2, figsize=(9.5, 6), layout="constrained")
    for axes in grid.flat:
        axes.set_axis_off()
    for axes, (title, timings) in zip(grid.flat, panels.items(), strict=False):
        medians = [median or 0 for median in timings.values()]
        colours = [{"Landlord": OURS, "bare subprocess": UNISOLATED}.get(name, THEIRS) for name in timings]
        bars = axes.barh(list(timings), medians, color=colours)
        axes.bar_label(
            bars, [f"{each:,.{1 if each < 100 else 0}f} ms" if each else "failed" for each in medians], padding=4
        )
        axes.set_axis_on()
        axes.set(xticks=[], xlim=(0, 1.25 * max(medians)))
        axes.set_title(title, loc="left", fontweight="bold")
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    draw(json.load(sys.stdin), sys.argv[1])

"""Makes docs/pictures/live-view.svg: runs the demo in a pseudo-terminal, and draws one moment of it.

python -m scripts.picture_live_view
"""

import itertools
import os
import subprocess
import tempfile
from html import escape
from pathlib import Path

import pyte

from tests.support.daemons import LANDLORDCTL
from tests.support.terminals import Terminal

PICTURE = Path(__file__).parents[1] / "docs/pictures/live-view.svg"
COLUMNS, ROWS = 110, 40
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 16.4, 16
COLOURS = {
    "default": "#e6edf3",
    "brightblack": "#8b949e",
    "red": "#ff7b72",
    "green": "#56d364",
    "brown": "#e3b341",
    "cyan": "#56d4dd",
}


def capture() -> pyte.Screen:
    env = {name: value for name, value in os.environ.items() if name not in ("CI", "NO_COLOR", "COLUMNS", "LINES")}
    with tempfile.TemporaryDirectory() as folder:

        def spawn(**options: object) -> subprocess.Popen[bytes]:
            return subprocess.Popen([LANDLORDCTL, "demo"], cwd=folder, env=env | {"TERM": "xterm"}, **options)

        terminal = Terminal(spawn, COLUMNS, ROWS)
        terminal.until(
            r"storage +running .* (\$ python|claims)", "validation +complete", "was rejected", "docs +running"
        )
        moment = terminal.raw
        terminal.finish()
        terminal.close()
    screen = pyte.Screen(COLUMNS, ROWS)
    # pyte knows grey, but not faint.
    pyte.ByteStream(screen).feed(moment.replace(b"\x1b[2m", b"\x1b[90m"))
    return screen


def spans(screen: pyte.Screen, y: int) -> str:
    """Each character has its own x, so that the columns hold in any font."""
    line, drawn = screen.buffer[y], []
    inked = (x for x in range(COLUMNS) if line[x].data.strip())
    for (colour, is_bold), run in itertools.groupby(inked, lambda x: (line[x].fg, line[x].bold)):
        columns = list(run)
        places = " ".join(f"{MARGIN + x * CELL_WIDTH:g}" for x in columns)
        text = escape("".join(line[x].data for x in columns))
        weight = ' font-weight="bold"' if is_bold else ""
        drawn.append(f'<tspan x="{places}" fill="{COLOURS[colour]}"{weight}>{text}</tspan>')
    return "".join(drawn)


def as_svg(screen: pyte.Screen) -> str:
    first = next(y for y, line in enumerate(screen.display) if line.startswith("Goal:"))
    rows = range(first, screen.cursor.y + 1)
    size = f'width="{2 * MARGIN + COLUMNS * CELL_WIDTH:g}" height="{2 * MARGIN + len(rows) * CELL_HEIGHT:g}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-size="14"'
            ' font-family="DejaVu Sans Mono, Menlo, Consolas, monospace">',
            "<title>The live view of landlordctl, during the demo</title>",
            f'<rect {size} rx="8" fill="#0d1117"/>',
            *(f'<text y="{MARGIN + (y - first + 0.8) * CELL_HEIGHT:g}">{spans(screen, y)}</text>' for y in rows),
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    PICTURE.write_text(as_svg(capture()), encoding="utf-8")

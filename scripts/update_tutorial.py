"""Runs the commands of docs/tutorial.md, and writes their output into the page.

python -m scripts.update_tutorial
"""

import tempfile
from pathlib import Path

from tests.support.tutorial import PAGE, follow, steps_of


def main() -> None:
    page = PAGE.read_text(encoding="utf-8")
    steps = steps_of(page)
    with tempfile.TemporaryDirectory() as home:
        runs = follow(steps, Path(home).resolve())
    for step, ran in reversed(list(zip(steps, runs, strict=True))):
        if step["output"] is not None:
            page = page[: step.start("output")] + ran.output + page[step.end("output") :]
    PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()

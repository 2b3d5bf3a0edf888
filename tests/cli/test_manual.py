"""docs/cli.md names every command."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_manual_lists_every_command():
    commands = {path.stem for path in (ROOT / "landlordd/cli/commands").glob("[a-z]*.py")}
    tables = (ROOT / "docs/cli.md").read_text().split("## Commands")[1].split("## ")[0]
    first_cells = re.findall(r"^\| (`.*?) \|", tables, re.MULTILINE)
    assert set(re.findall(r"`([a-z]+)", " ".join(first_cells))) == commands

"""docs/cli.md names every command, and docs/tools.md every tool of the MCP server."""

import re
from pathlib import Path

from landlordd.cli.mcp_server import create_server

ROOT = Path(__file__).parents[2]


def test_the_manual_lists_every_command():
    commands = {path.stem for path in (ROOT / "landlordd/cli/commands").glob("[a-z]*.py")}
    tables = (ROOT / "docs/cli.md").read_text().split("## Commands")[1].split("## ")[0]
    first_cells = re.findall(r"^\| (`.*?) \|", tables, re.MULTILINE)
    assert set(re.findall(r"`([a-z]+)", " ".join(first_cells))) == commands


async def test_the_manual_lists_every_tool_of_the_mcp_server_and_names_its_inputs():
    section = (ROOT / "docs/tools.md").read_text().partition("## Landlord as an MCP server")[2]
    tools = await create_server().list_tools()

    assert set(re.findall(r"^\| `(\w+)`", section, re.MULTILINE)) == {tool.name for tool in tools}
    assert {name for tool in tools for name in tool.input_schema["properties"]} <= set(re.findall(r"`(\w+)", section))

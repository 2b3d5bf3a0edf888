"""Runs every Python example of the README and the docs, in a small project, against an agreeable model.

A block that defines `run(wf)` and imports nothing of Landlord's is a workflow script. Any other is a program,
which may `await` at its top level and sees the names of the blocks above it.
"""

import ast
import asyncio
import functools
import inspect
import operator
import re
from pathlib import Path

import pytest

from landlordd import JobResult, run_workflow_script
from landlordd.testing import bash, call, plan, say, verdict
from tests.support.repositories import repository

ROOT = Path(__file__).parents[2]
PROJECT = {"README.md": "# Reports\n", "report.py": "print('report')\n", "a.py": "", "b.py": ""}
ARGS = {}
"""For the workflow scripts of a page, in place of a list of two paths."""


def blocks_of(page):
    """Each is padded with blank lines, so that a traceback gives the page's own line."""
    text = (ROOT / page).read_text()
    found = re.finditer(r"(?ms)^( *)```py(?:thon)?\n(.*?)^\1```", text)
    return ["\n" * text.count("\n", 0, each.start(2)) + re.sub(f"(?m)^{each[1]}", "", each[2]) for each in found]


PAGES = [page for page in ["README.md", *sorted(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))] if blocks_of(page)]


def example_of(schema):
    if "enum" in schema:
        return schema["enum"][0]
    match schema.get("type", "object"):
        case "object":
            return {name: example_of(inner) for name, inner in schema.get("properties", {}).items()}
        case "array":
            return [example_of(schema.get("items", {}))] * schema.get("minItems", 1)
        case "integer" | "number":
            return schema.get("minimum", 1)
        case "boolean":
            return True
        case _:
            return "a.py"


def agreeable(request):
    """Claims all that it owes at once."""
    if "emit_plan" in request.tools:
        return plan({"role": "all", "objective": "Do it all"})
    if "emit_verdict" in request.tools:
        return verdict(True)
    owed = [tool for name, tool in request.tools.items() if name.startswith(("emit_checkpoint__", "structured_output"))]
    calls = [call(tool["name"], example_of(tool["input_schema"])) for tool in owed]
    return functools.reduce(operator.add, calls, say("Done."))


class Names(dict):
    """The globals of a page. Every job whose result is given a name must have ended well, if it has ended."""

    def __setitem__(self, name, value):
        if isinstance(value, JobResult) and value.status.has_ended:
            assert value.status == "complete", value.reason
        super().__setitem__(name, value)


def test_the_pages_are_found():
    assert {"docs/python.md", "docs/testing.md", "docs/tools.md"} <= set(PAGES)


@pytest.fixture
def repo(tmp_path, plain_git):
    return repository(tmp_path / "repo", {path: text.encode() for path, text in PROJECT.items()})


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.e2e
def test_the_examples_run(page, home, model, idle_daemon, monkeypatch, request):
    monkeypatch.chdir(home.source(PROJECT))
    if any("from_issues(" in block for block in blocks_of(page)):
        monkeypatch.chdir(request.getfixturevalue("repo"))
        for name in ("one", "two"):
            request.getfixturevalue("hub").add_issue(f"Add {name}.txt", "")
            model.script(f"Add {name}.txt", [bash(f"touch {name}.txt"), call("finish", {"summary": "Added."})])
    model.script("", agreeable)
    names = Names(__name__="__main__")
    for block in blocks_of(page):
        if "Client(" in block and not idle_daemon.process:
            monkeypatch.setenv("LANDLORD_SOCKET", str(idle_daemon.start().socket))
        if re.search(r"(?m)^async def run\(wf", block) and "landlordd" not in block:
            names["result"] = asyncio.run(run_workflow_script(block, ARGS.get(page, ["a.py", "b.py"]), source="."))
        elif inspect.iscoroutine(rest := eval(compile(block, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)):
            asyncio.run(rest)

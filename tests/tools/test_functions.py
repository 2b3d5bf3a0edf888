"""Tools made from Python functions."""

import asyncio
import functools
import os
import sys
import threading
from datetime import date
from operator import add
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from landlordd import BadInput, BlockingSandbox, Refused, Sandbox, ToolError, orchestrate, standard_tools, tool
from landlordd.agent.tools.tool import MAX_RESULT_CHARS
from landlordd.agent.tools.toolbox import Toolbox
from landlordd.spec.settings import Settings
from landlordd.testing import call, claim
from tests.support.engines import contract, until


class Span(BaseModel):
    since: date


@tool
def sales(span: Span, schema: Annotated[str, Field(description="Of the database.")], unit: Literal["a", "b"] = "a"):
    """Sales since a day."""
    return {"year": span.since.year, "day": span.since, "schema": schema, "unit": unit}


def test_the_schema_comes_from_the_signature_and_the_function_can_still_be_called():
    assert (sales.name, sales.description) == ("sales", "Sales since a day.")
    assert sales.input_schema["required"] == ["span", "schema"]
    assert sales.input_schema["properties"] == {
        "span": {"$ref": "#/$defs/Span"},
        "schema": {"type": "string", "description": "Of the database."},
        "unit": {"type": "string", "enum": ["a", "b"], "default": "a"},
    }
    assert sales(Span(since=date(2020, 1, 1)), "main")["year"] == 2020


def test_every_spelling_makes_a_tool():
    def look(sandbox, key: "str", most: int = Field(3, ge=1)): ...

    spellings = [tool(look), tool()(look), tool("a")(look), tool(name="b")(look), tool(functools.partial(look))]

    assert [each.name for each in spellings] == ["look", "look", "a", "b", "look"]
    assert spellings[0].input_schema["properties"] == {
        "key": {"type": "string"},
        "most": {"type": "integer", "minimum": 1, "default": 3},
    }


def takes_a_lock(lock: threading.Thread): ...
def takes_anything(*words: str): ...
def takes_the_unknown(thing: "Unknown"): ...  # noqa: F821
def bash(command: str): ...


@pytest.mark.parametrize(
    ("tools", "complaint"),
    [
        ([lambda: 1], "cannot name a tool"),
        ([takes_a_lock], "JSON cannot fill"),
        ([takes_anything], "passed by name"),
        ([takes_the_unknown], "Unknown"),
        ([bash], "Landlord's own"),
        ([tool("emit_checkpoint__x")(bash)], "Landlord's own"),
        ([sales, tool("sales")(bash)], "two are named"),
    ],
)
def test_what_cannot_be_a_tool_is_refused(tools, complaint):
    with pytest.raises(BadInput, match=complaint):
        Toolbox(Settings(), tools)


def test_the_settings_name_functions_in_modules_and_files(tmp_path):
    (tmp_path / "ours.py").write_text("def a(): ...\ndef b(): ...\nboth = [a, b]")

    tools = Toolbox(Settings(tools=["os:getcwd", f"{tmp_path}/ours.py:both"]))

    assert list(tools)[-3:] == ["getcwd", "a", "b"]
    for reference in ("os", "no_such_module:f", "os:nothing", f"{tmp_path}/ours.py:c", f"{tmp_path}/none.py:a"):
        with pytest.raises(BadInput, match=reference):
            Toolbox(Settings(tools=[reference]))


async def test_whatever_a_tool_does_the_model_gets_an_answer(home, model):
    let_go = threading.Event()

    def fail(how: str):
        raise {"value": ValueError("no rows"), "told": ToolError("Ask again."), "stop": StopIteration()}[how]

    async def leave(cancelled: bool):
        if cancelled:
            raise asyncio.CancelledError
        sys.exit(3)

    def hang():
        let_go.wait()

    @tool(timeout=0.1)
    async def stubborn():
        while not let_go.is_set():
            await asyncio.gather(asyncio.shield(asyncio.sleep(0.01)), return_exceptions=True)

    def flood():
        return "\ud800" + "x" * 5_000_000

    answers = [
        (call("sales", span={"since": "2020-02-03"}, schema="s"), False, '{"year":2020,"day":"2020-02-03",'),
        (call("sales", span={"since": "soon"}, schema="s"), True, "Wrong input for sales. span.since: "),
        (call("fail", how="value"), True, "fail raised ValueError: no rows"),
        (call("fail", how="told"), True, "Ask again."),
        (call("fail", how="stop"), True, "fail raised RuntimeError"),
        (call("leave", cancelled=False), True, "leave raised SystemExit: 3"),
        (call("leave", cancelled=True), True, "leave was cancelled"),
        (call("hang"), True, "hang timed out after 1 seconds"),
        (call("stubborn"), True, "stubborn timed out after 0.1 seconds"),
        (call("getcwd"), False, os.getcwd()),
        (call("flood"), False, "\ufffdxxx"),
    ]
    model.script("<a>", [functools.reduce(add, [each[0] for each in answers]), claim("done")])

    home.config.write_text('tools = ["os:getcwd"]')

    try:
        tools = [sales, fail, leave, hang, stubborn, flood]
        result = await orchestrate([contract("a")], tools=tools, limits={"command_timeout": 1})
    finally:
        let_go.set()

    heard = model.requests[1].results
    assert result.status == "complete"
    for got, (_, is_error, start) in zip(heard, answers, strict=True):
        assert (got.is_error, got.text[: len(start)]) == (is_error, start)
    assert len(heard[-1].text) < MAX_RESULT_CHARS + 100


async def test_a_tool_works_in_the_tenants_container_until_its_call_ends(home, model, tmp_path):
    go_on, refusals = threading.Event(), []

    async def stamp(text: str, box: Sandbox):
        await box.write_text("stamp", text)
        return await box.run("cat stamp; exit 4")

    def copy(path: str, sandbox: BlockingSandbox):
        sandbox.write_text("copy", sandbox.read_text(path))

    @tool(timeout=0.1)
    def late(sandbox):
        go_on.wait()
        try:
            sandbox.write_text("late", "")
        except Refused as error:
            refusals.append(error)

    async def wake():
        go_on.set()
        await until(lambda: refusals)

    calls = call("stamp", text="hi") + call("copy", path="stamp") + call("copy", path="/etc/passwd")
    model.script("<a>", [calls + call("late") + call("wake"), claim("done")])

    await orchestrate([contract("a")], tools=[stamp, copy, late, wake], out=tmp_path / "out")

    results = model.requests[1].results
    assert [each.is_error for each in results] == [True, False, True, True, False]
    assert results[0].text.startswith("hi\n[exit status 4]\n[New files")
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == {"stamp": "hi", "copy": "hi"}


async def test_types_and_lists_decide_who_gets_a_custom_tool(home, model):
    ran = []

    def db_read():
        ran.append("read")

    def db_write():
        ran.append("write")

    model.script("<", [call("db_write") + claim("done")])
    standard = [each.name for each in standard_tools()]
    wanted = {
        "plain": ({}, [*standard, "db_read", "db_write"]),
        "denied": ({"tools_allowed": ["db_*"], "tools_denied": ["db_write"]}, ["db_read"]),
        "explorer": ({"agent_type": "Explore", "tools_denied": ["file_*"]}, ["web_fetch"]),
        "analyst": ({"agent_type": "analyst"}, ["db_read"]),
    }

    await orchestrate(
        [contract(role, **fields) for role, (fields, _) in wanted.items()],
        tools=[db_read, db_write],
        network=["example.com"],
        agent_types={"analyst": {"tools": ["db_read"]}},
    )

    for role, (_, tools) in wanted.items():
        assert list(model.requests_for(f"<{role}>")[0].tools) == [*tools, "emit_checkpoint__done", "give_up"]
    assert ran == ["write"]

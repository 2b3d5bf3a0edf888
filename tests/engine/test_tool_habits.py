"""The calls that models make by habit, and the files that they meet."""

import io
import json
import re
from functools import reduce
from operator import add

import pytest
from PIL import Image

from landlordd import tool
from landlordd.agent.conversation import Conversation
from landlordd.agent.tools.images import MAX_IMAGE_BYTES, result_of_parts
from landlordd.agent.tools.offer import CALL_TOOL, FIND_TOOLS, definitions, with_mcp_on_demand
from landlordd.agent.tools.tool import Tool, ToolError, ToolResult
from landlordd.agent.tools.toolbox import Toolbox
from landlordd.agent.transcript import lines_of
from landlordd.spec.errors import BadInput
from landlordd.spec.places import read_config
from landlordd.spec.settings import Settings
from landlordd.spec.text import unknown
from landlordd.testing import Hold, bash, call, claim, write
from tests.support.engines import contract

pytestmark = [pytest.mark.fast, pytest.mark.slow]


async def results_of(rig, model, calls, **job):
    model.script("<a>", [reduce(add, calls), claim("done")])
    result = await rig.run(contract("a"), **job)
    assert result.status == "complete", result.reason
    return result, model.requests[-1].results


def picture(size, kind, mode="RGB"):
    file = io.BytesIO()
    Image.new(mode, size).save(file, kind)
    return file.getvalue()


async def test_files_keep_their_line_endings_and_encoding_or_the_tool_says_why_not(rig, model):
    source = {
        "dos": b"a\r\nb\r\n",
        "wide": "one\r\ntwo\r\n".encode("utf-16"),
        "old": b"caf\xe9\nx\n",
        "zip": b"PK\3\4\0",
    }
    calls = [
        call("file_read", path="dos", offset=2),
        call("file_read", file_path="wide"),
        call("file_search", pattern="^two$"),
        call("file_read", path="old"),
        call("file_read", path="zip"),
        call("file_edit", path="old", old="x", new="é"),
        write("old", "café\n"),
        call("file_edit", file_path="old", old_string="x", new_string="y"),
        write("dos", "c\nc\n"),
        call("file_edit", path="dos", old="c", new="d\ne", replace_all=True),
        write("wide", "é\n"),
    ]

    result, heard = await results_of(rig, model, calls, source=source)

    assert [each.text for each in heard[:3]] == ["2\tb\n", "1\tone\n2\ttwo\n", "wide:2:two\n"]
    assert [index for index, each in enumerate(heard) if each.is_error] == [4, 5, 6]
    assert all("not UTF-8" in each.text for each in heard[3:7])
    assert "binary file of 5 bytes" in heard[4].text
    files = {path: text.encode(errors="surrogateescape") for path, text in rig.files(result.id).items()}
    assert files == source | {"dos": b"d\r\ne\r\nd\r\ne\r\n", "wide": "é\r\n".encode("utf-16"), "old": b"caf\xe9\ny\n"}


async def test_a_binary_file_or_wide_text_with_no_mark_is_not_edited(rig, model):
    source = {"wide": "a = 1\n".encode("utf-16-le")}

    result, [edit] = await results_of(rig, model, [call("file_edit", path="wide", old="1", new="20")], source=source)

    assert (edit.is_error, "not UTF-8" in edit.text, result.changes.files) == (True, True, 0)


async def test_search_takes_a_glob_and_context_and_lists_files(rig, model):
    source = {"src/a.py": "hit\n2\n3\n4\n5\nhit\n7\nhit\n", "src/deep/b.ts": "hit\n", "c.js": "HIT\n"}
    calls = [
        call("file_search", glob="*.{js,ts}"),
        call("file_search", glob="deep/*", path="src"),
        call("file_search", glob="./src/**"),
        call("file_search", {"-i": True}, pattern="hit", glob="!*.py"),
        call("file_search", pattern="hit", glob="**/*.py", context=1),
        call("file_search", path="src"),
    ]

    _, heard = await results_of(rig, model, calls, source=source)

    assert [each.text.split() for each in heard[:4]] == [
        ["c.js", "src/deep/b.ts"],
        ["src/deep/b.ts"],
        ["src/a.py", "src/deep/b.ts"],
        ["c.js:1:HIT", "src/deep/b.ts:1:hit"],
    ]
    assert heard[4].text.replace("src/a.py", "").split() == [":1:hit", "-2-2", "--", "-5-5", ":6:hit", "-7-7", ":8:hit"]
    assert heard[5].is_error


async def test_extra_inputs_lose_no_call_and_new_files_are_noted_once(rig, model):
    calls = [
        bash("echo hi", description="Say hi"),
        bash("ls", workdir="src", colour=True),
        bash("touch scratch.py out.log; echo x >> src/a"),
        bash("true"),
        write("src/b", ""),
    ]

    _, heard = await results_of(rig, model, calls, source={"src/a": "", ".gitignore": "*.log\n"})

    note = "[New files that will be delivered, unless you delete them: {}]".format
    assert [each.text for each in heard] == [
        "hi\n",
        "a\n[This tool has no such input, so it ran without: colour]",
        f"[no output]\n{note('scratch.py')}",
        "[no output]",
        f"Wrote src/b\n{note('src/b')}",
    ]


async def test_a_large_result_gets_the_room_that_small_ones_leave_and_is_kept_whole(rig, model):
    @tool
    def flood():
        return "".join(f"{number:09}\n" for number in range(9000))

    def read_them(request):
        paths = [re.search(r"whole output is in (\S+)\]", each.text)[1] for each in request.results[6:]]
        return bash(f"cat {' '.join(paths)} | wc -c")

    calls = [bash("seq 5000"), *[bash("echo tiny")] * 5, bash("seq 100000"), call("flood"), call("flood")]
    model.script("<a>", [reduce(add, calls), read_them, claim("done")])
    await rig.open()
    rig.engine.services.tools = Toolbox(Settings(), [flood])

    result = await rig.run(contract("a"))

    heard = model.requests[1].results
    assert heard[0].text.split() == [str(number) for number in range(1, 5001)]
    for each, size in zip(heard[6:], [588_895, 90_000, 90_000], strict=True):
        head, count, tail = re.fullmatch(r"(.*)\n\[… (\S+) \w+ dropped …\]\n(.*\n)\[The.*", each.text, re.S).groups()
        assert len(head) + int(count.replace(",", "")) + len(tail) == size
    assert model.requests[2].results[0].text == f"{588_895 + 2 * 90_000}\n"
    assert rig.files(result.id) == {}


async def test_an_image_is_scaled_stored_once_and_priced_by_its_pixels(rig, model):
    @tool
    def chart():
        return ["Sales:", Image.new("RGB", (40, 30))]

    noise = io.BytesIO()
    Image.effect_noise((2000, 1000), 60).save(noise, "jpeg")
    await rig.open()
    rig.engine.services.tools = Toolbox(Settings(), [chart])
    calls = [call("file_read", path="photo"), call("file_read", path="photo"), call("chart")]

    result, heard = await results_of(rig, model, calls, source={"photo": noise.getvalue()})

    assert [Image.open(io.BytesIO(each.images[0])).size for each in heard] == [(1516, 758), (1516, 758), (40, 30)]
    assert heard[2].text == "Sales:\n[image of 40x30 pixels]"
    journal = rig.engine.journal(result.id)
    entries = journal.entries(0, 100)
    assert len(json.dumps([entry.data for entry in entries])) < len(heard[0].images[0]) / 5
    shown = [image.id for entry in entries for line in lines_of(entry, "a") for image in line.images]
    assert (len(shown), len(set(shown))) == (3, 2)
    last = max(index for index, entry in enumerate(entries) if entry.data.get("images"))
    replayed = Conversation([(each.kind, each.data) for each in entries[: last + 1]], None, journal.state.image)
    assert replayed.messages == model.requests[1].messages
    assert 3000 < model.requests[1].usage.prompt_tokens <= replayed.max_prompt_tokens < 8000


async def test_an_image_that_cannot_be_shown_says_why():
    cut, huge = picture((300, 300), "png")[:-60], picture((9000, 9000), "png", "1")
    result = await result_of_parts([cut, huge, b"\x89PNG\r\n" + bytes(MAX_IMAGE_BYTES), picture((3, 2), "gif", "P")])

    causes = ["it is damaged", "9,000 by 9,000 pixels", "the limit is 20 MiB", "image of 3x2"]
    assert [cause in line for cause, line in zip(causes, result.text.splitlines(), strict=True)] == [True] * 4
    assert len(result.images) == 1


async def test_web_fetch_is_offered_only_with_a_network_and_is_named_once_there_is_one(rig, model):
    hold = Hold()
    model.script("<a>", [bash("true").held(hold), claim("done")])
    model.script("<b>", [claim("done")])
    job = await rig.submit(contract("a"), contract("b", depends_on=["a"]))
    await hold.reached()
    rig.engine.allow(job, "example.com")
    hold.release()
    await rig.engine.wait(job)

    assert ["web_fetch" in request.tools for request in model.requests] == [False, False, True]
    assert "web_fetch" in model.requests[1].last_message


async def test_many_mcp_tools_are_looked_up_on_demand():
    async def echo(given, context):
        return ToolResult(json.dumps(given))

    many = [Tool(f"mcp__shop__get_{n}", f"Reads shelf{n}. " + "x" * 300, {"type": "object"}, echo) for n in range(400)]
    tools = {each.name: each for each in with_mcp_on_demand(many, {"mcp__shop__get_7"})}

    offered = definitions(tools, "none")
    assert [each["name"] for each in offered] == ["mcp__shop__get_7", FIND_TOOLS, CALL_TOOL]
    assert len(json.dumps(offered)) < 3000
    assert json.loads((await tools[FIND_TOOLS].run({"query": "Shelf321"}, None)).text) == many[321].definition()
    assert (await tools[CALL_TOOL].run({"name": many[321].name, "input": {"a": 1}}, None)).text == '{"a": 1}'
    with pytest.raises(ToolError, match="unknown tool"):
        await tools[CALL_TOOL].run({"name": "bash"}, None)
    few = {each.name: each for each in with_mcp_on_demand(many[:3], ())}
    assert definitions(few, "none") == [each.definition() for each in many[:3]]


def test_only_a_near_name_is_suggested_and_a_no_break_space_is_named(tmp_path):
    assert unknown("key", "zebra", ["verify", "setup", "env"]) == 'unknown key "zebra"'
    assert unknown("key", "dep", ["depends_on", "role"]).endswith('"depends_on"?)')
    for line in ["max_tenants\xa0= 2", "max_tenants =\xa02", "\xa0max_tenants = 2", "max_tenants = 2\xa0"]:
        (tmp_path / "config.toml").write_text(f"# a\xa0note\n{line}\n")
        with pytest.raises(BadInput, match=f"a no-break space stands at line 2, column {line.index(chr(0xA0)) + 1},"):
            read_config(tmp_path / "config.toml")


async def test_a_commands_colours_do_not_reach_the_model(rig, model):
    _, heard = await results_of(rig, model, [bash(r"printf '\033[32m3 passed\033[0m'")])

    assert heard[0].text == "3 passed"

"""Scripts that are wrong, and scripts that do not stop."""

import asyncio
import re
from pathlib import Path

import pytest

from landlordd.engine.workflows import catalog, executors, messages, runtime, session, syntax
from landlordd.shim import wf as hooks
from landlordd.spec.errors import BadInput
from landlordd.testing import Hold, say
from tests.support.engines import contract, until
from tests.support.workflows import asked, script

pytestmark = [pytest.mark.fast, pytest.mark.slow]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("async def run(wf):\n    return (1,\n", r"mine.py, line 2: SyntaxError: .*\n    return \(1,"),
        ("x = 1\nawait x\n", "mine.py, line 2: SyntaxError: 'await' outside function"),
        ("async def main(wf):\n    pass\n", "has no `async def run"),
        ("def run(wf):\n    pass\n", "has no `async def run"),
        ("run = \0\n", "null bytes"),
        ("run = " + "-" * 100_000 + "1\n", "cannot be read as Python: .+"),
        ("#" * 250_000 + "\n", "over the limit of 250,000 characters"),
        ("reveiw", r'unknown workflow "reveiw" \(did you mean "review"'),
    ],
    ids=range(8),
)
async def test_what_cannot_run_is_refused_at_once(workflows, rig, text, fault):
    with pytest.raises(BadInput, match=fault):
        await workflows.submit(text)
    assert rig.engine.jobs(None, 1) == []


async def test_a_workflow_goes_with_no_contracts_and_no_approval(workflows, rig):
    with pytest.raises(BadInput, match="contracts: cannot go with a workflow"):
        await workflows.submit("review", contracts=[contract("a")])
    with pytest.raises(BadInput, match="no plan"):
        await rig.submit(how={"workflow": {"name": "review"}, "approve": True})


@pytest.mark.docker
async def test_an_error_shows_the_scripts_own_traceback(workflows):
    text = 'def pick(data):\n    return data["missing"]\n\nasync def run(wf):\n    pick({})\n'
    result = await workflows.run(text)
    assert (result.status, result.reason_code) == ("failed", "script")
    assert [line.strip() for line in result.reason.splitlines() if line.strip(" ^~")] == [
        "workflow mine.py: KeyError: 'missing'",
        "Traceback (most recent call last):",
        'File "mine.py", line 5, in run',
        "pick({})",
        'File "mine.py", line 2, in pick',
        'return data["missing"]',
    ]


@pytest.mark.docker
async def test_a_script_has_no_network_no_files_and_no_secrets(workflows):
    body = """
        import os, socket
        with socket.create_connection(("127.0.0.1", 61080)) as proxy:  # its own container's
            proxy.sendall(b"CONNECT mirror.invalid:443 HTTP/1.1\\r\\nHost: mirror.invalid\\r\\n\\r\\n")
            answer = proxy.recv(12).decode()
        return [answer, [name for _, name in socket.if_nameindex()], os.listdir("."), os.environ.get("TOKEN")]
    """
    job = {"network": ["mirror.invalid"], "env": {"TOKEN": "secret"}, "source": {"a.txt": ""}}
    assert (await workflows.run(script(body), **job)).value == ["HTTP/1.1 403", ["lo"], [], None]


@pytest.mark.docker
@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("while True: pass", "limit of 1 seconds with no call under way"),
        ("import os; os._exit(3)", "its process ended with status 3"),
        ("hoard = b'x' * 2**27", "its process ran out of memory"),
        ('wf._line._write(b\'{"op": "rm"}\')', "it sent what the engine cannot take"),
        ("wf._line._write(b'x' * 2**23)", "a message over the limit of 4 MiB"),
    ],
    ids=["spin", "exit", "memory", "nonsense", "endless line"],
)
@pytest.mark.e2e
async def test_a_script_that_breaks_down_fails_with_the_cause(workflows, monkeypatch, body, fault):
    if body.startswith("while"):
        monkeypatch.setattr(executors, "MAX_IDLE_SECONDS", 1)  # tests/suites/workflows waits for the real one
    result = await workflows.run(script(body), limits={"memory": "64MiB"})
    assert (result.status, result.reason_code) == ("failed", "script")
    assert fault in result.reason


@pytest.mark.parametrize(
    "line",
    [
        b"[]",
        b"\xff",
        b'{"op": "end", "value": NaN}',
        b'{"op": "end", "value": 1e999}',
        b'{"op": "end", "value": "\\ud800"}',
        b'{"op": "say", "kind": "job_complete", "text": ""}',
        b'{"op": "call", "id": "1", "hook": "agent", "given": {}}',
        b'{"op": "end", "value": ' + b"[" * 65 + b"]" * 65 + b"}",
        b"[" * 100_000,
    ],
    ids=range(9),
)
def test_what_no_wf_would_send_is_refused(line):
    with pytest.raises(ValueError, match=r"\w"):
        messages.read(line)


async def test_what_is_returned_must_be_json(workflows):
    async def flow(wf):
        return [asyncio.get_running_loop().create_future()]

    assert "returned is not JSON: it holds a Future: is an `await` missing?" in (await workflows.run(flow)).reason


@pytest.mark.slow
async def test_an_endless_log_is_cut_and_then_stopped(workflows):
    async def flow(wf):
        while True:
            wf.log("again")

    result = await workflows.run(flow)
    assert (result.status, len(workflows.texts(result.id, "log"))) == ("failed", runtime.MAX_EVENTS)
    assert "limit of 100,000 log lines" in result.reason
    assert "log is at its limit" in result.warnings[0]


@pytest.mark.slow
async def test_calls_without_end_meet_a_limit(workflows):
    async def flow(wf):
        while True:
            calls = [asyncio.create_task(wf.agent("<never>")) for _ in range(500)]
            await asyncio.sleep(0)
            for call in calls:
                call.cancel()

    result = await workflows.run(flow)
    assert (result.status, result.tenants) == ("failed", {})
    assert "limit of 10,000 calls" in result.reason


@pytest.mark.slow
async def test_a_nested_fan_out_of_5000_stops_on_its_parents_budget(workflows, rig, model):
    async def many(wf):
        return await wf.parallel(wf.agent(f"<{number}>") for number in range(5000))

    async def flow(wf):
        await wf.agent("<first>")
        return await wf.parallel([wf.workflow("many")])

    workflows.define(many)
    result = await workflows.run(flow, budget={"max_steps": 3})
    assert (result.status, result.reason_code, result.value) == ("partial", "budget", None)
    assert asked(model) == ["first", "0", "1"]
    assert len(result.tenants) <= hooks.MAX_PENDING + 3
    assert len(rig.events(result.id, "tenant_started")) == 4


async def test_workflows_nest_three_deep(workflows):
    async def down(wf):
        return await wf.workflow("down", wf.args - 1) if wf.args else "bottom"

    assert (await workflows.run(down, 3)).value == "bottom"
    result = await workflows.run(down, 4)
    assert (result.status, result.reason_code) == ("failed", "script")
    assert "workflows nest at most 3 deep" in result.reason.splitlines()[0]


async def test_fourteen_nested_scripts_take_turns_for_containers(workflows, rig, model, tmp_path):
    (tmp_path / "one.py").write_text('meta = {"name": "child"}\n' + script('return await wf.agent(f"<{wf.args}>")'))
    await workflows.open(workflows_dir=tmp_path)
    hold = Hold()
    model.script("<", [say("done").held(hold)])

    async def flow(wf):
        return await wf.parallel(wf.workflow("child", number) for number in range(14))

    job = await workflows.submit(flow)
    await until(lambda: len(rig.engine.result(job).tenants) >= runtime.SCRIPTS_PER_LEVEL)
    assert len(list(rig.state_dir.glob(f"work/{job}/script-*"))) == runtime.SCRIPTS_PER_LEVEL
    (tmp_path / "one.py").write_text("the job keeps the script that it began with")
    hold.release()
    assert (await workflows.wait(job)).value == ["done"] * 14


def test_the_stated_limits_are_the_real_ones():
    table = (Path(__file__).parents[2] / "docs/workflows.md").read_text().partition("## Limits")[2]
    stated = re.findall(r"\d[\d,]*\d|\d", "".join(re.findall(r"(?m)^\|.*?\|(.*?)\|", table)))
    assert [int(number.replace(",", "")) for number in stated] == [
        *(catalog.MAX_SCRIPT_CHARS, syntax.CPU_SECONDS, executors.MAX_IDLE_SECONDS, executors.MAX_MEMORY >> 20),
        *(hooks.MAX_CALLS, runtime.MAX_CALL_BYTES >> 20, hooks.MAX_PENDING, hooks.MAX_MESSAGE_BYTES >> 20),
        *(messages.MAX_DEPTH, runtime.MAX_EVENTS, runtime.MAX_EVENT_BYTES >> 20, hooks.MAX_TEXT_CHARS),
        *(session.MAX_MESSAGES, session.MAX_BYTES >> 20, runtime.MAX_NESTING, runtime.SCRIPTS_PER_LEVEL),
    ]

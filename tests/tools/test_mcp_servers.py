"""Tenants call the tools of MCP servers."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from landlordd import BadInput
from landlordd.testing import Hold, call, claim
from tests.support.engines import contract

WAREHOUSE = str(Path(__file__).with_name("warehouse.py"))


def process_id(request):
    return call(next(name for name in request.tools if name.startswith("mcp__shop__process_id_")))


@pytest.mark.e2e
async def test_a_program_is_started_again_however_it_dies_and_ends_with_the_engine(rig, model):
    def kill_it_while_idle(request):
        os.kill(int(request.results[0].text), signal.SIGKILL)
        return process_id(request)

    stock = call("mcp__shop__stock", item="nails") + call("mcp__shop__stock", item="unicorn")
    trouble = (
        call("mcp__shop__catalogue") + call("mcp__shop__hang") + call("mcp__shop__caller") + call("mcp__shop__die")
    )
    model.script("<a>", [stock + trouble, process_id, kill_it_while_idle, claim("done")])
    await rig.open(mcp_servers={"shop": {"command": sys.executable, "args": [WAREHOUSE], "env": {"DEPOT": "Leeds"}}})

    result = await rig.run(
        contract("a", tools_allowed=["mcp__shop__*"], tools_denied=["mcp__shop__caller"]), limits={"command_timeout": 2}
    )
    await rig.close()

    nails, unicorn, catalogue, hang, denied, die = model.requests[1].results
    assert (result.status, nails.text, nails.is_error) == ("complete", "7 nails in Leeds, key None", False)
    assert model.requests[0].tools["mcp__shop__stock"]["description"] == "How many there are."
    assert catalogue.text.startswith("[image left out")
    assert "characters dropped" in catalogue.text
    assert [image[:4] for image in catalogue.images] == [b"\x89PNG"]
    for failed, cause in [(unicorn, "no such item"), (hang, "timed out"), (denied, "no tool"), (die, "was lost")]:
        assert failed.is_error
        assert cause in failed.text
    second, third = (int(request.results[0].text) for request in model.requests[2:])
    assert second != third
    assert not psutil.pid_exists(third)


async def test_a_server_that_is_down_stops_only_those_who_ask_for_it_and_is_found_once_it_is_up(rig, model):
    model.script("<free>", [claim("done")])
    model.script("<a>", [call("mcp__shop__caller") + call("mcp__shop__die") + call("mcp__shop__caller"), claim("done")])
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        shop = {"url": f"http://127.0.0.1:{port.getsockname()[1]}/mcp", "headers": {"Authorization": "Bearer t0ken"}}
        await rig.open(
            mcp_servers={"shop": shop, "gone": {"command": "/no/such/program"}},
            agent_types={"buyer": {"tools": ["mcp__shop__caller", "mcp__shop__die"]}},
        )

        with pytest.raises(BadInput, match='the MCP server "shop" cannot be reached'):
            await rig.submit(contract("a", agent_type="buyer"))
        free = await rig.run(contract("free", tools_allowed=[], tools_denied=["mcp__gone__*"]))

        port.listen()
        server = subprocess.Popen([sys.executable, WAREHOUSE, str(port.fileno())], pass_fds=[port.fileno()])
    with server:
        try:
            await rig.run(contract("a", agent_type="buyer"))
        finally:
            server.kill()

    assert free.status == "complete"
    assert ["shop" in free.warnings[0], "/no/such/program" in free.warnings[1]] == [True, True]
    caller, die, after = model.requests[-1].results
    assert caller.text == "Bearer t0ken"
    assert "may have partly run" in die.text
    assert after.text.startswith('The call was not made: the MCP server "shop" cannot be reached')


@pytest.mark.e2e
async def test_after_a_restart_a_conversation_waits_for_the_server_whose_tools_it_has(rig, model, monkeypatch):
    monkeypatch.setattr("landlordd.agent.tools.toolbox.STARTUP_SECONDS", 0)
    hold = Hold()
    model.script("<a>", [call("mcp__shop__stock", item="nails").held(hold), claim("done")])
    await rig.open(mcp_servers={"shop": {"command": sys.executable, "args": [WAREHOUSE], "env": {"DEPOT": "Leeds"}}})
    await rig.engine.services.tools.connect()
    job = await rig.submit(contract("a"))
    await hold.reached()

    engine = await rig.open()
    hold.release()
    await engine.wait(job)

    assert model.requests[-1].results[0].text.startswith("7 nails")

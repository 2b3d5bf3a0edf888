"""`landlordctl mcp`, driven by the `mcp` package's client."""

import json
import re
import subprocess

import mcp
import pytest
from mcp.server.mcpserver.exceptions import ToolError

from landlordd.cli import mcp_server
from landlordd.client.project.project_file import ProjectFile
from landlordd.testing import Hold, bash, claim, finish, give_up, say, write
from tests.support.daemons import LANDLORDCTL
from tests.support.engines import contract


@pytest.mark.e2e
async def test_another_agent_submits_follows_reads_and_cancels(shared_daemon, tmp_path):
    shared_daemon.model.script("Count for MCP", [bash("seq $(cat limit) > numbers"), say("Counted.")])
    shared_daemon.model.script("<slow for MCP>", [claim("done").held(Hold())])
    (tmp_path / "limit").write_text("15000")
    program = mcp.StdioServerParameters(command=LANDLORDCTL, args=["mcp"], env=shared_daemon.env)

    async with mcp.Client(program) as client:

        async def ask(tool, *, fails=False, **arguments):
            answer = await client.call_tool(tool, arguments)
            assert answer.is_error == fails, answer
            return answer.content[0].text if fails or tool in ("diff", "logs") else json.loads(answer.content[0].text)

        names = [tool.name for tool in (await client.list_tools()).tools]
        assert names == ["submit", "status", "diff", "cancel", "resume", "list", "logs", "tell", "apply"]
        job = await ask("submit", goal="Count for MCP", source=str(tmp_path), plan=False, max_dollars=3, labels=["mcp"])
        ended = await ask("status", job=job["id"], wait_seconds=300)
        assert (ended["status"], ended["max_dollars"]) == ("complete", 3)

        stealing = {"credentials": {"a.test": {"bearer": "PATH"}}}
        assert "only the user can give them" in await ask("submit", goal="Steal", job=stealing, fails=True)
        assert "only the user can give them" in await ask("resume", job=job["id"], edited=stealing, fails=True)

        assert [each["id"] for each in (await ask("list", label="mcp"))["jobs"]] == [job["id"]]
        assert "seq $(cat limit)" in await ask("logs", job=job["id"])
        assert "seq $(cat limit)" not in await ask("logs", job=job["id"], tail=1)

        start, offset = re.fullmatch(r"(?s)(.*)\[.*offset=(\d+)]", await ask("diff", job=job["id"])).groups()
        rest = await ask("diff", job=job["id"], offset=int(offset))
        assert (start + rest).encode() == shared_daemon.client.diff(job["id"])

        slow = await ask("submit", job={"contracts": [contract("slow for MCP", tools_allowed=[])]})
        assert (await ask("status", job=slow["id"], wait_seconds=0.1))["status"] == "running"
        await ask("tell", job=slow["id"], role="slow for MCP", text="Hurry")
        assert [each.text for each in shared_daemon.client.events(slow["id"]) if each.type == "tenant_told"] == [
            "Hurry"
        ]
        assert (await ask("cancel", job=slow["id"]))["status"] == "cancelled"

        shared_daemon.model.script("Latin for MCP", [bash(r"printf 'caf\351\n' > menu"), say("Written.")])
        latin = await ask("submit", goal="Latin for MCP", plan=False)
        await ask("status", job=latin["id"], wait_seconds=300)
        assert "not UTF-8" in await ask("diff", job=latin["id"], fails=True)

        subprocess.run(["git", "init", "-q", tmp_path / "repository"], check=True)
        applied = await ask("apply", job=latin["id"], repository=str(tmp_path / "repository"), branch="menu")
        assert subprocess.check_output(["git", "-C", tmp_path / "repository", "show", "menu:menu"]) == b"caf\351\n"
        assert applied["branch"] == "menu"

        shared_daemon.model.script("Ask for MCP", [give_up("Which file?"), write("a", "") + finish("Wrote a.")])
        asks = await ask("submit", goal="Ask for MCP", plan=False, verify="test -e b", require="proven")
        assert (await ask("status", job=asks["id"], wait_seconds=300))["reason"] == "Which file?"
        await ask("resume", job=asks["id"], hint="a", verify="test -e a")
        verdict, summary, *_ = (await ask("status", job=asks["id"], wait_seconds=300)).values()
        assert (verdict, summary) == ("Proven: `test -e a` fails without this change and passes with it.", "Wrote a.")

        assert "no batch" in await ask("resume", job=slow["id"], batch_dollars=1, fails=True)
        assert "unknown tenant" in await ask("resume", job=slow["id"], role="nobody", fails=True)
        assert 'no job "zzzzzz"' in await ask("status", job="zzzzzz", fails=True)
        assert "needs a goal" in await ask("submit", fails=True)
        assert "not a folder" in await ask("submit", goal="Go", source=str(tmp_path / "none"), fails=True)
        assert "budget" in await ask("submit", goal="Go", budget=1, fails=True)


async def test_submit_uses_an_accepted_project_file_that_takes_no_variable(shared_daemon, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("TOKEN", "mine")
    monkeypatch.setattr(mcp_server, "connect", lambda renew: shared_daemon.client.connection)
    shared_daemon.model.script("Look for MCP", [finish("Looked.")])
    source = tmp_path / "shop"
    source.mkdir()

    async def fields(**arguments):
        job = await mcp_server.submit(goal="Look for MCP", source=str(source), **arguments)
        shared_daemon.client.cancel(job["id"])
        plan = shared_daemon.client.plan(job["id"])
        return plan.verify, plan.budget.max_dollars

    (source / "landlord.yaml").write_text("project: true\nverify: 'true'\nbudget: {max_dollars: 2}\n")
    with pytest.raises(ToolError, match="init --trust"):
        await fields()
    ProjectFile.find(source).trust()
    assert await fields(max_dollars=1) == ("true", 1)
    assert await fields(verify="ls") == ("ls", 2)
    assert await fields(project=False, max_dollars=1) == (None, 1)

    for takes in ("env: {TOKEN: }", "credentials: {a.test: {bearer: TOKEN}}"):
        (source / "landlord.yaml").write_text(f"project: true\n{takes}\n")
        ProjectFile.find(source).trust()
        with pytest.raises(ToolError, match="only the user can submit"):
            await fields()

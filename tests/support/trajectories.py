"""A job that has everything that a trajectory can hold, and `logs` in the test's own process."""

import json

import pytest
from PIL import Image

from landlordd.cli import ctl
from landlordd.testing import bash, call, claim, offered, plan, refuse, say, think
from tests.support.engines import contract

SECRET = "hunter2-hunter2"
SUMMARY = "I have counted half of the stars."


def varied_job(jobs, folder):
    """A planner, and two tenants. `looks` reads an image and is summed up, and `retries` needs a second attempt."""
    folder.mkdir()
    Image.new("RGB", (40, 30)).save(folder / "chart.png")
    model = jobs.model
    model.script(offered("emit_plan"), [plan(contract("looks"), contract("retries", depends_on=["looks"]))])
    looking = think(f"The key is {SECRET}.") + say("Looking.") + bash("echo $KEY; false")
    looking += call("file_read", path="chart.png")
    usage = {"input_tokens": 100, "output_tokens": 20, "cache_read_tokens": 1000, "cache_write_tokens": 300}
    model.script("<looks>", [looking.usage(**usage), bash(f"echo {SECRET}").usage(input_tokens=800_000), say(SUMMARY)])
    model.script(SUMMARY, [claim("done")])
    model.script("<retries>", [refuse()], [claim("done")])
    job = jobs.client.submit("Count the stars", source=folder, env={"KEY": SECRET}, budget={"max_dollars": 100})
    result = jobs.client.wait(job.id)
    assert result.status == "complete", result.reason
    return result


@pytest.fixture
def logs(jobs, monkeypatch, capsys):
    """Runs `logs --format atif`, and returns the JSON that it printed, if any."""
    monkeypatch.setenv("LANDLORD_SOCKET", str(jobs.client.connection.socket_path))

    def run(*arguments):
        capsys.readouterr()
        assert ctl._run(["logs", *map(str, arguments), "--format", "atif"]) == 0
        printed = [
            line for line in capsys.readouterr().out.splitlines() if line.startswith("{")
        ]  # The engine logs too.
        return json.loads(*printed) if printed else None

    return run

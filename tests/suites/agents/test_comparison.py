"""The manual's commands that compare Landlord's agent with the real programs."""

import json
import re
import subprocess
from pathlib import Path

from landlordd.testing import bash, finish
from tests.support.daemons import LANDLORDCTL
from tests.support.evaluations import VERIFY, history, scores, solve
from tests.support.repositories import put

MANUAL = Path(__file__).parents[3] / "docs/evaluation.md"


def test_the_manuals_comparison_runs_as_it_is_written(idle_daemon, settings, model, tmp_path):
    commands = re.search(r"## Comparing agents\n.*?```sh\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    shop = history(tmp_path / "shop", ["double"])
    put(shop, {"landlord.yaml": f"project: true\nverify: {VERIFY}\n".encode()})
    # Only Claude Code's shell has this variable, so it alone gets the task wrong.
    work = f'{solve("double")}; [ -z "$CLAUDECODE" ] || echo "echo 0" > lib/double.sh'
    model.script("Write double", [bash(work), finish("Done.")])
    idle_daemon.configure(**settings)
    daemon = idle_daemon.start()
    daemon.ctl("init", "--trust", cwd=shop)
    env = daemon.env | {"PATH": f"{Path(LANDLORDCTL).parent}:{daemon.env['PATH']}"}

    subprocess.run(["sh", "-ec", commands], cwd=shop, env=env, stdin=subprocess.DEVNULL, check=True)

    report = json.loads((tmp_path / "tasks/results/report.json").read_text())
    agents = [("landlord-agent", 1, 1, 0), ("claude-code", 1, 0, 3), ("mini-swe-agent", 1, 1, 0)]
    assert scores(report) == [*agents, ("true patch", 1, 1, 0), ("do nothing", 1, 0, 0)]
    assert len({request.model for request in model.requests}) == 1

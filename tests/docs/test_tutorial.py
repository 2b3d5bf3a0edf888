"""Follows docs/tutorial.md with scripted replies, and compares each block of output with the real one.

After a change to a message, refresh the page with: python -m scripts.update_tutorial
"""

import re
import subprocess
import sys

from tests.support.tutorial import PAGE, follow, steps_of

MASKS = {
    r"\b\d\d:\d\d:\d\d\b": "TIME",
    r"\b\d+\.\d+ ?s\b": "SECONDS",
    r"\$0\.\d+": "COST",  # It depends on the turn in which the agent is told the baseline.
    r"\b[0-9a-f]{7}\b": "COMMIT",
    r"(?m)^(ok +\w+) .*": r"\1",  # The rest of a line of `doctor` describes the machine.
}
# The baseline runs beside the agent, so its lines come at any point, or never if the agent gives up first.
BASELINE = re.compile(r"(?m)^TIME baseline: .*\n|^On the starting files, .*\n\n")


def masked(output):
    for job in re.findall(r"(?m)^Job (\w+)\. ", output):
        output = output.replace(job, "JOB")
    for pattern, mask in MASKS.items():
        output = re.sub(pattern, mask, output)
    return output


def test_the_tutorial_shows_what_its_commands_print(tmp_path):
    steps = steps_of(PAGE.read_text())
    runs = follow(steps, tmp_path)
    for step, ran in zip(steps, runs, strict=True):
        shown, printed = masked(step["output"] or ""), masked(ran.output)
        assert BASELINE.sub("", printed) == BASELINE.sub("", shown), ran.commands
        assert set(BASELINE.findall(printed)) <= set(BASELINE.findall(shown))
        assert ran.status == int("needs your answer" in shown), ran.commands
    assert not any((tmp_path / ".cache/landlord").iterdir())

    def run(*command):
        return subprocess.run(command, cwd=tmp_path / "bills", check=True, capture_output=True, text=True).stdout

    assert run("git", "status", "--porcelain") == ""
    run("git", "switch", "fix-split")
    assert run(sys.executable, "-c", "from bills import *; print(split(with_tip(100), 3))") == "[39, 38, 38]\n"

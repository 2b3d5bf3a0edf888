"""A program written against any release still finds every name, argument, flag, route and key that it used."""

import json
import subprocess
import sys
from pathlib import Path

import click
import pytest

import landlordd
from landlordd.cli.commands import ls
from landlordd.spec import states
from tests.support.interface import breaks, describe

RELEASES = sorted((Path(__file__).parents[1] / "fixtures/interface").glob("*.json"))


def broken_since(release):
    return list(breaks(json.loads(release.read_text()), json.loads(json.dumps(describe()))))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_the_interface_has_only_grown(release):
    assert broken_since(release) == []


def test_the_daemon_runs_as_a_module():
    done = subprocess.run([sys.executable, "-m", "landlordd.cli.daemon", "--version"], capture_output=True, text=True)
    assert done.stdout == f"landlordd {landlordd.__version__}\n"


def test_changes_to_the_code_are_noticed(monkeypatch):
    def upload(self, ref, directory, *, base="main", progress=None, colour, size=0): ...

    monkeypatch.setattr(landlordd.Client, "upload", upload)
    monkeypatch.delattr(landlordd.Wf, "merge")
    monkeypatch.setattr(landlordd.BadInput, "exit_status", 9)
    kept = [each for each in ls.command.params if "--json" not in each.opts]
    monkeypatch.setattr(ls.command, "params", [*kept, click.Option(["--new"]), click.Option(["--must"], required=True)])
    monkeypatch.setattr(states.ReasonCode, "_member_names_", states.ReasonCode._member_names_[1:])

    found = "\n".join(broken_since(RELEASES[0]))

    for expected in [
        "Client > members > upload > parameters > folder is gone",
        "upload > parameters > ref > default is gone",
        "upload > parameters > base > default was 'null' and is '\"main\"'",
        "upload > parameters > colour is newly required",
        "landlordd.Client.upload() is gone",
        "landlordd.Wf > members > merge is gone",
        "landlordd.BadInput > exit_status was 2 and is 9",
        "landlordctl ls > --json is gone",
        "landlordctl ls > --must is newly required",
        "ReasonCode > all values was",
    ]:
        assert expected in found
    assert "size" not in found
    assert "--new" not in found


@pytest.mark.parametrize(
    ("place", "change", "verdict"),
    [
        (["routes"], {"GET /v1/jobs": None}, "GET /v1/jobs is gone"),
        (["routes", "GET /v1/jobs", "parameters"], {"query label": {"required": True}}, "newly required"),
        (["routes", "GET /v1/jobs", "parameters"], {"query label": {}}, None),
        (["routes", "input Submission", "keys", "mode"], {"required": True}, "newly required"),
        (["routes", "input Message", "keys", "role"], {"required": None}, None),
        (["routes", "output JobResult", "keys", "id"], {"type": "null | string"}, "was 'string'"),
        (["routes", "output JobResult", "keys", "id"], {"always": None}, "always is gone"),
        (["routes", "output JobResult", "keys"], {"evidence": {"always": True}}, None),
        (["routes", "output JobStatus"], {"all values": ["paused"]}, "all values was"),
        (["settings"], {"stop_grace": None}, "stop_grace is gone"),
        (["job file", "input Contract", "keys"], {"dependsOn": None}, "dependsOn is gone"),
        (["event types"], {"log": None}, "log is gone"),
    ],
)
def test_what_counts_as_a_break(place, change, verdict):
    """In `change`, None removes a key."""
    released, changed = (json.loads(RELEASES[0].read_text()) for _ in range(2))
    table = changed
    for key in place:
        table = table[key]
    for key, value in change.items():
        table.pop(key) if value is None else table.update({key: value})

    assert [verdict in line for line in breaks(released, changed)] == ([True] if verdict else [])

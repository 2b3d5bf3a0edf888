"""Bad input is found by the client itself: these run in process, with no daemon to reach."""

import io
import json
import sys

import pytest

from landlordd.cli import ctl
from landlordd.cli.allowed_hosts import allow_always, allowed_hosts_file, always_allowed
from landlordd.cli.jobflags import JOB_FLAGS, Draft
from landlordd.spec.documents import MAX_BYTES
from landlordd.spec.errors import BadInput


@pytest.fixture(autouse=True)
def _alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LANDLORD_SOCKET", str(tmp_path / "none.sock"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.fixture
def run(capsys, monkeypatch):
    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        monkeypatch.setattr(sys, "argv", ["landlordctl", *arguments])
        with pytest.raises(SystemExit) as ending:
            ctl.main()
        return ending.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["submit"], "nothing to do"),
        (["submit", " "], "the goal: should not be blank"),
        (["submit", "job.yaml"], "write -f job.yaml"),
        (["submit", "two", "words"], "in quotes"),
        (["submit", "caf\udce9"], "not UTF-8"),
        (["submit", "x", "--verify", "caf\udce9"], "not UTF-8"),
        (["submit", "-f", "absent.yaml"], "cannot read absent.yaml"),
        (["submit", "-f", "."], "cannot read ."),
        (["submit", "-", "-f", "-"], "only one stdin"),
        (["submit", "x", "--max-dollars", "0"], "--max-dollars: should be greater than 0"),
        (["submit", "x", "--max-dollars", "nan"], "--max-dollars: should be a finite number"),
        (["submit", "x", "--max-steps", "1.5"], "--max-steps"),
        (["submit", "x", "--require", "sure"], "--require"),
        (["submit", "x", "--protect-existing", "*.{js,ts}"], "--protect-existing: "),
        (["resume", "last", "--verify", " "], "--verify: should not be blank"),
        (["resume", "last", "--agent", " "], "--agent: "),
        (["resume", "last", "-f", "absent.yaml"], "cannot read absent.yaml"),
        (["submit", "x", "--verify", "a", "--verify", "b"], "--verify is given 2 times"),
        (["submit", "x", "--effort", "low, hard"], "--effort: should be 'low', 'medium'"),
        (["submit", "x", "--network", "all"], "'none', 'public'"),
        (["submit", "x", "--allow-host", "https://example.com/"], "--allow-host: "),
        (["submit", "x", "--env", "LANDLORD_NOT_SET"], "it is not set here"),
        (["submit", "x", "--env", "a b=c"], "--env: write NAME"),
        (["submit", "x", "--ref", "main"], "add --source"),
        (["submit", "x", "--source", "absent"], "not a folder"),
        (["submit", "x", "--source", ""], "not a folder"),
        (["submit", "x", "--out", ".."], "is not empty"),
        (["submit", "x", "--out", ""], "name is empty"),
        (["submit", "x", "--out", "new", "--detach"], "do not go together"),
        (["submit", "x", "--cancel-on-exit", "--detach"], "do not go together"),
        (["submit", "x", "--args", "[]"], "add --workflow"),
        (["submit", "--workflow", "absent.py"], "cannot read absent.py"),
        (["submit", "--workflow", "review", "--args", "{"], "--args:1:"),
        (["resume", "last", "--max-steps", "0"], "--max-steps: "),
        (["plan", "x", "--of", "last"], "--of"),
        (["sumbit"], "submit"),
        (["cancel"], "landlordctl cancel --help"),
        (["wait", "last", "--label", "night"], "a JOB or --label, and not both"),
        (["submit", "x", "--batch-dollars", "5"], "is for a batch"),
    ],
)
def test_bad_input_is_exit_2_with_the_cause_and_one_json_document(run, arguments, words):
    status, printed, notes = run(*arguments, "--json")
    assert status == 2
    assert words in notes
    assert words in json.loads(printed)["error"]["message"]


def test_the_name_of_a_file_is_not_taken_as_a_goal(run, tmp_path):
    (tmp_path / "backlog.txt").write_text("Add coffee\n")
    status, _, notes = run("submit", "backlog.txt")
    assert status == 2
    assert "--each backlog.txt" in notes


def test_a_fault_in_a_file_on_stdin_has_its_line(run):
    status, _, notes = run("submit", "-f", "-", stdin=b"goal: x\nverfy: make\n")
    assert status == 2
    assert notes.startswith("landlordctl: stdin:2:1: ")


@pytest.mark.parametrize("stdin", [b"\xff\xfeg\0", b"x" * (MAX_BYTES + 1), b""], ids=["utf-16", "large", "empty"])
def test_a_goal_on_stdin_must_be_text_within_the_limit(run, stdin):
    status, _, notes = run("submit", "-", stdin=stdin)
    assert status == 2
    assert "stdin" in notes


def test_a_named_socket_with_no_daemon_is_exit_3_and_starts_none(run, tmp_path):
    status, printed, notes = run("ls", "--json")
    assert (status, json.loads(printed)["error"]["code"]) == (3, "unavailable")
    assert notes == f"landlordctl: no daemon listens on {tmp_path}/none.sock: start one with landlordd\n"
    assert run("doctor")[0] == 3
    assert run("daemon", "stop") == (0, "No daemon is running.\n", "")


def test_every_command_loads_and_has_help(run):
    status, printed, _ = run("--help")
    assert status == 0
    for name in ctl.landlordctl.list_commands(None):
        assert f"\n  {name} " in printed
        assert run(name, "--help")[1].startswith(f"Usage: landlordctl {name} ")


def test_flags_go_over_the_file_key_by_key(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "mine")
    (tmp_path / "job.yaml").write_text("goal: x\nonly: [a]\nenv: {A: '1'}\nbudget: {maxDollars: 3, maxSteps: 9}")
    given = {flag.parameter: () for flag in JOB_FLAGS}
    draft = Draft.of_file("job.yaml")
    draft.set_flags(JOB_FLAGS, given | {"only": ("b", "c"), "env": ("TOKEN", "B=x=y", "C="), "max_steps": (4,)})
    assert draft.job().given() == {
        "goal": "x",
        "only": ["b", "c"],
        "env": {"A": "1", "TOKEN": "mine", "B": "x=y", "C": ""},
        "budget": {"max_dollars": 3, "max_steps": 4},
    }


def test_the_file_of_hosts_can_be_edited_by_hand():
    allow_always("example.com")
    allowed_hosts_file().write_bytes(b"\xef\xbb\xbf# mirrors\r\nExample.COM  # ours\r\n\r\n*.example.org")
    allow_always("example.com")
    allow_always("example.net:8443")
    assert always_allowed() == ["example.com", "*.example.org", "example.net:8443"]
    allowed_hosts_file().write_text("example.com\nhttps://example.org\n")
    with pytest.raises(BadInput, match="allowed-hosts:2: "):
        always_allowed()

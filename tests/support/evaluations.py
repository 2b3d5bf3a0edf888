"""A small history with three commits that make tasks, and scripted agents of known skill for them."""

import json

import pytest

from landlordd.cli import ctl
from landlordd.testing import bash, finish, give_up
from tests.support.repositories import git, put, repository

CHECK = b'for test in tests/test_*.sh; do sh "$test" || { echo "$test failed"; exit 1; }; done; echo "all passed"\n'
VERIFY = "sh check.sh"
ANSWERS = {"double": "$(($1 * 2))", "square": "$(($1 * $1))", "negate": "$((0 - $1))"}
RESULTS = {"double": 14, "square": 49, "negate": -7}
HIDDEN = "hidden-" + "marker"
"""Only the hidden tests and the true patches hold this text."""


def commit_as(folder, message, files):
    put(folder, files)
    git(folder, "add", "--all", "--force")
    git(folder, "commit", "--quiet", "--allow-empty", "-m", message)
    return git(folder, "rev-parse", "HEAD")


def code_of(name):
    return {f"lib/{name}.sh": f"echo {ANSWERS[name]} # {HIDDEN}-{name}\n".encode()}


def hidden_test_of(name):
    return {f"tests/test_{name}.sh": f'[ "$(sh lib/{name}.sh 7)" = {RESULTS[name]} ] # {HIDDEN}-{name}\n'.encode()}


def history(folder, names=tuple(ANSWERS), subfolder=""):
    """Make a repository with a first commit, and then one for each name."""
    project = repository(folder) / subfolder
    commit_as(project, "Begin", {"check.sh": CHECK, "tests/test_nothing.sh": b"true\n", "requirements.txt": b""})
    for name in names:
        commit_as(
            project, f"Write {name}\n\nSigned-off-by: Ada <ada@example.com>", code_of(name) | hidden_test_of(name)
        )
    return project


def solve(name):
    return f"mkdir -p lib; echo 'echo {ANSWERS[name]}' > lib/{name}.sh"


def script_agent(model, instructions, commands):
    """Script the agent that has these instructions. It gives up on a task that it has no command for."""

    def reply(request):
        name = next(name for name in ANSWERS if f"Write {name}" in request.first_message)
        return bash(commands[name]) + finish("Done.") if name in commands else give_up("That is too hard.")

    model.script(lambda request: instructions in request.system, [reply])


def configuration(folder, name, **fields):
    """Write a file for --with. Its instructions are its name in brackets."""
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps({"instructions": f"[{name}]"} | fields))
    return path


def scores(report):
    return [(each["name"], each["tasks"], each["solved"], each["false_complete"]) for each in report["configurations"]]


class Command:
    """This runs `landlordctl eval` in the test's own process. `said` holds what the last one printed on stderr."""

    def __init__(self, capsys):
        self._capsys = capsys
        self.said = ""

    def __call__(self, *arguments, status=0):
        try:
            found = ctl._run(["eval", *map(str, arguments), "--json"])
        except SystemExit as ending:
            found = ending.code
        printed, self.said = self._capsys.readouterr()
        assert found == status, self.said
        # The engine runs in this process, and logs to its stdout.
        return json.loads(next(line for line in printed.splitlines() if line.startswith("{")))


@pytest.fixture
def evaluate(jobs, tmp_path, monkeypatch, capsys):
    """The command runs in tmp_path/shop, which is not there yet, against an engine on the fake backend."""
    monkeypatch.setenv("LANDLORD_SOCKET", str(jobs.client.connection.socket_path))
    for name in ("CONFIG", "CACHE"):
        monkeypatch.setenv(f"XDG_{name}_HOME", str(tmp_path / name))
    (tmp_path / "shop").mkdir()
    monkeypatch.chdir(tmp_path / "shop")
    return Command(capsys)

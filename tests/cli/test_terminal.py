"""Following and steering a job in a pseudo-terminal."""

import json
import re
import subprocess
from contextlib import closing
from functools import partial

import pytest

from landlordd.testing import Hold, bash, call, claim, say
from tests.support.daemons import LANDLORDCTL
from tests.support.engines import contract
from tests.support.terminals import PLAIN_ENV, Terminal

TRICKS = "[red]:smile:\x1b]0;title\x07\x1b[2J"
COLOUR = re.compile(rb"\x1b\[(\d+;)*[349]\d(;\d+)*m")


@pytest.fixture(scope="module")
def midway(shared_daemon):
    """A job that stands still: one tenant is complete, one is in a command, and one waits for both."""
    hold = Hold()
    shared_daemon.model.script("<schema>", [claim("done")])
    shared_daemon.model.script("<api>", [claim("routes"), bash(f": '{TRICKS}' {'long ' * 60}"), say("").held(hold)])
    contracts = [contract("docs", depends_on=["schema", "api"]), contract("schema"), contract("api", "routes", "tests")]
    job = shared_daemon.ctl("submit", "-d", "-f", shared_daemon.job_file(*contracts)).stdout.strip()
    hold.wait()
    yield job
    shared_daemon.client.cancel(job)


@pytest.mark.parametrize(("columns", "env"), [(80, {"NO_COLOR": "1"}), (200, {})])
def test_the_view_shows_the_graph_and_how_each_tenant_stands(terminal, midway, columns, env):
    screen = terminal("wait", midway, columns=columns, env=env)
    screen.until(
        rf"^. Job {midway}  running \d+:\d\d  1/3 complete  \$0\.\d+ of \$10\.00 ━─+$",
        r"^╭─── ✔ schema  complete  ■ .* \$0\.\d+ +\d:\d\d",
        r"^│╭── . api     running   ■□ .* \$ : '\[red\]:smile:\\x1b.*…$",
        r"^╰┴─▸ ○ docs    pending   □ .* after api$",
    )
    assert screen.screen.title == ""
    assert bool(COLOUR.search(screen.raw)) == (not env)
    screen.resize(50, 8)
    screen.until(r"^│╭── . api     running   \$ : .*…$")


@pytest.mark.parametrize("env", [{"TERM": "dumb"}, {"CI": "true", "NO_COLOR": "1"}])
def test_nothing_is_redrawn_where_it_would_stay_in_a_log(terminal, midway, shared_daemon, env):
    screen = terminal("wait", midway, env=env)
    screen.until("Cap: ")
    shared_daemon.client.tell(midway, "api", f"Mind {env}")
    screen.until(r"\[api\] was told: Mind")
    assert b"\x1b" not in screen.raw


def test_ctrl_z_takes_the_view_away_and_fg_brings_it_back(shared_daemon, midway):
    env = {name: value for name, value in (shared_daemon.env | PLAIN_ENV).items() if value} | {"HISTFILE": ""}
    with closing(Terminal(partial(subprocess.Popen, ["bash", "--norc"], env=env))) as screen:
        screen.type(f"{LANDLORDCTL} wait {midway}\n")
        screen.until("api +running")
        screen.type("\x1a")
        assert "running" not in screen.until("Stopped")
        screen.type("fg\n")
        screen.until("Stopped", " fg$", "api +running")
        screen.type("\x03")
        screen.until("Detached")


def test_logs_follow_as_a_transcript(terminal, midway):
    screen = terminal("logs", midway, "api", "-f", columns=200, rows=60)
    screen.until(
        r"\A=== api, attempt 1 ===\n\S+ is asked:\n    <api>$",
        r"^\S+ claims routes\n    \| ",
        r"^\S+ bash\n    command: : '\[red\]:smile:\\x1b\]0;title",
    )
    assert screen.screen.title == ""


def test_the_view_leaves_only_what_is_worth_keeping_and_json_stays_alone(shared_daemon, terminal):
    shared_daemon.model.script("<hasty>", [claim("second"), claim("first"), claim("second")])
    file = shared_daemon.job_file(contract("hasty", "first", "second"))
    screen = terminal("submit", "-f", file, "--json", stdout=subprocess.PIPE)
    assert screen.finish() == 0
    assert json.load(screen.process.stdout)["status"] == "complete"
    assert b"Ctrl-C detaches" in screen.raw
    assert "Ctrl-C" not in screen.text
    assert screen.text.count("[hasty] checkpoint second was rejected") == 1
    assert screen.is_as_it_was


@pytest.mark.parametrize(
    ("flags", "advice", "status"), [([], "cancel", "waiting"), (["--cancel-on-exit"], "resume", "cancelled")]
)
def test_ctrl_c_says_what_became_of_the_job(shared_daemon, terminal, flags, advice, status):
    screen = terminal("submit", "-f", shared_daemon.job_file(contract("endless")), "--approve", *flags)
    screen.until("Run this plan")
    screen.type("\x03")
    job = shared_daemon.client.status("last").id
    assert screen.finish() == 130
    assert f"landlordctl {advice} {job}" in screen.text
    assert "Traceback" not in screen.text
    assert screen.is_as_it_was
    assert shared_daemon.client.status(job).status == status
    shared_daemon.client.cancel(job)


def test_a_refused_host_is_asked_about_and_always_is_remembered(shared_daemon, terminal, tmp_path):
    # Each is refused by its name, so none is ever looked up.
    hosts = {"once.test": "x\x7fj\n", "never.test": "\n", "always.test": "a\n", "unanswered.test": ""}
    hold = Hold()
    fetches = [call("web_fetch", url=f"https://{host}/") for host in hosts]
    shared_daemon.model.script("<fetcher>", [*fetches, claim("done").held(hold)])
    screen = terminal("submit", "-f", shared_daemon.job_file(contract("fetcher")))
    for host, answer in hosts.items():
        screen.until(rf"^Allow {host}\?", "fetcher  running")
        screen.type(answer)
    hold.release()
    assert screen.finish() == 0
    result = shared_daemon.client.status("last")
    assert f"landlordctl allow {result.id} unanswered.test" in screen.text
    assert set(result.network) == {"once.test", "always.test"}
    assert screen.is_as_it_was

    later = ["submit", "-f", shared_daemon.job_file(contract("later")), "--approve", "--detach"]
    for flags, network in [([], "always.test"), (["--network", "none"], "none")]:
        done = shared_daemon.ctl(*later, *flags, env={"XDG_CONFIG_HOME": str(tmp_path / "config")})
        assert f"Network: {network}." in done.stderr
        assert ("allowed-hosts" in done.stderr) == (network != "none")
        shared_daemon.client.cancel("last")

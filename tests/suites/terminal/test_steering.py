"""`--approve`, `approve -f` and `tell`, from the command line to what the model is sent."""

import subprocess

from landlordd.testing import Hold, bash, claim, offered, plan
from tests.support.engines import contract


def test_a_plan_waits_across_a_restart_and_a_tenant_is_told_at_its_next_step(daemon, model, terminal):
    hold = Hold()
    model.script(offered("emit_plan"), [plan(contract("planned"))])
    model.script("<edited>", [bash("true").held(hold), claim("done")])
    screen = terminal("submit", "Build it", "--approve", daemon=daemon)
    screen.until(r"planned: <planned> \[checkpoints: done\]", "Run this plan")
    daemon.restart()
    screen.until("the daemon went away", "the daemon was restarted", "waiting", "Run this plan")
    assert len(model.requests) == 1

    edited = daemon.ctl("plan", "--of", "last").stdout.replace("planned", "edited")
    daemon.ctl("approve", "last", "-f", "-", stdin=edited)
    shown = screen.until("edited  running", "Ctrl-C detaches")
    assert "○ planned" not in shown
    hold.wait()
    daemon.ctl("tell", "last", "edited", "Use tabs")
    hold.release()
    assert screen.finish() == 0
    assert ["Use tabs" in request.last_message for request in model.requests] == [False, False, True]


def test_a_plan_is_viewed_and_edited_and_a_faulty_edit_is_kept(shared_daemon, terminal):
    shared_daemon.model.script("<second>", [claim("done")])
    # The first time it writes a fault, and the second time it fixes that.
    editor = "sed -i -e 's/promt: <first>/prompt: <second>/' -e 's/prompt: <first>/promt: <first>/'"
    file = shared_daemon.job_file(contract("first"))
    screen = terminal("submit", "-f", file, "--approve", columns=200, env={"VISUAL": editor})
    for answer, outcome in [("v\n", "prompt: <first>"), ("e\n", r'the edited plan:\d+:\d+: .*did you mean "prompt"')]:
        screen.until(r"Run this plan.*:$")
        screen.type(answer)
        screen.until(outcome)
    screen.until(r"Run this plan.*:$")
    screen.type("e\n")
    assert screen.finish() == 0
    assert shared_daemon.client.plan("last").contracts[0].prompt == "<second>"


def test_with_output_piped_the_question_still_comes_to_the_terminal(shared_daemon, terminal):
    file = shared_daemon.job_file(contract("unwanted"))
    screen = terminal("submit", "-f", file, "--approve", stdout=subprocess.PIPE)
    screen.until("Run this plan")
    screen.type("c\n")
    assert screen.finish() == 1
    printed = screen.process.stdout.read()
    assert "unwanted: <unwanted> [checkpoints: done]" in printed
    assert "was cancelled" in printed
    assert "\x1b" not in printed

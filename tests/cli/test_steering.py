"""`--approve`, `approve -f` and `tell`, from the command line to what the model is sent."""

from landlordd.testing import Hold, bash, claim, offered, plan
from tests.support.engines import contract


def test_a_plan_waits_across_a_restart_and_a_tenant_is_told_at_its_next_step(daemon, model, terminal):
    hold = Hold()
    model.script(offered("emit_plan"), [plan(contract("planned"))])
    model.script("<edited>", [bash("true").held(hold), claim("done")])
    screen = terminal("submit", "Build it", "--approve", daemon=daemon)
    screen.until(r"planned: <planned> \[done\]", "Run this plan")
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

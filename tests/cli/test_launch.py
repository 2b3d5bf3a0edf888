"""The user's own daemon, as `landlordctl` starts and renews it."""

import json

import pytest

from landlordd.testing import Hold, say
from tests.support.daemons import TEST_TIMEOUT

NO_KEY = {"ANTHROPIC_API_KEY": None}


@pytest.mark.e2e
def test_a_new_user_who_begins_with_no_key(idle_daemon, model):
    daemon, hold = idle_daemon, Hold()
    model.script("Say hello", [say("Hello.").held(hold)])
    (daemon.folder / "click.py").write_text("raise SystemExit('imported from the current folder')")

    # All at once, and each one's pipes close although the daemon lives on.
    clients = [daemon.spawn("ls", "--json", env=NO_KEY) for _ in range(3)]
    assert [client.communicate(timeout=TEST_TIMEOUT) for client in clients] == [("[]\n", "")] * 3
    assert (daemon.state_dir / "landlordd.log").read_text().count("listening") == 1
    assert "is current" in daemon.ctl("image", "build", "slim", env=NO_KEY).stdout
    [sentence] = daemon.ctl("submit", "Say hello", env=NO_KEY, status=3).stderr.splitlines()
    assert "ANTHROPIC_API_KEY" in sentence

    done = daemon.ctl("submit", "Say hello", "--no-plan", "--detach")
    assert "different ANTHROPIC_API_KEY; it is idle, so it is being restarted" in done.stderr
    hold.wait()
    pid = daemon.client.info().pid

    assert daemon.ctl("ls", env=NO_KEY).stderr == ""
    changed = {"ANTHROPIC_API_KEY": "key-canary", "LANDLORD_MAX_TENANTS": "3"}
    (daemon.folder / "config/landlord/config.toml").write_text("stop_grace = 1")
    done = daemon.ctl("doctor", env=changed)
    assert "different ANTHROPIC_API_KEY, LANDLORD_MAX_TENANTS, settings" in done.stderr
    assert "landlordctl daemon stop" in done.stderr
    assert "canary" not in done.stdout + done.stderr
    assert daemon.client.info().pid == pid
    assert daemon.env["ANTHROPIC_API_KEY"] not in daemon.client.info().model_dump_json()


@pytest.mark.e2e
def test_with_no_docker_nothing_is_spent_and_the_endpoint_is_named(idle_daemon, model, tmp_path):
    idle_daemon.env["DOCKER_HOST"] = f"unix://{tmp_path}/absent.sock"
    done = idle_daemon.ctl("submit", "Anything", "--json", status=3)
    assert "absent.sock" in json.loads(done.stdout)["error"]["message"]
    checks = idle_daemon.json("doctor", status=3)["checks"]
    assert [check["name"] for check in checks if not check["ok"]] == ["docker"]
    assert (idle_daemon.client.jobs(), model.requests) == ([], [])


def test_the_reason_why_the_daemon_would_not_start_reaches_the_user(idle_daemon):
    (config := idle_daemon.folder / "config/landlord/config.toml").write_text("max_tenant = 3")
    done = idle_daemon.ctl("ls", status=2)
    assert done.stderr.startswith(f"landlordctl: {config}: ")
    assert 'did you mean "max_tenants"' in done.stderr


@pytest.mark.e2e
def test_doctor_finds_the_settings_that_would_fail_a_job(idle_daemon, tmp_path):
    idle_daemon.configure(
        ca_bundle=tmp_path / "none.pem",
        defaults={"image": "slim", "models": {"default": "no-such-model"}},
        mcp_servers={"gone": {"command": "/no/such/program"}},
    )
    checks = idle_daemon.start().json("doctor", status=3)["checks"]
    assert [check["name"] for check in checks if not check["ok"]] == ["defaults", "ca_bundle", "mcp"]

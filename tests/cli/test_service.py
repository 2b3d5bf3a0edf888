"""What `service install` writes, and what `doctor` makes of the units."""

import re
import sys
import tomllib
from pathlib import Path

import pytest

from landlordd.cli.service.layout import check_visible, layout_of
from landlordd.cli.service.systemctl import judge
from landlordd.spec import places
from landlordd.spec.base import parse
from landlordd.spec.errors import BadInput
from landlordd.spec.settings import Settings

WELL = {
    "ActiveState": "active",
    "SubState": "running",
    "Result": "success",
    "UnitFileState": "enabled",
    "NRestarts": "0",
    "NeedDaemonReload": "no",
    "ExecMainStatus": "0",
}


def test_a_second_install_mends_the_units_and_keeps_the_settings(idle_daemon, tmp_path):
    unit, config = tmp_path / "root/etc/systemd/system/landlordd.service", tmp_path / "root/etc/landlord/config.toml"
    assert len(idle_daemon.json("service", "install", "--root", "root")["steps"]) == 4
    assert config.stat().st_mode & 0o777 == 0o640
    config.write_text("max_tenants = 2\n")
    unit.write_text("of an older version")
    said = idle_daemon.ctl("service", "install", "--root", "root").stdout
    assert re.findall("Wrote .*/(.*)", said) == ["landlordd.service"]
    assert f'ExecStart="{sys.executable}" -P -m landlordd.cli.daemon\n' in unit.read_text()
    assert config.read_text() == "max_tenants = 2\n"


def test_odd_paths_stay_paths_in_a_unit(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("LANDLORD_STATE_DIR", "/srv/100%h")
    monkeypatch.setattr(sys, "executable", "/opt/my tools/%n/python")
    service, socket = layout_of("user").own_files().values()
    assert 'ExecStart="/opt/my tools/%%n/python" -P' in service
    assert "ListenStream=/srv/100%%h/landlordd.sock\n" in socket
    monkeypatch.setenv("LANDLORD_STATE_DIR", "/srv\nExecStartPre=/bin/true")
    with pytest.raises(BadInput, match="cannot name"):
        layout_of("user").own_files()


def test_an_install_that_the_service_cannot_see_is_refused():
    check_visible(Path("/opt/landlord/bin/python"), Path("/homework/python"))
    with pytest.raises(BadInput, match="cannot see /home"):
        check_visible(Path("/opt/landlord/bin/python"), Path("/home/ada/.venv/bin/python"))


def test_every_example_in_the_settings_file_is_valid():
    text = (places.shipped("systemd") / "config.toml").read_text()
    settings = parse(Settings, tomllib.loads(re.sub(r"(?m)^# (\w+ = )", r"\1", text)))
    assert (settings.retention_days, settings.ceilings.budget.max_dollars) == (30, 50)


@pytest.mark.parametrize(
    ("service", "socket", "ok", "words"),
    [
        ({}, {}, True, "is active (running)"),
        ({"NRestarts": "3"}, {}, True, "restarts after a failure: 3"),
        ({"ActiveState": "inactive"}, {}, True, "is inactive"),
        ({"ActiveState": "inactive"}, {"ActiveState": "inactive"}, False, "sudo systemctl start"),
        ({"ActiveState": "failed", "ExecMainStatus": "2"}, {}, False, "after bad settings"),
        ({"SubState": "auto-restart", "Result": "watchdog"}, {}, False, "after watchdog"),
        ({"UnitFileState": "disabled"}, {}, False, "after a reboot"),
        ({}, {"NeedDaemonReload": "yes"}, False, "daemon-reload"),
    ],
)
def test_the_state_of_the_units_is_judged(service, socket, ok, words):
    finding = judge("system", WELL | service, WELL | socket)
    assert finding.ok is ok
    assert words in finding.text

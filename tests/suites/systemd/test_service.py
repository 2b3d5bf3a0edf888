"""The service under a real systemd, installed from the wheel. It needs root, for a second engine."""

import json
import re
import shlex

from tests.suites.systemd.machine import KEY


def submit(objective, flags=""):
    contract = {"role": "one", "objective": objective, "checkpoints": [{"name": "done", "verify": "ls | grep -q ."}]}
    job = json.dumps({"image": "slim", "contracts": [contract]})
    return f"cd; echo {shlex.quote(job)} > job.json; landlordctl submit -f job.json {flags}"


def test_the_install_says_what_it_did(machine):
    for part in ("landlordd.service", "landlordd.socket", "sysusers.d", "config.toml", "anthropic-api-key", "usermod"):
        assert part in machine.said
    assert KEY not in machine.said
    assert (machine.show("ActiveState"), machine.show("UnitFileState")) == ("active", "enabled")
    assert machine.sh("systemd-analyze verify landlordd.service landlordd.socket") == ""


def test_the_exposure_is_low(machine):
    report = machine.sh("systemd-analyze security --no-pager landlordd.service")
    print(report)
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", report)[1]) <= 2.5


def test_a_user_without_docker_runs_a_job_that_no_other_sees(machine):
    machine.sh("test -w /run/docker.sock", "ada", status=1)
    machine.sh(submit("Say who you are", "--out who"), "ada")
    assert machine.sh("cat ~/who/who", "ada") == machine.sh("id -u landlord")
    assert machine.sh("stat -c %U ~/who/who", "ada") == "ada\n"
    assert json.loads(machine.sh("landlordctl ls --json", "bob")) == []
    assert "ada" in machine.sh("landlordctl audit")
    assert "landlord-users" in machine.sh("landlordctl ls", "eve", status=3)
    assert re.search(r"ok +service +landlordd.service is active", machine.sh("landlordctl doctor", "ada"))


def test_the_key_stays_with_the_service(machine):
    machine.sh(submit("Say who you are", "--out secrets"), "ada")
    environment = machine.sh(f"cat /proc/{machine.show('MainPID')}/environ", "landlord")
    assert "CREDENTIALS_DIRECTORY" in environment
    assert KEY not in environment + machine.sh("cat ~ada/secrets/env; journalctl; systemctl show landlordd")
    for path in ("/etc/landlord/anthropic-api-key", "/etc/landlord/config.toml", "/var/lib/landlord"):
        machine.sh(f"test -e {path}; test -r {path} || exit 9", "ada", status=9)


def test_a_job_goes_on_through_a_restart_and_an_upgrade(machine):
    waiting = f"({submit('Count to two', '--out count')}) > ~/said 2>&1; echo $? > ~/status"
    machine.sh(f"nohup bash -c {shlex.quote(waiting)} > /dev/null 2>&1 &", "ada")
    machine.wait_for("test -e /run/model/held-1")
    machine.sh("systemctl restart landlordd")
    machine.wait_for("test -e /run/model/held-2")
    said = machine.sh("""
        /opt/landlord/bin/pip install --quiet --no-index --no-deps --force-reinstall /rig/wheels/landlordd-*.whl
        landlordctl service install
    """)
    assert "Restarted" in said
    assert "Wrote" not in said
    machine.wait_for("test -e /run/model/held-3")
    machine.sh("touch /run/model/release")
    machine.wait_for("test -s ~ada/status")
    assert machine.sh("cat ~/status ~/count/count", "ada") == "0\none\ntwo\n", machine.sh("cat ~ada/said")
    assert machine.engine.containers() == []


def test_the_watchdog_restarts_a_stopped_process_and_leaves_a_live_one(machine):
    machine.sh("""
        mkdir /etc/systemd/system/landlordd.service.d
        printf '[Service]\\nWatchdogSec=4\\n' > /etc/systemd/system/landlordd.service.d/quick.conf
        systemctl daemon-reload; systemctl restart landlordd
    """)
    try:
        pid = machine.show("MainPID")
        machine.sh("sleep 10")
        assert machine.show("MainPID") == pid
        machine.sh(f"kill -STOP {pid}")
        machine.wait_for("test $(systemctl show --value -p NRestarts landlordd) = 1 && systemctl is-active landlordd")
        assert machine.show("MainPID") != pid
        assert "restarts after a failure: 1" in machine.sh("landlordctl doctor", "ada")
        assert re.search("(?s)Watchdog timeout.*most recent call first", machine.sh("journalctl -u landlordd"))
    finally:
        machine.sh(
            "rm -r /etc/systemd/system/landlordd.service.d; systemctl daemon-reload; systemctl restart landlordd"
        )


def test_the_socket_starts_the_service(machine):
    assert "systemctl stop" in machine.sh("landlordctl daemon stop", status=2)
    machine.sh("systemctl stop landlordd.service")
    assert (machine.show("ActiveState"), machine.show("Result")) == ("inactive", "success")
    machine.sh("landlordctl ls", "bob")
    assert machine.show("ActiveState") == "active"


def test_bad_settings_fail_a_command_and_name_their_place(machine):
    machine.sh("cd /etc/landlord; cp -p config.toml good; sed -i '1i max_tennants = 3' config.toml")
    try:
        assert "max_tennants" in machine.sh("landlordctl service install", status=3)
        assert "after bad settings" in machine.sh("landlordctl doctor", "ada", status=3)
    finally:
        machine.sh("cd /etc/landlord; mv good config.toml; systemctl restart landlordd")


def test_a_missing_key_is_named(machine):
    machine.sh("cd /etc/landlord; mv anthropic-api-key away; systemctl restart landlordd")
    try:
        assert "the file anthropic-api-key" in machine.sh(submit("Say who you are"), "ada", status=3)
    finally:
        machine.sh("cd /etc/landlord; mv away anthropic-api-key; systemctl restart landlordd")


def test_a_backup_is_restored(machine):
    job = json.loads(machine.sh(submit("Say who you are", "--json 2>/dev/null"), "bob"))["id"]
    machine.sh("""
        systemctl stop landlordd.socket landlordd.service
        tar -C / --xattrs --sparse -cf /root/landlord.tar var/lib/landlord etc/landlord
    """)
    assert "systemctl start" in machine.sh("landlordctl doctor", "bob", status=3)
    machine.sh("systemctl start landlordd; landlordctl rm " + job)
    machine.sh("""
        systemctl stop landlordd.socket landlordd.service
        find /var/lib/landlord -mindepth 1 -delete
        tar -C / --xattrs --xattrs-include='*' -xpf /root/landlord.tar
        systemctl start landlordd
    """)
    assert machine.sh(f"cd; landlordctl export {job} restored &>/dev/null; ls restored", "bob") == "env\nwho\n"


def test_a_user_service_takes_over_once_the_system_service_is_gone(machine):
    machine.sh("""
        landlordctl service uninstall
        useradd -m -d /var/lib/homes/kim -G docker kim
        loginctl enable-linger kim
    """)
    try:
        machine.sh("test ! -e /run/landlord/landlordd.sock -a ! -L /usr/local/bin/landlordctl")
        session = "export XDG_RUNTIME_DIR=/run/user/$(id -u) PATH=/opt/landlord/bin:$PATH;"
        machine.wait_for(f"({session} systemctl --user is-active default.target)", "kim")
        machine.sh(f"{session} install -D /run/model/environment ~/.config/landlord/environment; landlordctl ls", "kim")
        said = machine.sh(f"{session} landlordctl service install --user", "kim", ANTHROPIC_API_KEY=KEY)
        assert "Stopped the daemon that ran without systemd" in said
        assert "stale" not in machine.sh(session + submit("Say who you are", "--out who"), "kim")
        assert machine.sh("cat ~/who/who", "kim") == machine.sh("id -u kim")
        assert re.search(r"ok +service", machine.sh(f"{session} landlordctl doctor", "kim"))
        assert "systemctl --user stop" in machine.sh(f"{session} landlordctl daemon stop", "kim", status=2)
        machine.sh(f"{session} landlordctl service uninstall --user; landlordctl ls; landlordctl daemon stop", "kim")
    finally:
        machine.sh("/opt/landlord/bin/landlordctl service install")

import pytest

from tests.suites.systemd.machine import KEY, running_machine


@pytest.fixture(scope="session")
def installed():
    """Installed as docs/operations.md says. Ada and Bob may submit, Eve may not, and none of them may use Docker."""
    with running_machine() as machine:
        machine.sh("""
            python3 -m venv /opt/landlord
            /opt/landlord/bin/pip install --quiet --no-index --find-links /rig/wheels landlordd
            systemd-run /opt/landlord/bin/python /rig/model.py
        """)
        machine.wait_for("test -s /run/model/environment")
        machine.sh("install -D -m 600 /run/model/environment /etc/landlord/environment")
        machine.said = machine.sh("umask 077; /opt/landlord/bin/landlordctl service install", ANTHROPIC_API_KEY=KEY)
        machine.sh("useradd -m -G landlord-users ada; useradd -m -G landlord-users bob; useradd -m eve")
        yield machine


@pytest.fixture
def machine(installed):
    yield installed
    print(installed.sh("journalctl --no-pager --lines=60"))

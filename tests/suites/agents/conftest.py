"""These tests run the real agent programs, installed from their makers' packages into one shared state folder.

The programs run only in containers with no network, against the scripted model.
"""

import os
from pathlib import Path

import pytest

from tests.support.installed_programs import index_settings


@pytest.fixture(scope="session")
def settings(tmp_path_factory):
    """AGENTS_STATE_DIR keeps the installs from one run to the next."""
    kept = os.environ.get("AGENTS_STATE_DIR")
    return index_settings() | {"state_dir": Path(kept) if kept else tmp_path_factory.mktemp("agents") / "state"}


@pytest.fixture
async def rig(rig, settings):
    await rig.open(**settings)
    return rig

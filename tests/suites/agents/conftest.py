"""These tests run the real agent programs, which are installed once from their makers' packages.

The programs run only in containers with no network, against the scripted model.
"""

import os
from pathlib import Path

import pytest

from landlordd.engine.containers import install_cache
from tests.support.installed_programs import index_settings


@pytest.fixture(scope="session")
def installs(tmp_path_factory):
    """AGENTS_INSTALLS names a folder that keeps the programs from one run to the next."""
    folder = Path(os.environ.get("AGENTS_INSTALLS") or tmp_path_factory.mktemp("installs"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder.resolve()


@pytest.fixture
def settings(tmp_path, installs):
    """Tests share only the installs. In a shared journal, a failed test's job would go on in the next test."""
    state_dir = tmp_path / "agents"
    state_dir.mkdir(mode=0o700)
    (state_dir / install_cache.FOLDER).symlink_to(installs)
    return index_settings() | {"state_dir": state_dir}


@pytest.fixture
async def rig(rig, settings):
    await rig.open(**settings)
    return rig

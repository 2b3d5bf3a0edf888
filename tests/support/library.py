"""Settings for calls of the library, and a look at what they leave behind."""

import json
import os
from contextlib import closing

import pytest

from landlordd.sandbox.docker.endpoint import find_endpoint


class Home:
    def __init__(self, folder):
        self.folder = folder
        self.state_dir = folder / "state"
        self.config = folder / "config.toml"

    def source(self, files):
        folder = self.folder / "source"
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        return folder

    def litter(self):
        return sorted(path.name for path in self.state_dir.glob("library/*"))

    def containers(self, job):
        with closing(find_endpoint().client()) as docker:
            return docker.api.containers(all=True, filters={"label": f"landlord.job={job}"})


@pytest.fixture
def home(tmp_path, monkeypatch, model):
    home = Home(tmp_path)
    home.config.touch()
    for name in [name for name in os.environ if name.startswith("LANDLORD_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("LANDLORD_CONFIG", str(home.config))
    monkeypatch.setenv("LANDLORD_STATE_DIR", str(home.state_dir))
    monkeypatch.setenv("LANDLORD_DEFAULTS", json.dumps({"image": "slim"}))
    return home

"""Runs inside the machine: the scripted model, steered through files in /run/model."""

import time
from pathlib import Path

from landlordd.testing import Hold, ScriptedModel, bash, claim

FOLDER = Path("/run/model")

FOLDER.mkdir()
with ScriptedModel() as model:
    hold = Hold()
    model.script("Say who you are", [bash("id -u > who; env > env") + claim("done")])
    model.script("Count to two", [bash("echo one >> count"), (bash("echo two >> count") + claim("done")).held(hold)])
    (FOLDER / "environment").write_text(f"ANTHROPIC_BASE_URL={model.url}\nLANDLORD_STOP_GRACE=1\n")
    while True:
        (FOLDER / f"held-{hold.arrivals}").touch()
        if (FOLDER / "release").exists():
            hold.release()
        time.sleep(0.05)

"""Agent types that run small_agent.py."""

import shlex
from pathlib import Path

_COMMAND = shlex.join(["python3", "-c", Path(__file__).with_name("small_agent.py").read_text()])

SMALL = {"command": _COMMAND, "resume_command": f"{_COMMAND} --resume"}
FORGETFUL = {"command": _COMMAND}
"""This one starts a new conversation each time that it runs."""

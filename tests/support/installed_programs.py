"""What the tests of the real agent programs share. They install from pip's index, which may be a private mirror."""

import ssl
from urllib.parse import urlsplit

from pip._internal.models.index import PyPI

MODELS = {"claude-code": "claude-sonnet-5-5", "codex": "openai:gpt-5.5", "mini-swe-agent": "claude-sonnet-5-5"}
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
"""This command ends a run of mini-swe-agent."""


def index_settings():
    """A machine's package mirror may have a private address and an authority of its own."""
    hosts = [urlsplit(PyPI.simple_url).hostname, PyPI.file_storage_domain]
    return {"private_hosts": hosts, "ca_bundle": ssl.get_default_verify_paths().cafile}

"""Keeps the daemon's own secrets out of its log and its answers, whichever library's error quotes them."""

import functools
import os
import re

from landlordd.spec.service import credential_key
from landlordd.spec.text import redact

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSW", re.IGNORECASE)
_SHORTEST_SECRET = 8
# The user and password of a URL, such as a proxy's, and a key that came from a file.
_SECRET_SHAPE = re.compile(r"(?<=://)[^/\s'\"]+(?=@)|sk-ant-[\w-]+")


@functools.cache
def _credential_in(_folder: str | None) -> str:
    """systemd never changes the credentials of a running service, so no log line need wait for the file."""
    return credential_key()


def hide_secrets(text: str) -> str:
    values = [
        _credential_in(os.environ.get("CREDENTIALS_DIRECTORY")),
        *(value for name, value in os.environ.items() if _SECRET_NAME.search(name)),
    ]
    secrets = [value for value in values if len(value) >= _SHORTEST_SECRET]
    return _SECRET_SHAPE.sub("[hidden]", redact(text, secrets))

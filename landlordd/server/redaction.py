"""Keeps the daemon's own secrets out of its log and its answers, whichever library's error quotes them."""

import os
import re

from landlordd.spec.service import credential_key
from landlordd.spec.text import redact

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSW", re.IGNORECASE)
_SHORTEST_SECRET = 8
# The user and password of a URL, such as a proxy's, and a key that came from a file.
_SECRET_SHAPE = re.compile(r"(?<=://)[^/\s'\"]+(?=@)|sk-ant-[\w-]+")


def discreet(text: str) -> str:
    values = [credential_key(), *(value for name, value in os.environ.items() if _SECRET_NAME.search(name))]
    secrets = [value for value in values if len(value) >= _SHORTEST_SECRET]
    return _SECRET_SHAPE.sub("[hidden]", redact(text, secrets))

"""Finds the values of a job's secret variables in files and in plans."""

import json
from collections.abc import Container, Iterable, Mapping

from landlordd.spec.text import redact, scrub
from landlordd.store.journal.state import JobState, variable_of
from landlordd.store.snapshots import Snapshots


async def rule_out_public_values(state: JobState, snapshots: Snapshots) -> None:
    """A value that the starting files hold is no secret, such as the project's own name."""
    if secrets := state.secrets():
        found = await snapshots.find_texts(snapshots.empty, snapshots.origin, list(secrets.values()))
        public = {value for values in found.values() for value in values}
        state.set_secrets({name: value for name, value in secrets.items() if value not in public})


async def leaks(secrets: Mapping[str, str], snapshots: Snapshots, start: str, end: str) -> dict[str, Iterable[str]]:
    """Return each file that has changed since `start` and holds a secret, with the names of the variables."""
    found = await snapshots.find_texts(start, end, list(secrets.values())) if secrets else {}
    return {redact(scrub(path), secrets.values()): _variables(secrets, values) for path, values in found.items()}


def secrets_in(data: object, secrets: Mapping[str, str]) -> list[str]:
    """Return the names of the variables whose values this JSON data holds."""
    written = json.dumps(data)
    return _variables(secrets, {value for value in secrets.values() if json.dumps(value)[1:-1] in written})


def _variables(secrets: Mapping[str, str], found: Container[str]) -> list[str]:
    return list(dict.fromkeys(variable_of(key) for key, value in secrets.items() if value in found))

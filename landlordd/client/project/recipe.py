"""A recipe says how to install a project and run its tests. This module also writes one as `landlord.yaml`."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from landlordd.client.project.files import unique
from landlordd.spec.jobfile import write_compact
from landlordd.spec.text import defuse, one_line

_LINE_CHARS = 100
_HEADING = """\
# How Landlord installs and tests this repository. Any key of a job file may stand here, except a goal.
# After an edit: landlordctl init --trust && landlordctl submit --check
"""
_COMMENTS = {
    "toolchains": "Languages and tools, at these versions.",
    "packages": "System packages.",
    "services": "These run in every container, and are ready before its first command.",
    "env": "Variables for setup, agents and checks.",
    "setup": "This runs once, with the network. Agents and checks start from what it installs.",
    "setup_inputs": "The result of setup is reused while these files are unchanged.",
    "start": "This runs first in the container of every agent and check.",
    "verify": "This must pass on the result, in a fresh container with no network.",
    "protect_existing": "Agents may add files here, but may not change or delete those that exist.",
}
_NO_VERIFY = "# No test command was found. Give one, so that results are checked:\n# verify: make test\n"
_NOT_PROTECTED = (
    "# No test folder was found, so agents may change your tests. To prevent that, list them:\n"
    "# protect_existing: ['test_*']\n"
)


class Pin(NamedTuple):
    """A pin is the version of a toolchain, with the file that it was taken from."""

    version: str
    origin: str = ""


@dataclass
class Recipe:
    """A recipe holds what was worked out about a project, or about one part of it."""

    found: list[str] = field(default_factory=list)
    """These phrases name what was recognised, such as "Python with uv"."""
    toolchains: dict[str, Pin] = field(default_factory=dict)
    packages: list[str] = field(default_factory=list)
    services: dict[str, dict[str, Any]] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    setup: list[str] = field(default_factory=list)
    setup_inputs: list[str] = field(default_factory=list)
    verify: list[str] = field(default_factory=list)
    protect_existing: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """These sentences say what could not be worked out."""

    def __or__(self, other: "Recipe") -> "Recipe":
        """Join two recipes. Where both name a toolchain, service or variable, this one's stands."""
        joined: dict[str, Any] = {}
        for name, ours in vars(self).items():
            theirs = getattr(other, name)
            joined[name] = ours | theirs | ours if isinstance(ours, dict) else unique([*ours, *theirs])
        return Recipe(**joined)

    def moved_to(self, folder: str) -> "Recipe":
        """Return the recipe of a project in a subfolder, as it runs from the top."""

        def there(commands: list[str]) -> list[str]:
            return [f"(cd {shlex.quote(f'./{folder}')} && {' && '.join(commands)})"] if commands else []

        def beneath(patterns: list[str]) -> list[str]:
            return [f"{folder}/{each}" if "/" in each else f"{folder}/**/{each}" for each in patterns]

        return replace(
            self,
            found=[f"{each} in {folder}" for each in self.found],
            setup=there(self.setup),
            verify=there(self.verify),
            setup_inputs=beneath(self.setup_inputs),
            protect_existing=beneath(self.protect_existing),
        )

    def fields(self) -> dict[str, Any]:
        """Return the fields of a job that this recipe gives."""
        fields = {
            "toolchains": {name: pin.version for name, pin in self.toolchains.items()},
            "packages": self.packages,
            "services": self.services if any(self.services.values()) else list(self.services),
            "env": self.env,
            "setup": _chained(self.setup),
            "setup_inputs": self.setup_inputs if self.setup else [],
            "verify": _chained(self.verify),
            "protect_existing": self.protect_existing,
        }
        return {key: value for key, value in fields.items() if value}


def as_yaml(fields: Mapping[str, Any], notes: Iterable[str] = ()) -> str:
    """Write the text of `landlord.yaml`, with a comment for each field and each note."""
    blocks = [f"{_HEADING}project: true\n"]
    blocks += [f"# {text}\n{write_compact(key, fields[key])}" for key, text in _COMMENTS.items() if key in fields]
    blocks += [] if "verify" in fields else [_NO_VERIFY]
    blocks += [_NOT_PROTECTED] if "verify" in fields and "protect_existing" not in fields else []
    # A note quotes the project's files, and must not be able to end its comment.
    blocks.append("".join(f"# Note: {_printable(note)}\n" for note in notes))
    return "\n".join(filter(None, blocks))


def in_order(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Put the fields of a recipe in the order in which they take effect, and any others after them."""
    return {key: fields[key] for key in [*_COMMENTS, *fields] if key in fields}


def _printable(note: str) -> str:
    return "".join(each if each.isprintable() else "?" for each in defuse(one_line(note, 400)))


def _chained(commands: list[str]) -> str:
    line = " && ".join(commands)
    return line if len(line) <= _LINE_CHARS or len(commands) == 1 else " &&\n".join(commands) + "\n"

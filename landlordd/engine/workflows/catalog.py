"""The workflows that can be run by name: the library's functions, the operator's scripts and the built-in ones."""

import ast
import asyncio
import json
import sys
from asyncio.subprocess import PIPE
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from landlordd.engine.schemas import Schemas
from landlordd.engine.workflows import syntax
from landlordd.shim.wf import Wf
from landlordd.spec.errors import BadInput, TooLarge
from landlordd.spec.text import one_line, scrub, unknown

MAX_SCRIPT_CHARS = 250_000
_BUILT_IN = Path(__file__).with_name("builtin")


@dataclass(frozen=True)
class Defined:
    """A function of the library's caller. It is trusted, and runs in the engine's process."""

    name: str
    run: Callable[[Wf], Awaitable[Any]]
    description: str = ""


@dataclass(frozen=True)
class Script:
    """Runs in a container, whoever wrote it."""

    name: str
    text: str
    filename: str
    description: str = ""
    fault: str | None = None
    """Why this file of the operator's cannot run."""
    args: Any = True
    """The JSON Schema of its args."""


async def check_script(text: str, filename: str) -> None:
    """For a script from a user or a model. Raises BadInput."""
    if len(text) > MAX_SCRIPT_CHARS:
        raise TooLarge(f"{filename} is over the limit of {MAX_SCRIPT_CHARS:,} characters: pass data as its args")
    reader = await asyncio.create_subprocess_exec(
        sys.executable, "-ISB", syntax.__file__, stdin=PIPE, stdout=PIPE, start_new_session=True
    )
    answer, _ = await reader.communicate(json.dumps([text, filename]).encode())
    if reader.returncode:
        raise BadInput(f"{filename} could not be read as Python within {syntax.CPU_SECONDS} seconds: make it simpler")
    if fault := json.loads(answer):
        raise BadInput(scrub(fault))


async def check_args(schemas: Schemas, workflow: Script | Defined, args: object) -> None:
    """None is checked as an empty object, so that a required key is named. Raises BadInput."""
    if isinstance(workflow, Defined) or workflow.args is True:
        return
    if fault := await schemas.check(workflow.args):
        raise BadInput(f'{workflow.filename}: meta["args"] is {fault}')
    if fault := await schemas.fault_in(workflow.args, {} if args is None else args, "args"):
        raise BadInput(f"{fault} (see: landlordctl workflows {workflow.name})")


@lru_cache(256)
def _named_script(text: str, filename: str) -> Script:
    stem = filename.removesuffix(".py")
    if fault := syntax.fault_in(text, filename):
        return Script(stem, text, filename, fault=fault)
    meta = _meta(ast.parse(text))
    name, description = (one_line(str(meta.get(key) or ""), 1000) for key in ("name", "description"))
    return Script(name or stem, text, filename, description, args=meta.get("args", True))


def _meta(tree: ast.Module) -> dict[str, Any]:
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name("meta")], ast.Dict() as value) | ast.AnnAssign(
                ast.Name("meta"), _, ast.Dict() as value
            ):
                with suppress(ValueError, TypeError):
                    return dict(ast.literal_eval(value))
    return {}


def _scripts_in(folder: Path) -> list[Script]:
    scripts = []
    for path in sorted(folder.glob("[!._]*.py")):
        try:
            scripts.append(_named_script(path.read_text(encoding="utf-8-sig"), path.name))
        except (OSError, UnicodeDecodeError) as error:
            scripts.append(Script(path.stem, "", path.name, fault=f"cannot read {path.name}: {error}"))
    return scripts


def named(folder: Path | None, defined: Mapping[str, Defined]) -> dict[str, Script | Defined]:
    """Read afresh each time, so that the operator can add a script with no restart."""
    scripts = [*_scripts_in(_BUILT_IN), *(_scripts_in(folder) if folder else [])]
    return {**{script.name: script for script in scripts}, **defined}


def find(name: str, folder: Path | None, defined: Mapping[str, Defined]) -> Script | Defined:
    """By its own name or its file's. Raises BadInput."""
    known = named(folder, defined)
    by_file = {each.filename.removesuffix(".py"): each for each in known.values() if isinstance(each, Script)}
    found = known.get(name) or by_file.get(name)
    if found is None:
        raise BadInput(f"{unknown('workflow', name, known)} (see: landlordctl workflows)")
    if isinstance(found, Script) and found.fault:
        raise BadInput(found.fault)
    return found

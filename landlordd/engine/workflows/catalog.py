"""The workflows that can be run by name: the library's functions, the operator's scripts and the built-in ones."""

import ast
import asyncio
import json
import sys
from asyncio.subprocess import PIPE
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from landlordd.engine.schemas import Schemas
from landlordd.engine.workflows import syntax
from landlordd.sandbox.threads import in_own_thread
from landlordd.shim.wf import Wf
from landlordd.spec.errors import BadInput, TooLarge
from landlordd.spec.text import one_line, scrub, unknown
from landlordd.store.journal.records import WorkflowScript

MAX_SCRIPT_CHARS = 250_000
_BUILT_IN = Path(__file__).with_name("builtin")


@dataclass(frozen=True)
class WorkflowFunction:
    """This is a function of the library's caller. It is trusted, and runs in the engine's process."""

    name: str
    run: Callable[[Wf], Awaitable[Any]]
    description: str = ""


async def check_script(text: str, filename: str) -> None:
    """Check a script from a user or a model. Raises BadInput."""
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


@lru_cache(256)
def _named_script(text: str, filename: str) -> WorkflowScript:
    stem = filename.removesuffix(".py")
    if fault := syntax.fault_in(text, filename):
        return WorkflowScript(stem, text, filename, fault=fault)
    meta = _meta(ast.parse(text))
    name, description = (one_line(str(meta.get(key) or ""), 1000) for key in ("name", "description"))
    return WorkflowScript(name or stem, text, filename, description, args=meta.get("args", True))


def _meta(tree: ast.Module) -> dict[str, Any]:
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name("meta")], ast.Dict() as value) | ast.AnnAssign(
                ast.Name("meta"), _, ast.Dict() as value
            ):
                with suppress(ValueError, TypeError):
                    return dict(ast.literal_eval(value))
    return {}


def _read_scripts(*folders: Path | None) -> list[tuple[Path, str | Exception]]:
    texts: list[tuple[Path, str | Exception]] = []
    for path in (path for folder in folders if folder for path in sorted(folder.glob("[!._]*.py"))):
        try:
            texts.append((path, path.read_text(encoding="utf-8-sig")))
        except (OSError, UnicodeDecodeError) as error:
            texts.append((path, error))
    return texts


class Catalog:
    """The catalog holds the workflows that have names."""

    def __init__(self, folder: Path | None, schemas: Schemas) -> None:
        self.functions: dict[str, WorkflowFunction] = {}
        self._folder = folder
        self._schemas = schemas

    async def named(self) -> dict[str, WorkflowScript | WorkflowFunction]:
        """Read the scripts afresh each time, so that the operator can add one with no restart."""
        scripts = [
            _named_script(text, path.name)
            if isinstance(text, str)
            else WorkflowScript(path.stem, "", path.name, fault=f"cannot read {path.name}: {text}")
            for path, text in await in_own_thread(_read_scripts, _BUILT_IN, self._folder)
        ]
        return {**{script.name: script for script in scripts}, **self.functions}

    async def find(self, name: str) -> WorkflowScript | WorkflowFunction:
        """Find a workflow by its own name or its file's. Raises BadInput."""
        if name in self.functions:
            return self.functions[name]
        known = await self.named()
        by_file = {
            each.filename.removesuffix(".py"): each for each in known.values() if isinstance(each, WorkflowScript)
        }
        found = known.get(name) or by_file.get(name)
        if found is None:
            raise BadInput(f"{unknown('workflow', name, known)} (see: landlordctl workflows)")
        if isinstance(found, WorkflowScript) and found.fault:
            raise BadInput(found.fault)
        return found

    async def check_args(self, workflow: WorkflowScript | WorkflowFunction, args: object) -> None:
        """None is checked as an empty object, so that a required key is named. Raises BadInput."""
        if isinstance(workflow, WorkflowFunction) or workflow.args is True:
            return
        if fault := await self._schemas.check(workflow.args):
            raise BadInput(f'{workflow.filename}: meta["args"] is {fault}')
        if fault := await self._schemas.fault_in(workflow.args, {} if args is None else args, "args"):
            raise BadInput(f"{fault} (see: landlordctl workflows {workflow.name})")

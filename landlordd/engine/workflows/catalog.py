"""The workflows that can be run by name: the library's functions, the operator's scripts and the built-in ones."""

import ast
import warnings
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from landlordd.shim.wf import Wf
from landlordd.spec.errors import BadInput, TooLarge
from landlordd.spec.text import one_line, unknown

MOST_SCRIPT_CHARS = 250_000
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


@lru_cache(256)
def read_script(text: str, filename: str) -> Script:
    """Finds what can be found without running any of it. Raises BadInput.

    Not for threads: on Python 3.11, two that use `ast` at once can fail.
    """
    if len(text) > MOST_SCRIPT_CHARS:
        raise TooLarge(f"{filename} is over the limit of {MOST_SCRIPT_CHARS:,} characters: pass data as its args")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text, filename)
            names = compile(tree, filename, "exec", dont_inherit=True).co_names
    except SyntaxError as error:
        # Not `error.text`, which Python may fill from a file of that name on the host.
        line = text.split("\n")[error.lineno - 1 : error.lineno] if error.lineno else []
        place = f"{filename}, line {error.lineno}" if error.lineno else filename
        shown = "".join(f"\n    {one_line(each)}" for each in line if each.strip())
        raise BadInput(f"{place}: {type(error).__name__}: {error.msg}{shown}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise BadInput(f"{filename} cannot be read as Python: {str(error) or 'it is nested too deeply'}") from None
    if "run" not in names or any(isinstance(node, ast.FunctionDef) and node.name == "run" for node in tree.body):
        raise BadInput(f"{filename} has no `async def run(wf)`, which is where a workflow starts")
    meta = _meta(tree)
    name = one_line(str(meta.get("name") or "")) or filename.removesuffix(".py")
    return Script(name, text, filename, one_line(str(meta.get("description") or ""), 1000))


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
            scripts.append(read_script(path.read_text(encoding="utf-8-sig"), path.name))
        except BadInput as error:
            scripts.append(Script(path.stem, "", path.name, fault=str(error)))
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

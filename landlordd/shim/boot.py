"""The first code that a container runs. The host appends a call of `boot`."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any


class SentModules:
    """This is an importer for the sources that the host sent, so that nothing in the container can replace them."""

    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if name in self._sources else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        exec(compile(self._sources[name], f"<{name}>", "exec", dont_inherit=True), module.__dict__)


def boot(sources: dict[str, str], settings: dict[str, Any]) -> None:
    if sys.version_info < (3, 8):  # noqa: UP036
        sys.exit("python3 is older than 3.8")
    sys.meta_path.insert(0, SentModules(sources))

    from landlordd.shim.main import Shim

    Shim(**settings).run()

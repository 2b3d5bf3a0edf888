"""Go modules and workspaces."""

import posixpath
import re
import shlex

from landlordd.client.project.declarations import Declarations
from landlordd.client.project.files import ProjectFiles
from landlordd.client.project.recipe import Pin, Recipe
from landlordd.client.project.versions import numbers
from landlordd.spec.environment import LATEST

_STRICT_SINCE = (1, 21)
"""Before this release the `go` line gave only the language's version, and any newer toolchain would do."""


def detect(files: ProjectFiles, declared: Declarations) -> Recipe | None:
    if not (markers := files.present("go.work", "go.mod")):
        return None
    source = re.sub("//.*", "", files.text(markers[0]))
    if not re.search(r"^[ \t]*(?:module|use)\b", source, re.MULTILINE):
        files.skip(markers[0], "it names no module")
    used = re.findall(r'(?:^|\buse)[ \t(]*"?(\.[\w./-]*)"?[ \t)]*$', source, re.MULTILINE)
    modules = [posixpath.normpath(each) for each in used if f"{each}/go.mod" in files] or ["."]
    patterns = ["./..." if each == "." else f"./{each}/..." for each in modules]
    has_downloads = any("require" in files.text(f"{each}/go.mod") for each in modules)
    return Recipe(
        found=["Go"],
        toolchains={"go": _version(source, files.from_top(markers[0]), declared)},
        setup=["go mod download"] if has_downloads and "vendor/modules.txt" not in files else [],
        setup_inputs=["go.mod", "go.sum", *files.present("go.work", "go.work.sum")],
        verify=[shlex.join(["go", "test", *patterns])],
    )


def _version(source: str, origin: str, declared: Declarations) -> Pin:
    """Both lines give a minimum, which the newest patch of that release meets."""
    written = re.findall(r"^[ \t]*(?:go\s+|toolchain\s+go)(\d+\.\d+)", source, re.MULTILINE)
    least = Pin(max(written, key=numbers), origin) if written else Pin(LATEST)
    if numbers(least.version) >= _STRICT_SINCE:
        return least
    return [least, *declared.tested_versions("go")][-1]

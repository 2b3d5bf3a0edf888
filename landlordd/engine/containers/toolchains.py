"""Says which conda packages make up each toolchain, and what a container needs in order to use them.

An agent program is added to a container in the same way.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from landlordd.sandbox.protocol import HOME, SCRATCH, Additions
from landlordd.spec.environment import LATEST, RUNS_ON

MOUNT = "/opt/toolchains"
"""Each toolchain has a folder here. It is installed where it is used, since conda writes the path into files."""
ARCHIVE = "program.tar.gz"


@dataclass(frozen=True)
class CondaRecipe:
    """A recipe says how one toolchain or server is installed."""

    packages: Sequence[str]
    """The version applies to the first."""
    env: Mapping[str, str] = field(default_factory=dict)
    installs_to: str | None = None
    """It installs programs in this folder of $HOME, which goes on PATH."""
    has_fallback: bool = False
    """It has a folder of programs that stand in for those which the image lacks."""


RECIPES = {
    "python": CondaRecipe(["python", "pip", "setuptools", "wheel"]),
    "node": CondaRecipe(["nodejs"]),
    "rust": CondaRecipe(["rust"], installs_to=".cargo/bin", has_fallback=True),
    # conda's go looks for conda's own C compiler.
    "go": CondaRecipe(["go"], env={"GOROOT": f"{MOUNT}/go/env/go", "CC": "cc", "CXX": "c++"}, installs_to="go/bin"),
    "java": CondaRecipe(["openjdk"], env={"JAVA_HOME": f"{MOUNT}/java/home"}),
    "uv": CondaRecipe(["uv"]),
    "poetry": CondaRecipe(["poetry"]),
    "pnpm": CondaRecipe(["pnpm"]),
    "yarn": CondaRecipe(["yarn"]),
    "maven": CondaRecipe(["maven"]),
    "gradle": CondaRecipe(["gradle"]),
    "cmake": CondaRecipe(["cmake"]),
    "ninja": CondaRecipe(["ninja"]),
    "meson": CondaRecipe(["meson"]),
    "postgresql": CondaRecipe(["postgresql"]),
    "redis": CondaRecipe(["redis-server"]),
}


@dataclass(frozen=True)
class Toolchain:
    """This is a toolchain or a server that has been installed."""

    name: str
    version: str
    folder: Path

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@dataclass(frozen=True)
class InstalledProgram:
    """This is an agent program that has been installed."""

    folder: Path
    is_packed: bool
    """If so, the folder holds only ARCHIVE, which each container is sent, since the backend cannot mount it."""

    @property
    def place(self) -> str:
        """This is where a container finds the program."""
        return f"{SCRATCH}/.landlord-program" if self.is_packed else "/opt/landlord-program"

    def added_to(self, additions: Additions) -> Additions:
        folders = {**additions.folders, **({} if self.is_packed else {self.place: self.folder})}
        return replace(additions, folders=folders, env={**additions.env, "LANDLORD_PROGRAM_DIR": self.place})


def conda_arguments(name: str, version: str) -> list[str]:
    first, *others = RECIPES[name].packages
    if name == "java" and version.startswith("1."):  # Java 8 is also called 1.8.
        version = version.split(".")[1]
    constraint = "" if version == LATEST else f"={version}" if version[0].isdigit() else version
    return [*(["--no-deps"] if name in RUNS_ON else []), first + constraint, *others]


def additions_of(toolchains: Sequence[Toolchain]) -> Additions:
    installed = [f"{HOME}/{folder}" for each in toolchains if (folder := RECIPES[each.name].installs_to)]
    return Additions(
        folders={f"{MOUNT}/{each.name}": each.folder for each in toolchains},
        path=[*installed, *(f"{MOUNT}/{each.name}/bin" for each in toolchains)],
        last_path=[f"{MOUNT}/{each.name}/fallback" for each in toolchains if RECIPES[each.name].has_fallback],
        env={name: value for each in toolchains for name, value in RECIPES[each.name].env.items()},
    )


def conda_forge_address() -> str:
    from rattler import Channel  # It is large, and only an install needs it.

    return Channel("conda-forge").base_url.rstrip("/")

"""Node packages and workspaces, with npm, pnpm or Yarn."""

import re
from typing import NamedTuple

from landlordd.client.project.declarations import Declarations
from landlordd.client.project.files import ProjectFiles, Table, table_at, text_at
from landlordd.client.project.recipe import Pin, Recipe
from landlordd.client.project.versions import NODE_LTS, satisfies, version_of


class _Manager(NamedTuple):
    """This row says how one package manager installs and runs scripts."""

    program: str
    lock_files: tuple[str, ...]
    install: str
    install_locked: str
    run_everywhere: str
    """This command runs `{script}` in each package of a workspace."""


_MANAGERS = {
    "pnpm": _Manager(
        "pnpm",
        ("pnpm-lock.yaml",),
        "pnpm install",
        "pnpm install --frozen-lockfile",
        "pnpm --recursive --if-present run {script}",
    ),
    "yarn": _Manager(
        "yarn",
        ("yarn.lock",),
        "yarn install",
        "yarn install --frozen-lockfile",
        "npm run {script} --workspaces --if-present",
    ),
    "npm": _Manager(
        "npm",
        ("package-lock.json", "npm-shrinkwrap.json"),
        "npm install",
        "npm ci",
        "npm run {script} --workspaces --if-present",
    ),
}
_MODERN_YARN = _MANAGERS["yarn"]._replace(
    install_locked="yarn install --immutable",
    run_everywhere="yarn workspaces foreach --all run {script}",
)
_PNPM_FOR_LOCK = {"5": "7", "6": "8"}
_RELEASES = (NODE_LTS, "22", "26", "20", "18", "16", "14")
_DEPENDENCIES = ("dependencies", "devDependencies", "optionalDependencies")
_SETTINGS = ("pnpm-workspace.yaml", ".npmrc", ".yarnrc", ".yarnrc.yml")


def detect(files: ProjectFiles, declared: Declarations) -> Recipe | None:
    if "package.json" not in files:
        return None
    package = files.json("package.json")
    manager, version = _manager(files, package)
    is_workspace = bool(package.get("workspaces") or table_at(files.yaml("pnpm-workspace.yaml")).get("packages"))
    locks = files.present(*manager.lock_files)
    recipe = Recipe(
        found=[f"Node with {manager.program}"],
        toolchains={"node": _version(files, package, declared)},
        setup_inputs=["package.json", *locks, *files.present(*_SETTINGS)],
        verify=_tests(files, package, manager, declared, is_workspace=is_workspace),
    )
    if manager.program != "npm":
        recipe.toolchains[manager.program] = Pin(version)
    # Packages that are committed need no install, which would delete them first.
    if (is_workspace or any(map(package.get, _DEPENDENCIES))) and not files.has_folder("node_modules"):
        recipe.setup.append(manager.install_locked if locks else manager.install)
        recipe.setup_inputs += [f"{name}/**" for name in ("patches", "vendor") if files.has_folder(name)]
    if "react-scripts" in text_at(package, "scripts", "test"):
        recipe.env["CI"] = "true"  # Otherwise it watches for changes and never ends.
    if not locks and files.present("bun.lock", "bun.lockb"):
        recipe.notes.append("The lock file is Bun's, which init does not know, so npm installs without it.")
    return recipe


def _manager(files: ProjectFiles, package: Table) -> tuple[_Manager, str]:
    if named := re.match(r"(npm|pnpm|yarn)@(\d+(?:\.\d+)*)", text_at(package, "packageManager")):
        name, version = named.groups()
    else:
        name = next((name for name, each in _MANAGERS.items() if files.present(*each.lock_files)), "npm")
        name, version = "pnpm" if "pnpm-workspace.yaml" in files else name, ""
    if name == "yarn":
        major = version.partition(".")[0] or ("4" if ".yarnrc.yml" in files else "1")
        return _MANAGERS[name] if major == "1" else _MODERN_YARN, major
    if name == "pnpm" and not version:
        lock = re.match(r"lockfileVersion: '?(\d+)", files.first_line("pnpm-lock.yaml"))
        version = _PNPM_FOR_LOCK.get(lock[1] if lock else "", "10")
    return _MANAGERS[name], version


def _version(files: ProjectFiles, package: Table, declared: Declarations) -> Pin:
    """Node is always a toolchain, since the image's own is past its end of life."""
    origin, wanted = files.from_top("package.json"), text_at(package, "engines", "node")
    for exact in (text_at(package, "volta", "node"), wanted if re.fullmatch(r"\d+\.\d+\.\d+", wanted) else ""):
        if version := version_of("node", exact):
            return Pin(version, origin)
    tested = declared.tested_versions("node")
    if usual := [pin for major in _RELEASES for pin in tested if pin.version.partition(".")[0] == major] or tested:
        return usual[0]
    version = next((major for major in _RELEASES if satisfies(major, wanted)), NODE_LTS)
    return Pin(version, origin if wanted else "")


def _tests(
    files: ProjectFiles, package: Table, manager: _Manager, declared: Declarations, *, is_workspace: bool
) -> list[str]:
    scripts = table_at(package, "scripts")

    def run(script: str) -> str:
        if script not in scripts:
            return manager.run_everywhere.format(script=script)
        return f"{manager.program} test" if script == "test" else f"{manager.program} run {script}"

    if "no test specified" in text_at(scripts, "test") or not text_at(scripts, "test"):
        scripts.pop("test", None)
    name = next((name for name in ("test", "test:unit", "test:ci") if name in scripts), "test")
    members = files.matching(r"(?!node_modules/)(?:[^/\0]+/){1,3}package\.json") if is_workspace else []
    if not (name in scripts or any(text_at(files.json(path), "scripts", "test") for path in members)):
        return ["node --test"] if files.has_suffix(".test.js", ".test.mjs", ".test.cjs") else []
    builds = [words for words in declared.commands_of(manager.program) if words[0] == manager.program]
    is_built_first = "build" in scripts and any(words[1:] in (["build"], ["run", "build"]) for words in builds)
    return [*([run("build")] if is_built_first else []), run(name)]

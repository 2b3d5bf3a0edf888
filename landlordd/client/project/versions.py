"""Reads the versions that a project pins, and chooses one where it allows several."""

import re
from collections.abc import Iterator

from landlordd.client.project.files import ProjectFiles, table_at, text_at, texts_at
from landlordd.client.project.recipe import Pin
from landlordd.spec.environment import LATEST, TOOLCHAINS

NODE_LTS = "24"
JAVA_LTS = "21"

TOOLCHAIN_NAMES = {
    **{name: name for name in TOOLCHAINS},
    **dict.fromkeys(("nodejs", "javascript-node", "typescript-node"), "node"),
    **dict.fromkeys(("openjdk", "eclipse-temurin", "amazoncorretto"), "java"),
    "golang": "go",
}
"""These are the names that version managers, images and devcontainer features use for each toolchain."""

_VERSION_FILES = {
    ".python-version": "python",
    ".nvmrc": "node",
    ".node-version": "node",
    ".go-version": "go",
    ".java-version": "java",
}
_NODE_CODE_NAMES = {"gallium": "16", "hydrogen": "18", "iron": "20", "jod": "22", "krypton": "24"}
# A vendor's name may come first, as in temurin-21.0.2+13. Other interpreters, such as pypy3.10, do not match.
_VERSION = re.compile(r"(?:v|go|[a-z]+-)?(?<!pypy-)(\d{1,4}(?:\.\d{1,4}){0,2})(?:\.[x*]){0,2}(?:[+_.-][\w.+-]*)?")


def version_of(toolchain: str, written: str) -> str | None:
    """Return the version as `toolchains` takes it, or None if `written` names none that can be installed."""
    written = written.strip().lower()
    if toolchain == "node" and written.startswith("lts"):
        return _NODE_CODE_NAMES.get(written[4:], NODE_LTS)
    if written in ("latest", "stable", "node", "current") or written.startswith("stable-"):
        return LATEST
    if written.startswith(("nightly", "beta")) or not (found := _VERSION.fullmatch(written)):
        return None
    # Each vendor numbers its Java updates in its own way, and 1.8 means 8.
    return found[1].removeprefix("1.").partition(".")[0] if toolchain == "java" else found[1]


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", version)))


def pinned(files: ProjectFiles) -> tuple[dict[str, Pin], list[str]]:
    """Return the pins in the files of version managers, and a note on each that cannot be followed."""
    pins: dict[str, Pin] = {}
    notes = []
    for path, name, written in _declared(files):
        origin, toolchain = files.from_top(path), TOOLCHAIN_NAMES.get(name)
        if toolchain is None:
            notes.append(f"{origin} pins {name}, which is not a toolchain: if the tests need it, add it to packages.")
        elif version := version_of(toolchain, written):
            pins.setdefault(toolchain, Pin(version, origin))
        elif written != "system":
            notes.append(f'{origin} asks for {name} "{written}", which is not a release that can be installed.')
    return pins, notes


def _declared(files: ProjectFiles) -> Iterator[tuple[str, str, str]]:
    for path, name in _VERSION_FILES.items():
        for words in _lines(files.text(path))[:1]:
            yield path, name, words[0]
    for path in files.present("rust-toolchain.toml", "rust-toolchain"):
        is_toml = path.endswith(".toml") or "[" in files.text(path)
        if channel := text_at(files.toml(path), "toolchain", "channel") if is_toml else files.text(path).strip():
            yield path, "rust", channel
    for name, *versions in _lines(files.text(".tool-versions")):
        yield ".tool-versions", name, "".join(versions[:1])
    for path in files.present("mise.toml", ".mise.toml"):
        for name, wanted in table_at(files.toml(path), "tools").items():
            yield path, name, text_at(wanted, "version") or "".join(texts_at(wanted)[:1])


def _lines(source: str) -> list[list[str]]:
    return [words for line in source.splitlines() if (words := line.partition("#")[0].split())]


def toolchain_of_image(image: str) -> list[tuple[str, str]]:
    """Return the toolchain and version that an image such as python:3.12-slim stands for, if any."""
    name, _, tag = image.partition("@")[0].rpartition("/")[2].partition(":")
    if "devcontainers/" in image:
        # The image's own version comes first, as in python:1-3.12-bookworm.
        tag = re.sub(r"\A(?:dev|\d(?:\.\d+)*)-(?=\d)|\A\d(?:-\D.*)?\Z", "", tag)
    if name in ("maven", "gradle"):
        return [("java", version) for version in re.findall(r"(?:jdk|temurin|corretto)-?(\d+)", tag)]
    return [(TOOLCHAIN_NAMES[name], tag.partition("-")[0])] if name in TOOLCHAIN_NAMES and tag[:1].isdigit() else []


def satisfies(version: str, requirement: str) -> bool:
    """Say whether some release of `version`, such as 3.11 or 22, meets a range of pip's, Poetry's or npm's."""
    ours = numbers(version)
    alternatives = (re.sub(r"(\S+) - ", r">=\1 <=", each) for each in requirement[:200].split("||"))
    clauses = (re.findall(r"([<>=!~^]*)\s*v?(\d+(?:\.\d+)*)", each) for each in alternatives)
    return any(all(_meets(ours, operator, numbers(bound)) for operator, bound in each) for each in clauses)


def _meets(ours: tuple[int, ...], operator: str, bound: tuple[int, ...]) -> bool:
    head, is_finer = bound[: len(ours)], len(bound) > len(ours)
    same = ours[: len(head)] == head
    match operator:
        case ">=" | ">":
            return ours >= head
        case "<=":
            return ours < head or same
        case "<":
            return ours < head or (same and any(bound[len(ours) :]))
        case "!=":
            return is_finer or not same
        case "^":
            return ours >= head and ours[0] == bound[0]
        case "~=":
            return ours >= head and ours[: len(bound) - 1] == head[: len(bound) - 1]
    return same

"""Finds what a project has written for agents: AGENTS.md, CLAUDE.md and skills."""

import itertools
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from landlordd.spec.documents import DocumentError, parse_either
from landlordd.spec.instructions import InstructionFile, InstructionReader, Unreadable, read_text
from landlordd.spec.paths import LINK, show_path
from landlordd.spec.text import one_line
from landlordd.store.snapshots.file_tree import FileTree
from landlordd.store.snapshots.trees import Item

MAX_FOLDERS = 200
MAX_SKILLS = 100

_NAMES = ("AGENTS.md", "CLAUDE.md")
_TOP_FILES = (*_NAMES, ".claude/CLAUDE.md")
_SKILL_FOLDERS = (".agents/skills", ".claude/skills")
_FRONT_MATTER_CHARS = 20_000
_FRONT_MATTER = re.compile(r"---[^\S\n]*\n(.*?)^(?:---|\.\.\.)[^\S\n]*$", re.DOTALL | re.MULTILINE)
_DESCRIPTION_CHARS = 1024
_MAX_SKILL_FILES = 100


@dataclass(frozen=True)
class Skill:
    """A skill is a SKILL.md that an agent reads when a task fits its description."""

    name: str
    description: str
    path: str
    files: list[Item]
    """These are the SKILL.md and the files in its folder."""


@dataclass
class ProjectInstructions:
    """These are all the instructions in one snapshot, and what is wrong with them."""

    top: list[InstructionFile] = field(default_factory=list)
    nested: dict[str, list[InstructionFile]] = field(default_factory=dict)
    """These are the instructions of other folders, by folder."""
    skills: list[Skill] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_project(tree: FileTree) -> ProjectInstructions:
    found = ProjectInstructions()
    warn = found.warnings.append
    found.top = InstructionReader(tree, warn).read(_TOP_FILES)
    places = (path.rpartition("/") for path in tree.items if path not in _TOP_FILES)
    folders = sorted({folder for folder, _, name in places if name in _NAMES}, key=lambda each: (each.count("/"), each))
    if len(folders) > MAX_FOLDERS:
        warn(f"{len(folders):,} folders have instructions, and only the {MAX_FOLDERS} nearest the top are read")
    for folder in folders[:MAX_FOLDERS]:
        if files := InstructionReader(tree, warn, found.top).read(f"{folder}/{name}" for name in _NAMES):
            found.nested[folder] = files
    found.skills = _skills(tree, warn)
    return found


def _skills(tree: FileTree, warn: Callable[[str], None]) -> list[Skill]:
    """Of two with one name the first counts, since projects keep a copy or a link for each agent program."""
    skills: dict[str, Skill] = {}
    paths = list(dict.fromkeys(_skill_paths(tree, warn)))
    if len(paths) > MAX_SKILLS:
        warn(f"there are {len(paths):,} skills, and only the first {MAX_SKILLS} are listed")
    for path in paths[:MAX_SKILLS]:
        try:
            if skill := _skill(tree, path):
                skills.setdefault(skill.name, skill)
        except Unreadable as error:
            warn(f"the skill {show_path(path)} {error}, so it is not listed")
    return list(skills.values())


def _skill_paths(tree: FileTree, warn: Callable[[str], None]) -> Iterator[str]:
    for folder in _SKILL_FOLDERS:
        try:
            prefix = f"{tree.resolve(folder)}/"
        except Unreadable as error:
            warn(f"{folder} {error}, so its skills are not listed")
            continue
        for item in (item for path, item in tree.items.items() if path.startswith(prefix)):
            is_file = item.path.endswith("/SKILL.md")
            if is_file or (item.mode == LINK and "/" not in item.path.removeprefix(prefix)):
                try:
                    yield from filter(None, [tree.find(item.path if is_file else f"{item.path}/SKILL.md")])
                except Unreadable as error:
                    warn(f"the skill {show_path(item.path)} {error}, so it is not listed")


def _skill(tree: FileTree, path: str) -> Skill | None:
    """Return None for a skill that only people may start. Raises Unreadable."""
    fields = _front_matter(read_text(tree, path, _FRONT_MATTER_CHARS))
    if fields.get("disable-model-invocation", "").lower() == "true":
        return None
    if not (description := one_line(fields.get("description", ""), _DESCRIPTION_CHARS)):
        raise Unreadable("has no description in its front matter")
    folder = posixpath.dirname(path)
    others = (item for each, item in tree.items.items() if each.startswith(f"{folder}/") and each != path)
    files = [tree.items[path], *itertools.islice((item for item in others if item.mode != LINK), _MAX_SKILL_FILES)]
    return Skill(
        one_line(fields.get("name", ""), 64) or show_path(posixpath.basename(folder)), description, path, files
    )


def _front_matter(text: str) -> dict[str, str]:
    found = _FRONT_MATTER.match(text, len(text) - len(text.lstrip()), _FRONT_MATTER_CHARS)
    if found is None:
        raise Unreadable("does not begin with front matter between two lines of ---")
    try:
        entries = parse_either(found[1]).value if found[1].strip() else {}
    except DocumentError as error:
        line = text.count("\n", 0, found.start(1) + error.offset) + 1
        raise Unreadable(f"has a fault in line {line} ({error.cause})") from None
    if not isinstance(entries, dict):
        raise Unreadable("has front matter that is not keys and values")
    return {key: entry.node.value for key, entry in entries.items() if isinstance(entry.node.value, str)}

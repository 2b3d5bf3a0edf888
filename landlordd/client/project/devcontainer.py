"""Reads what a project's devcontainer.json, and the Dockerfile that it names, say about its environment."""

import posixpath
import re
from dataclasses import dataclass, field

from landlordd.client.project.files import ProjectFiles, table_at, text_at, texts_at, value_at
from landlordd.client.project.scripts import Words, apt_packages, commands_in, expanded
from landlordd.client.project.services import variables_in
from landlordd.client.project.versions import TOOLCHAIN_NAMES, toolchain_of_image

_HOOKS = ("onCreateCommand", "updateContentCommand", "postCreateCommand")


@dataclass
class Devcontainer:
    """This holds the parts of a development container that a recipe can follow."""

    file: str = ""
    versions: list[tuple[str, str]] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    commands: list[Words] = field(default_factory=list)
    compose_files: list[str] = field(default_factory=list)


def devcontainer_of(files: ProjectFiles) -> Devcontainer:
    paths = files.present(".devcontainer/devcontainer.json", ".devcontainer.json")
    if not (paths := paths or files.matching(r"\.devcontainer/[^/\0]+/devcontainer\.json", 1)):
        return Devcontainer()
    config, found = files.json(paths[0]), Devcontainer(paths[0])

    def beside(path: str) -> str:
        return posixpath.normpath(posixpath.join(posixpath.dirname(found.file), path))

    for address, options in table_at(config, "features").items():
        name = address.rpartition("/")[2].partition(":")[0]
        if name in TOOLCHAIN_NAMES:
            found.versions.append((TOOLCHAIN_NAMES[name], text_at(options, "version") or text_at(options)))
        elif name in ("apt-packages", "apt-get-packages"):
            found.packages += apt_packages([["apt", "install", *re.split(r"[,\s]+", text_at(options, "packages"))]])
    named = text_at(config, "build", "dockerfile") or text_at(config, "dockerFile")
    dockerfile = files.text(beside(named or "Dockerfile"))
    arguments = dict(re.findall(r"^ARG +(\w+)=\"?([^\s\"]*)", dockerfile, re.MULTILINE))
    arguments |= variables_in(value_at(config, "build", "args"))
    for image in [text_at(config, "image"), *re.findall(r"^FROM +(?:--\S+ +)?(\S+)", dockerfile, re.MULTILINE)]:
        found.versions += toolchain_of_image(expanded(image, arguments) or "")
    for hook in _HOOKS:
        for command in table_at(config, hook).values() or [config.get(hook)]:
            found.commands += commands_in(" ".join(texts_at(command)))
    found.packages += apt_packages([*commands_in(dockerfile), *found.commands])
    found.env = variables_in(config.get("containerEnv")) | variables_in(config.get("remoteEnv"))
    found.compose_files = [beside(path) for path in texts_at(config, "dockerComposeFile")]
    return found

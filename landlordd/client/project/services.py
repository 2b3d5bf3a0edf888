"""Turns the containers in a project's compose and CI files into `services`, and the variables that lead to them."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from landlordd.client.project.files import ProjectFiles, entries_at, list_at, text_at, texts_at, unique, value_at
from landlordd.client.project.recipe import Recipe
from landlordd.client.project.scripts import commands_in, expanded, values_of

_KINDS = {
    "postgresql": re.compile(r"postgres(?:ql)?(?:-\d+.*)?|postgis|pgvector|timescaledb.*"),
    "redis": re.compile(r"redis(?:-stack(?:-server)?)?|valkey"),
}
_WITH_EXTENSIONS = re.compile("postgis|pgvector|timescaledb|redis-stack")
_OLDEST_POSTGRESQL = 12
_PORTS = {"postgresql": 5432, "redis": 6379}
_CREDENTIALS: dict[str, dict[str, tuple[str, ...]]] = {
    "postgresql": {
        "user": ("POSTGRES_USER", "POSTGRESQL_USERNAME", "POSTGRESQL_USER"),
        "password": ("POSTGRES_PASSWORD", "POSTGRESQL_PASSWORD"),
        "database": ("POSTGRES_DB", "POSTGRESQL_DATABASE"),
    },
    "redis": {"password": ("REDIS_PASSWORD",)},
}
_CONNECTION_VARIABLES = {
    "postgresql": re.compile(r"(?:.*_)?(?:DB|DATABASE|POSTGRES(?:QL)?|PG[A-Z]*|DSN)(?:_.*)?"),
    "redis": re.compile(r"(?:.*_)?(?:REDIS|CACHE|BROKER|VALKEY)(?:_(?:.*_)?(?:URL|URI|HOST|PORT|DB|PASSWORD))"),
}
_URL = {"postgresql": re.compile(r"postgres[\w+]*://"), "redis": re.compile("redis://")}
_HOST_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,62}")
_COMPOSE = r"(?:(?:docker|tests?|ci|dev)/)?(?:docker-)?compose(?:[.-](?:tests?|ci|dev|local))?\.ya?ml"


@dataclass
class DeclaredContainer:
    """This is a container that a compose file or a CI job starts. `env` is as it was written, before expansion."""

    file: str
    name: str
    image: str
    env: dict[str, str]
    ports: list[str] = field(default_factory=list)
    command: str = ""
    is_client: bool = False
    """This is true for the project's own program, whose variables say how it reaches the others."""
    known: Mapping[str, str] = field(default_factory=dict)
    """These variables may be used in its values."""
    has_init_scripts: bool = False


def variables_in(written: object) -> dict[str, str]:
    """Read a mapping, or a list of NAME=VALUE. A name with no value takes the user's own, so it becomes `$NAME`."""
    if isinstance(written, dict):
        return {name: value or f"${name}" for name, value in written.items() if isinstance(value, str)}
    pairs = (item.partition("=") for item in texts_at(written))
    return {name: value or f"${name}" for name, _, value in pairs}


def compose_containers(files: ProjectFiles, named: list[str]) -> list[DeclaredContainer]:
    """Read the first compose file that has a supported service, or else the first of all."""
    found = sorted(files.matching(_COMPOSE), key=lambda path: (not re.search(r"test|\bci", path), len(path)))
    each_file = [_containers_in(files, path) for path in unique([*named, *found])]
    return next((containers for containers in each_file if any(map(kind_of, containers))), [*each_file, []][0])


def _containers_in(files: ProjectFiles, path: str) -> list[DeclaredContainer]:
    folder = posixpath.dirname(path)
    known: dict[str, str] = {}
    for name, written in _committed_variables(files, posixpath.join(folder, ".env")).items():
        known[name] = expanded(written, known) or ""
    containers = []
    for name, service in entries_at(files.yaml(path), "services"):
        env: dict[str, str] = {}
        for item in list_at(service, "env_file"):
            env |= _committed_variables(files, posixpath.join(folder, text_at(item, "path") or text_at(item)))
        ports = [
            text_at(each) or f"{text_at(each, 'published')}:{text_at(each, 'target')}"
            for each in list_at(service, "ports")
        ]
        image = expanded(text_at(service, "image"), known) or text_at(service, "image")
        container = DeclaredContainer(path, name, image, env | variables_in(value_at(service, "environment")), ports)
        container.command, container.known = " ".join(texts_at(service, "command")), known
        uses_a_server = any(url.match(value) for url in _URL.values() for value in container.env.values())
        has_source = value_at(service, "build") or any(
            re.match(r"\.\.?/?:", each) for each in texts_at(service, "volumes")
        )
        container.is_client = not kind_of(container) and bool(uses_a_server or has_source)
        container.has_init_scripts = "docker-entrypoint-initdb.d" in str(value_at(service, "volumes"))
        containers.append(container)
    return containers


def _committed_variables(files: ProjectFiles, path: str) -> dict[str, str]:
    """What is not committed of a .env file is the user's own, and may hold secrets."""
    source = files.committed.text(path)
    pairs = re.findall(r"^[ \t]*(?:export )?(\w+) *= *(?!#)(?:\"(.*?)\"|'(.*?)'|(\S*))", source, re.MULTILINE)
    return {name: quoted + literal.replace("$", "$$") + bare for name, quoted, literal, bare in pairs}


def kind_of(container: DeclaredContainer) -> str | None:
    name = re.split("[:@]", re.sub(r"\$\{+[^{}]*\}+", "", container.image).rpartition("/")[2])[0]
    return next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(name)), None)


def services_for(containers: Sequence[DeclaredContainer], client_env: Mapping[str, str]) -> Recipe:
    """`client_env` holds the variables of the CI job that these containers serve, if any."""
    recipe, variables = Recipe(), dict(client_env)
    known: Mapping[str, str] = {}
    # A client in another container uses the server's own port, and any other client the published one.
    is_published = not any(container.is_client for container in containers)
    for container in sorted(containers, key=_major_version, reverse=True):
        kind, known = kind_of(container), container.known
        if container.is_client:
            variables = container.env | variables
        elif kind in recipe.services:
            recipe.notes.append(f"{container.file} has several {kind} servers, and only the newest is started.")
        elif kind:
            recipe.services[kind] = _settings(kind, container, recipe.notes, is_published=is_published)
        elif container.image:
            recipe.notes.append(
                f'{container.file} has the service "{container.name}" ({container.image}), which is unsupported: '
                "if the tests need it, add it to packages and run it from start."
            )
    return recipe | literal_variables({n: v for n, v in variables.items() if _leads_to(recipe.services, n, v)}, known)


def literal_variables(variables: Mapping[str, str], known: Mapping[str, str]) -> Recipe:
    """Keep the variables whose values stand in the project's files, and name the others in a note."""
    values = {name: expanded(value, known) for name, value in variables.items() if name.isidentifier()}
    recipe = Recipe(env={name: value for name, value in values.items() if value is not None})
    if missing := [name for name in values if name not in recipe.env]:
        recipe.notes.append(
            f"Left out, since the value would come from your environment or from a secret: {', '.join(missing)}. "
            "If the tests need one, add it to env."
        )
    return recipe


def _leads_to(kinds: Iterable[str], name: str, value: str) -> bool:
    if "://" in value:
        return any(_URL[kind].match(value) for kind in kinds)
    return any(_CONNECTION_VARIABLES[kind].fullmatch(name) for kind in kinds)


def _major_version(container: DeclaredContainer) -> int:
    found = re.search(r"(?:postgres(?:ql)?:|postgis:|[:-]pg)(\d\d)(?!\d)", container.image)
    return int(found[1]) if found else 0


def _settings(kind: str, container: DeclaredContainer, notes: list[str], *, is_published: bool) -> dict[str, Any]:
    written = {
        key: container.env[name] for key, names in _CREDENTIALS[kind].items() for name in names if name in container.env
    }
    if passwords := [each for words in commands_in(container.command) for each in values_of(words, "--requirepass")]:
        written["password"] = passwords[0]
    settings: dict[str, Any] = {key: expanded(value, container.known) for key, value in written.items()}
    where = f'The service "{container.name}" in {container.file}'
    if missing := [key for key, value in settings.items() if value is None]:
        notes.append(f"{where} takes its {' and '.join(missing)} from the environment, so the default is used.")
    if _WITH_EXTENSIONS.search(container.image):
        notes.append(f"{where} is {container.image}, and the {kind} service lacks that image's extensions.")
    if container.has_init_scripts:
        notes.append(f"{where} loads scripts when it is created: if the tests need them, run them from start.")
    if container.name != "localhost" and _HOST_NAME.fullmatch(container.name):
        settings["host"] = container.name
    for mapping in container.ports if is_published else ():
        found = re.search(rf"(\d{{4,5}}):{_PORTS[kind]}(?:/tcp)?\Z", expanded(mapping, container.known) or "")
        if found and int(found[1]) != _PORTS[kind]:
            settings["port"] = int(found[1])
    if _major_version(container) >= _OLDEST_POSTGRESQL:
        settings["version"] = str(_major_version(container))
    return {key: value for key, value in settings.items() if value}

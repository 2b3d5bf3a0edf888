"""What a job may ask to have in its containers: toolchains, system packages and services."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, ClassVar, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from landlordd.spec.base import AsList, Spec, Whole, problem_at
from landlordd.spec.network import canonical_host, is_address
from landlordd.spec.text import one_line, unknown

LATEST = "latest"
MAX_PACKAGES = 200

ToolchainName = Literal[
    "python", "node", "rust", "go", "java", "uv", "poetry", "pnpm", "yarn", "maven", "gradle", "cmake", "ninja", "meson"
]
TOOLCHAINS: tuple[str, ...] = get_args(ToolchainName)
RUNS_ON = {"pnpm": "node", "yarn": "node", "maven": "java", "gradle": "java"}
"""These build tools use the job's toolchain of that language, and get no copy of their own."""
ServiceName = Literal["postgresql", "redis"]
SERVICES: tuple[str, ...] = get_args(ServiceName)

_OTHER_NAMES = {
    "nodejs": "node",
    "golang": "go",
    "openjdk": "java",
    "jdk": "java",
    "mvn": "maven",
    "postgres": "postgresql",
}
_NUMBERS = r"[0-9]{1,9}(?:\.[0-9]{1,9}){0,3}"
_PREFIX = re.compile(rf"v?({_NUMBERS})(?:\.[x*]){{0,2}}")
_BOUND = rf"(?:[<>]=?|[=!]=){_NUMBERS}"
_RANGE = re.compile(rf"{_BOUND}(?:,{_BOUND}){{0,7}}")
# No dash at either end: first it would be an option, and last it tells apt to remove the package.
_PACKAGE = re.compile(r"[A-Za-z0-9][A-Za-z0-9+._:~=-]{0,200}(?<!-)")


def _version(written: str) -> str:
    text = "".join(written.lower().split())
    if text in (LATEST, "stable", "*"):
        return LATEST
    if prefix := _PREFIX.fullmatch(text):
        return prefix[1]
    if _RANGE.fullmatch(text):
        return text
    raise ValueError(f'"{one_line(written, 80)}" is not a version: write 22, 3.13.1, ">=3.9,<3.13" or latest')


def _package(written: str) -> str:
    if not _PACKAGE.fullmatch(name := written.strip()):
        raise ValueError(f'"{one_line(written, 80)}" is not the name of one package, such as libpq-dev')
    return name


def _account_name(name: str) -> str:
    if not (name.isprintable() and 0 < len(name.encode()) < 64):
        raise ValueError("should be a name of 1 to 63 bytes, on one line")
    return name


def _password(text: str) -> str:
    if not (text.isprintable() and len(text) <= 500):
        raise ValueError("should be one line of at most 500 characters")
    return text


def _host_name(written: str) -> str:
    try:
        host = canonical_host(written.strip())
        if host == "127.0.0.1" or not is_address(host):
            return host
    except ValueError:
        pass
    raise ValueError(f'"{one_line(written, 80)}" is not a host name, such as db')


Version = Annotated[str, AfterValidator(_version)]
AccountName = Annotated[str, AfterValidator(_account_name)]


class Service(Spec):
    """A service is a database server that runs in the container of every tenant, check and shell."""

    synonyms: ClassVar = {"hostname": "host", "host_name": "host", "username": "user", "db": "database"}

    user: AccountName | None = None
    """For PostgreSQL the default is postgres."""
    password: Annotated[str, AfterValidator(_password)] | None = None
    """For PostgreSQL the default is postgres. Redis has none by default."""
    database: AccountName | None = None
    """For PostgreSQL the default is the user's name. For Redis it is a number."""
    host: Annotated[str, AfterValidator(_host_name)] = "localhost"
    """The server answers under this name, and under localhost too."""
    port: Whole | None = Field(default=None, ge=1024, le=60999)
    """The default is the server's usual port."""
    version: Version | None = None
    """By default the image's own server is used, or else the latest."""


def _by_name(value: object, known: Collection[str], default: object) -> object:
    """Turn a name or a list of names into a table, and give each name its one spelling."""
    if isinstance(value, str):
        value = [value]
    if isinstance(value, list | tuple):
        value = {name: each for item in value for name, each in _entries(item)}
    if not isinstance(value, Mapping):
        return value
    table = {}
    for written, each in value.items():
        name = str(written).strip().lower()
        name = _OTHER_NAMES.get(name, name)
        if name not in known:
            raise problem_at((str(written),), _unsupported(str(written), known))
        if name in table:
            raise problem_at((str(written),), f'"{name}" is given twice')
        table[name] = default if each is None else each
    return table


def _entries(item: object) -> list[tuple[object, object]]:
    return list(item.items()) if isinstance(item, Mapping) else [(str(item), None)]


def _unsupported(name: str, known: Collection[str]) -> str:
    if known is TOOLCHAINS:
        return f"{unknown('toolchain', name, known)}: the toolchains are {', '.join(known)}; for others use `packages`"
    return (
        f'the service "{one_line(name, 80)}" is not supported, only {" and ".join(known)}: '
        "install it with `packages`, and run it with `start`"
    )


def _toolchains(value: object) -> object:
    if isinstance(value, list | tuple) and any(isinstance(item, Mapping) for item in value):
        raise ValueError('should be a table, such as {python: "3.13", uv: latest}')
    return _by_name(value, TOOLCHAINS, LATEST)


def _services(value: object) -> object:
    return _by_name(value, SERVICES, {})


def _fit_together(services: dict[str, Service]) -> dict[str, Service]:
    redis = services.get("redis", Service())
    if redis.database and redis.database not in map(str, range(16)):
        raise problem_at(("redis", "database"), "should be a number from 0 to 15")
    ports = [port_of(name, service) for name, service in services.items()]
    if len(set(ports)) < len(ports):
        raise ValueError("two services have the same port, and they run in one container")
    return services


def with_runtimes(wanted: Mapping[str, str]) -> dict[str, str]:
    """Add the language that a build tool runs on, where the job names none."""
    return {RUNS_ON[name]: LATEST for name in wanted if name in RUNS_ON} | dict(wanted)


def port_of(name: str, service: Service) -> int:
    return service.port or {"postgresql": 5432, "redis": 6379}[name]


Toolchains = Annotated[
    dict[str, Version],
    BeforeValidator(_toolchains, json_schema_input_type=dict[str, str | float | None] | list[ToolchainName]),
]
Packages = Annotated[list[Annotated[str, AfterValidator(_package)]], Field(max_length=MAX_PACKAGES), AsList]
ServiceTable = Annotated[
    dict[str, Service],
    BeforeValidator(_services, json_schema_input_type=dict[str, Service | None] | list[str]),
    AfterValidator(_fit_together),
]

"""A job's `services`: the command that starts each server in a container, and the variables that lead to it."""

from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import quote

from landlordd.sandbox.protocol import Additions
from landlordd.sandbox.scripts import script_command
from landlordd.spec.environment import Service, port_of

FIND_SERVERS = (
    "{ command -v initdb || ls /usr/lib/postgresql/*/bin/initdb; } >/dev/null 2>&1 && echo postgresql; "
    "command -v redis-server >/dev/null && echo redis"
)
"""This command names the servers that an image has."""


def start_command(name: str, service: Service) -> str:
    port = str(port_of(name, service))
    if name == "redis":
        return script_command("start_redis.sh", port, service.user or "", service.password or "")
    # A project that names no password connects with none, or with one of its own.
    method = "password" if service.password else "trust"
    return script_command("start_postgresql.sh", port, *_postgresql_login(service), method)


def with_services(additions: Additions, services: Mapping[str, Service]) -> Additions:
    variables = dict(additions.env)
    for name, service in services.items():
        variables |= _redis_variables(service) if name == "redis" else _postgresql_variables(service)
    hosts = sorted({service.host for service in services.values()} - {"localhost", "127.0.0.1"})
    return replace(additions, env=variables, hosts=hosts)


def _postgresql_login(service: Service) -> tuple[str, str, str]:
    user = service.user or "postgres"
    return user, service.password or "postgres", service.database or user


def _postgresql_variables(service: Service) -> dict[str, str]:
    login, port = _postgresql_login(service), port_of("postgresql", service)
    user, password, database = (quote(part, safe="") for part in login)
    return {
        "DATABASE_URL": f"postgresql://{user}:{password}@{service.host}:{port}/{database}",
        "PGHOST": service.host,
        "PGPORT": str(port),
        **dict(zip(("PGUSER", "PGPASSWORD", "PGDATABASE"), login, strict=True)),
    }


def _redis_variables(service: Service) -> dict[str, str]:
    # redis-cli takes an empty name for a user's name, so the default one is spelled out.
    user, password = (quote(part, safe="") for part in (service.user or "default", service.password or ""))
    login = f"{user}:{password}@" if service.user or password else ""
    return {"REDIS_URL": f"redis://{login}{service.host}:{port_of('redis', service)}/{service.database or 0}"}

"""Finds Docker as the docker program does, so that both of our client libraries reach the same one."""

import os
import socket
import ssl
from dataclasses import dataclass

import aiodocker
import aiohttp
import docker
from docker.context.api import ContextAPI
from docker.context.config import get_current_context_name
from docker.errors import DockerException
from docker.tls import TLSConfig
from docker.utils import kwargs_from_env

from landlordd.spec.errors import Unavailable
from landlordd.spec.text import one_line

_CHOOSE_ANOTHER = "choose another with DOCKER_HOST or `docker context use`"


@dataclass(frozen=True)
class DockerEndpoint:
    """An endpoint is the address of a Docker engine, with its TLS settings."""

    url: str
    tls: TLSConfig | None = None

    @property
    def socket_path(self) -> str | None:
        return self.url.removeprefix("unix://") if self.url.startswith("unix://") else None

    def client(self, version: str = "auto") -> docker.DockerClient:
        """Return a blocking client, which the caller closes. Raises Unavailable."""
        try:
            return docker.DockerClient(self.url, version=version, tls=self.tls or False)
        except DockerException as error:
            raise self.unavailable(error) from None

    def async_client(self) -> aiodocker.Docker:
        """The caller closes both the client and its connector."""
        # Each sandbox holds a connection, and the default pool of 100 would make the next call hang.
        if self.socket_path:
            return aiodocker.Docker("unix://localhost", aiohttp.UnixConnector(self.socket_path, limit=0))
        scheme = "https" if self.tls else "http"
        connector = aiohttp.TCPConnector(limit=0, ssl=_ssl_context(self.tls) if self.tls else True)
        return aiodocker.Docker(f"{scheme}://{self.url.partition('://')[2]}", connector)

    def check_socket(self) -> None:
        """An engine that is stopping still answers on open connections, but takes no new one. Raises Unavailable."""
        error = _try_connecting(self.socket_path) if self.socket_path else None
        if isinstance(error, FileNotFoundError | ConnectionRefusedError):
            raise self.unavailable(error)

    def unavailable(self, error: BaseException) -> Unavailable:
        """Explain why a call did not reach Docker. The libraries hide the cause, so the socket is tried again."""
        cause = _try_connecting(self.socket_path) if self.socket_path else None
        if isinstance(cause, PermissionError):
            return Unavailable(
                f"no permission to use Docker at {self.url}: join the socket's group "
                "(`sudo usermod -aG docker $USER`, then log in again) or use rootless Docker"
            )
        if cause:
            return Unavailable(f"Docker is not running at {self.url}: install and start it, or {_CHOOSE_ANOTHER}")
        detail = one_line(str(error)) or "no answer in time"
        return Unavailable(f"Docker at {self.url} failed ({detail}): restart it, or {_CHOOSE_ANOTHER}")


def find_endpoint() -> DockerEndpoint:
    """Use DOCKER_HOST, or else the current context, or else the usual socket. This connects to nothing."""
    endpoint = _from_variables() if os.environ.get("DOCKER_HOST") else _from_context()
    if not endpoint.url.startswith(("unix://", "tcp://", "http://", "https://")):
        raise Unavailable(
            f"Docker at {endpoint.url} cannot be used, since it must mount this machine's folders and "
            f"be reached by unix:// or tcp://: {_CHOOSE_ANOTHER}"
        )
    return endpoint


def _from_variables() -> DockerEndpoint:
    try:
        found = kwargs_from_env()
    except DockerException as error:
        raise Unavailable(f"DOCKER_CERT_PATH does not hold Docker's certificates: {error}") from None
    return DockerEndpoint(found["base_url"], found.get("tls"))


def _from_context() -> DockerEndpoint:
    name = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
    try:
        context = ContextAPI.get_context(name)
    except Exception as error:  # The library raises a bare Exception for a damaged file.
        raise Unavailable(f'the Docker context "{name}" cannot be read ({error}): {_CHOOSE_ANOTHER}') from None
    if context is None or not context.Host:
        raise Unavailable(f'there is no Docker context "{name}": {_CHOOSE_ANOTHER}')
    return DockerEndpoint(context.Host.replace("http+unix://", "unix://", 1), context.TLSConfig)


def _try_connecting(path: str) -> OSError | None:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)  # This runs on the event loop. A Unix socket connects or fails at once.
        try:
            probe.connect(path)
        except OSError as error:
            return error
    return None


def _ssl_context(tls: TLSConfig) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=tls.ca_cert)
    if tls.cert:
        context.load_cert_chain(*tls.cert)
    return context

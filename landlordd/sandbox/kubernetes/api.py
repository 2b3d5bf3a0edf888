"""Calls the API server in plain JSON, with a deadline on each call and with our own errors."""

import asyncio
import json
import os
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any

import aiohttp
from kubernetes_asyncio import config
from kubernetes_asyncio.client import ApiClient, Configuration

from landlordd.sandbox.protocol import SandboxLost
from landlordd.spec.errors import Unavailable
from landlordd.spec.kubernetes import Kubernetes
from landlordd.spec.text import one_line

_CALL_SECONDS = 30
_CREDENTIAL_SECONDS = 60
THROTTLED_SECONDS = 60
"""A call that gets the status 429 is tried again for this long."""
_AUTH = ["BearerToken"]
_APPLY_MANIFESTS = " (apply the manifests, and act as their service account)"
_CURES = {
    "Unauthorized": " (renew the credentials in the kubeconfig)",
    "cannot ": _APPLY_MANIFESTS,
    "namespaces ": " (apply the manifests, or change `kubernetes.namespace`)",
}
"""Each key is a phrase in the API server's own message."""


class ApiDenied(Unavailable):
    """The API server understood a request, and refused it."""

    def __init__(self, purpose: str, status: int, cause: str, cure: str = "") -> None:
        super().__init__(f"Kubernetes would not {purpose}: {cause}{cure}")
        self.status = status
        self.cause = cause


class KubernetesApi:
    """This is a client for the API server.

    Calls raise SandboxLost where trying again may help, and Unavailable where it cannot.
    """

    def __init__(self, settings: Kubernetes) -> None:
        self._settings = settings
        self._configuration = Configuration()
        self._configuration.connection_pool_maxsize = 0  # No cap: each pod holds a connection.
        self._configuration.disable_strict_ssl_verification = True  # kubectl does the same. Many clusters' CAs need it.
        self._client: ApiClient | None = None
        self._loading = asyncio.Lock()
        self._loaded_at = 0.0

    @property
    def server(self) -> str:
        return str(self._configuration.host)

    def path_of(self, resource: str, group: str = "api/v1") -> str:
        return f"/{group}/namespaces/{self._settings.namespace}/{resource}"

    async def call(self, purpose: str, method: str, path: str, body: object = None, **query: object) -> Any:
        async with self._answer(purpose, method, path, body, query) as response:
            return await response.json()

    async def watch(self, purpose: str, path: str, **query: object) -> AsyncGenerator[Any, None]:
        """Yield events until the `timeoutSeconds` of the query are over."""
        async with self._answer(purpose, "GET", path, None, {"watch": "true", **query}, no_deadline=True) as response:
            async for line in response.content:
                yield json.loads(line)

    async def exec(self, pod: str, container: str, command: Sequence[str]) -> aiohttp.ClientWebSocketResponse:
        """Open an exec stream. The library's own call ignores a kubeconfig's `proxy-url` and `tls-server-name`."""
        client, headers = await self._connected(), dict[str, str]()
        await client.update_params_for_auth(headers, [], _AUTH)
        query = [("container", container), *(("command", word) for word in command)]
        async with self._calling(purpose := "start the shim in a pod"):
            try:
                return await client.rest_client.pool_manager.ws_connect(
                    self.server + self.path_of(f"pods/{pod}/exec"),
                    params=[*query, ("stdin", "true"), ("stdout", "true"), ("stderr", "true")],
                    headers=headers,
                    protocols=["v4.channel.k8s.io"],
                    proxy=self._configuration.proxy,
                    server_hostname=self._configuration.tls_server_name,
                )
            except aiohttp.WSServerHandshakeError as error:
                if error.status == HTTPStatus.FORBIDDEN:
                    raise ApiDenied(
                        purpose, error.status, 'the user cannot use "pods/exec"', _APPLY_MANIFESTS
                    ) from None
                raise SandboxLost(f"Kubernetes could not {purpose}: HTTP status {error.status}") from None

    async def aclose(self) -> None:
        if self._client:
            await self._client.close()
            self._client = None

    @asynccontextmanager
    async def _answer(
        self,
        purpose: str,
        method: str,
        path: str,
        body: object,
        query: Mapping[str, object],
        *,
        no_deadline: bool = False,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        give_up_at = time.monotonic() + THROTTLED_SECONDS
        while True:
            client = await self._connected()
            async with self._calling(purpose, None if no_deadline else _CALL_SECONDS):
                response = await client.call_api(
                    path,
                    method,
                    query_params=list(query.items()),
                    body=body,
                    auth_settings=_AUTH,
                    _preload_content=False,
                    _request_timeout=aiohttp.ClientTimeout(connect=_CALL_SECONDS, sock_read=_CALL_SECONDS),
                )
                async with response:
                    if response.ok:
                        yield response
                        return
                    pause = _retry_after(response.headers)
                    if response.status != HTTPStatus.TOO_MANY_REQUESTS or time.monotonic() + pause > give_up_at:
                        raise _failure(purpose, response.status, await response.text(errors="replace"))
            await asyncio.sleep(pause)

    @asynccontextmanager
    async def _calling(self, purpose: str, seconds: float | None = _CALL_SECONDS) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds):
                yield
        except (aiohttp.ClientError, OSError, ValueError) as error:
            cause = one_line(str(error), 400) or "it did not answer in time"
            raise SandboxLost(f"cannot reach Kubernetes at {self.server} to {purpose}: {cause}") from None

    async def _connected(self) -> ApiClient:
        """Credentials are read again now and then, since tokens expire and their files are replaced."""
        async with self._loading:
            if self._client is None or time.monotonic() > self._loaded_at + _CREDENTIAL_SECONDS:
                await self._load()
            assert self._client
            return self._client

    async def _load(self) -> None:
        settings = self._settings
        named = str(settings.kubeconfig or os.environ.get("KUBECONFIG", ""))
        in_cluster = not named and "KUBERNETES_SERVICE_HOST" in os.environ
        file = named or "~/.kube/config"
        try:
            if in_cluster:
                config.load_incluster_config(self._configuration, try_refresh_token=False)
            elif not any(os.path.isfile(os.path.expanduser(each)) for each in file.split(os.pathsep)):
                raise FileNotFoundError("there is no such file")
            else:
                async with asyncio.timeout(_CALL_SECONDS):
                    await config.load_kube_config(file, settings.context, self._configuration, persist_config=False)
            self._client = self._client or ApiClient(self._configuration)
        except Exception as error:  # The loader checks no shapes, so a bad file can raise anything.
            source = "this pod's service account" if in_cluster else f"the kubeconfig {file}"
            # A parser's further lines quote the file, which holds secrets.
            cause = one_line(str(error).partition("\n")[0], 300) or type(error).__name__
            raise Unavailable(
                f"cannot use {source}: {cause} (see the settings `kubernetes.kubeconfig` and `kubernetes.context`)"
            ) from None
        self._loaded_at = time.monotonic()


def _retry_after(headers: Mapping[str, str]) -> float:
    asked = headers.get("Retry-After", "")
    return max(float(asked), 0.1) if asked.isdecimal() else 1


def _failure(purpose: str, status: int, text: str) -> Exception:
    try:
        cause = one_line(json.loads(text)["message"], 600)
    except (ValueError, LookupError, TypeError):
        cause = f"HTTP status {status}"
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return SandboxLost(f"Kubernetes could not {purpose}: {cause}")
    cure = next((cure for phrase, cure in _CURES.items() if phrase in cause), "")
    return ApiDenied(purpose, status, cause, cure)

"""Starts pods, waits for them and removes them. Kubernetes places them."""

import asyncio
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from http import HTTPStatus
from typing import Any

from landlordd.sandbox.background_tasks import BackgroundTasks
from landlordd.sandbox.kubernetes.api import ApiDenied, KubernetesApi
from landlordd.sandbox.kubernetes.request import PodImage, pod_request
from landlordd.sandbox.kubernetes.status import Pod
from landlordd.sandbox.protocol import (
    INSTANCE_LABEL,
    JOB_LABEL,
    WAIT_NOTICE_SECONDS,
    SandboxError,
    SandboxLost,
    SandboxSpec,
)
from landlordd.spec.errors import Unavailable
from landlordd.spec.job import Limits
from landlordd.spec.settings import Settings
from landlordd.spec.text import defuse, one_line

_WATCH_SECONDS = 5
_SLOW_START_SECONDS = 20
"""After this long on a node, the user is told why, or the pod is abandoned if the node has said nothing."""
_AVOID_SECONDS = 120
"""The scheduler learns of a dead node after about a minute, and until then finds it the emptiest."""
_FINAL_STATUS_SECONDS = 4
PULL_SECONDS = 75
"""A pull that fails is waited for this long. The kubelet tries it again after 10, 30 and 70 seconds."""
_QUOTA_SIGNS = ("exceeded quota", "status unknown for quota")


class Pods:
    """This is the owner of one daemon's pods, which creates, watches and deletes them."""

    def __init__(self, settings: Settings, instance: str, api: KubernetesApi, tasks: BackgroundTasks) -> None:
        self._settings = settings
        self._instance = instance
        self._api = api
        self._tasks = tasks
        self._path = api.path_of("pods")
        self._in_use: set[str] = set()
        self._avoided_until: dict[str, float] = {}

    @asynccontextmanager
    async def running(self, spec: SandboxSpec, image: PodImage, certificates: list[str]) -> AsyncIterator[Pod]:
        """Waits for as long as the cluster has no capacity. Raises SandboxError and Unavailable."""
        name = f"landlord-{secrets.token_hex(6)}"
        self._avoided_until = {node: end for node, end in self._avoided_until.items() if end > time.monotonic()}
        request = pod_request(
            self._settings,
            image,
            spec.limits,
            name=name,
            labels={INSTANCE_LABEL: self._instance, JOB_LABEL: spec.job},
            certificates=certificates,
            avoided_nodes=list(self._avoided_until),
            hosts=spec.additions.hosts,
        )
        notify, pause = _throttled(spec.on_wait), 0.0
        self._in_use.add(name)
        # The create has its own task. If it were cancelled halfway, it could still go through after the removal.
        creating = self._tasks.start(self._create(request))
        try:
            while obstacle := await asyncio.shield(creating):
                notify(f"the cluster has no room for another pod: {obstacle}")
                await asyncio.sleep(pause := min(pause + 0.5, 5))
                creating = self._tasks.start(self._create(request))
            yield await self._wait_running(name, spec.limits, notify)
        finally:
            self._tasks.start(self._remove_after_create(name, creating))

    def avoid_node(self, node: str) -> None:
        """Ask that new pods go elsewhere for a while."""
        self._avoided_until[node] = time.monotonic() + _AVOID_SECONDS

    async def why_lost(self, name: str, limits: Limits) -> SandboxError | None:
        """A stream ends a moment before its pod's status says why."""
        with suppress(TimeoutError, SandboxLost, Unavailable):
            async with asyncio.timeout(_FINAL_STATUS_SECONDS), aclosing(self._follow(name)) as states:
                async for pod in states:
                    if pod.is_over:
                        return pod.loss(limits)
                return SandboxLost("the pod was deleted")
        return None

    async def remove(self, name: str) -> None:
        """Delete with no grace period, or a pod on a dead node would hold its share of the quota for good."""
        try:
            await self._api.call("delete a pod", "DELETE", f"{self._path}/{name}", gracePeriodSeconds=0)
        except ApiDenied as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise

    async def sweep(self) -> None:
        found = await self._api.call("list pods", "GET", self._path, labelSelector=f"{INSTANCE_LABEL}={self._instance}")
        strays = {Pod(each).name for each in found["items"]} - self._in_use
        await asyncio.gather(*map(self.remove, strays))

    async def _create(self, request: Mapping[str, Any]) -> str | None:
        """Returns what stands in the way for now, if anything does."""
        try:
            await self._api.call("create a pod", "POST", self._path, request)
        except ApiDenied as error:
            busy = error.status in (HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS)
            if busy or any(sign in error.cause for sign in _QUOTA_SIGNS):
                return error.cause.rpartition("is forbidden: ")[2]
            raise
        return None

    async def _remove_after_create(self, name: str, creating: asyncio.Task[str | None]) -> None:
        """If this fails, the pod ends by itself, and a later sweep takes what is left of it."""
        try:
            await asyncio.wait([creating])
            await self.remove(name)
        finally:
            self._in_use.discard(name)

    async def _wait_running(self, name: str, limits: Limits, notify: Callable[[str], None]) -> Pod:
        unplaced_at, failing_since = time.monotonic(), None
        async with aclosing(self._follow(name)) as states:
            async for pod in states:
                if pod.is_running:
                    return pod
                if pod.is_over and pod.node:
                    self.avoid_node(pod.node)
                if reason := pod.why_pull_is_retried:
                    failing_since = failing_since or time.monotonic()
                    if time.monotonic() < failing_since + PULL_SECONDS:
                        notify(f"the node {pod.node} could not pull the image, and will try again: {reason}")
                        continue
                pod.check_start(limits)
                if not pod.node:
                    unplaced_at = time.monotonic()
                    if reason := pod.why_unscheduled:
                        notify(f"the cluster has no node for another pod: {reason}")
                elif time.monotonic() > unplaced_at + _SLOW_START_SECONDS:
                    if not pod.has_started_on_node:
                        self.avoid_node(pod.node)
                        raise SandboxLost(f"the node {pod.node} did not take up its pod")
                    notify(f"a pod is slow to start on {pod.node}: {await self._latest_event(name)}")
        raise SandboxLost("the pod was deleted")

    async def _follow(self, name: str) -> AsyncGenerator[Pod, None]:
        """Yield the pod at each change, and every few seconds besides, for as long as it exists."""
        selector = f"metadata.name={name}"
        while (found := await self._api.call("list pods", "GET", self._path, fieldSelector=selector))["items"]:
            yield Pod(found["items"][0])
            query = {"resourceVersion": found["metadata"]["resourceVersion"], "timeoutSeconds": _WATCH_SECONDS}
            async with aclosing(self._api.watch("watch a pod", self._path, fieldSelector=selector, **query)) as events:
                async for event in events:
                    if event["type"] != "MODIFIED":
                        break
                    yield Pod(event["object"])

    async def _latest_event(self, name: str) -> str:
        selector = f"involvedObject.name={name}"
        found = await self._api.call("list events", "GET", self._api.path_of("events"), fieldSelector=selector)
        events = sorted(found["items"], key=lambda event: event.get("lastTimestamp") or "")
        return defuse(one_line(events[-1].get("message", ""), 600)) if events else "the cluster gives no reason"


def _throttled(notify: Callable[[str], None]) -> Callable[[str], None]:
    due = 0.0

    def notify_if_due(reason: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + WAIT_NOTICE_SECONDS
            notify(reason)

    return notify_if_due

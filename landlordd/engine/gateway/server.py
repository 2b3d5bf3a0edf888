"""Serves the gateway's port for one attempt: its routes, its limits, and the tasks that answer."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, Self, TypeVar

from pydantic_core import to_json

from landlordd.agent.loop import Evicted
from landlordd.engine.budget.model_call import ModelCaller
from landlordd.engine.gateway import policy
from landlordd.engine.gateway.exchange import Exchange, ToolOutput
from landlordd.engine.gateway.http import MAX_BODY_BYTES, GatewayConnection, HttpRequest, HttpResponse
from landlordd.engine.gateway.metering import Meter, Quota, QuotaSpent
from landlordd.engine.gateway.policy import FORMATS
from landlordd.engine.gateway.rules import Refusal, quoted
from landlordd.engine.gateway.wire_format import WireFormat
from landlordd.sandbox.protocol import Sandbox, Stream

PLACEHOLDER_KEY = "landlord-gateway-needs-no-key"
"""Programs want some key. Only their container can reach the port, so none is checked."""
MAX_CALLS = 16
"""This many requests for a model may be under way at once, and as many for the driver's routes."""
MAX_HELD_BYTES = 2 * MAX_BODY_BYTES
"""The bodies of all the requests under way may be this large together."""
_COUNT_TOKENS = "/v1/messages/count_tokens"
_INLINE_BYTES = 8 * 1024
_SECONDS_TO_LAND = 5.0

Route = Callable[[HttpRequest], Awaitable[HttpResponse]]
T = TypeVar("T")


class Gateway:
    """A gateway serves the model APIs, and its driver's own routes, to the containers of one attempt.

    `keep` is called in the transaction that books a call, and `around` is held from before a call is reserved until
    its client is answered. It is given the request's new tool results. A request's task belongs to the gateway, so it
    outlives its client and its container.
    """

    def __init__(
        self,
        caller: ModelCaller,
        quota: Quota,
        models: Sequence[str],
        keep: Callable[[Exchange], None],
        routes: Mapping[str, Route] | None = None,
        around: Callable[[Sequence[ToolOutput]], AbstractAsyncContextManager[object]] = nullcontext,
    ) -> None:
        self._meter = Meter(caller, quota, models, keep)
        self._routes = routes or {}
        self._around = around
        self._port: tuple[Sandbox, int] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._calls: set[asyncio.Task[Any]] = set()
        self._under_way: Counter[bool] = Counter()
        self._held_bytes = 0
        self._thread = ThreadPoolExecutor(1, "gateway")
        self._failure: Exception | None = None
        self._failed = asyncio.Event()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """A call that is cut short stays reserved at the most that it could cost, so each gets a moment to end."""
        self._meter.is_closed = True
        try:
            if self._calls and kind is not asyncio.CancelledError:
                await asyncio.wait(self._calls, timeout=_SECONDS_TO_LAND)
        finally:
            for task in self._tasks:
                task.cancel()
            self._thread.shutdown(wait=False, cancel_futures=True)
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def url_in(self, sandbox: Sandbox) -> str:
        """Return the base URL in this container, which gets a port the first time. Raises SandboxError."""
        if self._port is None or self._port[0] is not sandbox:
            self._port = sandbox, await sandbox.open_gateway(self)
        return f"http://127.0.0.1:{self._port[1]}"

    def check(self) -> None:
        """Raise Evicted if a call was refused for the quota, or the error of a callback or a route."""
        if self._failure:
            raise self._failure

    async def until_failed(self) -> NoReturn:
        """Wait until `check` raises."""
        while True:
            await self._failed.wait()
            self.check()

    async def parse(self, body: bytes) -> Any:
        """Read JSON within the gateway's limits. Raises Refusal."""
        return await self._work_on(body, policy.parse)

    async def serve(self, stream: Stream) -> None:
        """Answer one connection to the gateway's port."""
        if not self._meter.is_closed:
            task = asyncio.create_task(self._answer(GatewayConnection(stream)))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            await asyncio.wait([task])

    async def _answer(self, client: GatewayConnection) -> None:
        wire = FORMATS["/v1/messages"]
        try:
            head = await client.read_head()
            wire = _format_of(head)
            await self._route(head, wire, client)
        except Refusal as refusal:
            if isinstance(refusal, QuotaSpent):
                self._fail(Evicted(str(refusal)))
            await _refuse(client, wire, refusal)
        except Exception as error:
            self._fail(error)
        await client.finish()

    def _fail(self, error: Exception) -> None:
        self._failure = self._failure or error
        self._failed.set()

    async def _route(self, head: HttpRequest, wire: WireFormat, client: GatewayConnection) -> None:
        if route := self._routes.get(head.path):
            with self._admitted(is_for_model=False) as hold:
                await client.respond(await route(replace(head, body=await client.read_body(head, hold))))
            return
        if head.path not in FORMATS and head.path != _COUNT_TOKENS:
            raise Refusal(f"the route {quoted(head.path)} is not allowed, only {', '.join(FORMATS)}", 404)
        if head.method != "POST":
            raise Refusal(f"the method {quoted(head.method)} is not allowed, only POST", 405)
        with self._admitted(is_for_model=True) as hold:
            check = partial(policy.check_request, wire, head.headers)
            request = await self._work_on(await client.read_body(head, hold), check)
            model = self._meter.model_of(request)
            if head.path == _COUNT_TOKENS:
                await client.respond(HttpResponse(200, to_json({"input_tokens": request.likely_prompt_tokens})))
            else:
                async with self._around(request.news.results):
                    await self._call(model, request, client)

    async def _call(self, model: str, request: policy.CheckedRequest, client: GatewayConnection) -> None:
        if self._meter.is_closed or self._failure:
            raise Refusal(str(self._failure) if isinstance(self._failure, Evicted) else "the attempt is over", 402)
        task = asyncio.current_task()
        assert task
        self._calls.add(task)
        try:
            await self._meter.call(model, request, client)
        finally:
            self._calls.remove(task)

    @contextmanager
    def _admitted(self, *, is_for_model: bool) -> Iterator[Callable[[int], None]]:
        """Count a request as under way, and give the function that counts its bytes. Both raise Refusal."""
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            if self._held_bytes + size > MAX_HELD_BYTES:
                raise Refusal(f"the requests under way are over {MAX_HELD_BYTES >> 20} MiB together", 429)
            held += size
            self._held_bytes += size

        if self._under_way[is_for_model] >= MAX_CALLS:
            raise Refusal(f"{MAX_CALLS} calls are under way, which is the most at once", 429)
        self._under_way[is_for_model] += 1
        try:
            yield hold
        finally:
            self._under_way[is_for_model] -= 1
            self._held_bytes -= held

    async def _work_on(self, body: bytes, work: Callable[[bytes], T]) -> T:
        """Each gateway has a thread of its own, so one tenant's large requests make no other wait."""
        if len(body) <= _INLINE_BYTES:
            return work(body)
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, body)


def _format_of(head: HttpRequest) -> WireFormat:
    """A request for an unknown route is refused in the form that its client is likely to read."""
    is_anthropic = head.path.startswith("/v1/messages") or "anthropic-version" in head.headers
    return FORMATS.get(head.path) or FORMATS["/v1/messages" if is_anthropic else "/v1/chat/completions"]


async def _refuse(client: GatewayConnection, wire: WireFormat, refusal: Refusal) -> None:
    if client.has_begun:
        await client.send_events(wire.error_event(refusal), are_last=True)
    else:
        headers = {"retry-after": "1"} if refusal.status == 429 else {}
        await client.respond(HttpResponse(refusal.status, to_json(wire.error(refusal)), headers=headers))

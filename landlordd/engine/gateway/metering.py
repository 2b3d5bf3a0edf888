"""Makes a checked call on the job's ledger, and passes the reply on as it comes.

A call that was sent is read to its end whatever its client does, so that its true cost is booked. The client sees
that end only after the booking.
"""

import asyncio
import functools
import re
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, replace

from landlordd.agent.conversation import FIRST_MAX_TOKENS
from landlordd.engine.budget.ledger import MIN_OUTPUT_TOKENS, AllowanceSpent, CallEstimate
from landlordd.engine.budget.model_call import ModelCaller
from landlordd.engine.gateway.exchange import Exchange
from landlordd.engine.gateway.http import GatewayConnection, HttpResponse
from landlordd.engine.gateway.policy import MAX_PROMPT_TOKENS, CheckedRequest, PromptSizes
from landlordd.engine.gateway.rules import Refusal, quoted
from landlordd.engine.gateway.spool import Spool
from landlordd.engine.gateway.wire_format import Json, for_client
from landlordd.model.catalog import claude_version, is_openai_model, look_up
from landlordd.model.errors import Denied, ModelError, TooLong
from landlordd.model.messages import Reply, estimate_tokens
from landlordd.model.raw import API_NAMES, RawModel, RawRequest, apis_of
from landlordd.spec.text import some_of

KEPT_CHARS = 100_000
"""This much of a streamed reply is held for the transcript."""
KEEP_ALIVE_SECONDS = 15.0
MAX_REJECTED = 50
"""The provider may reject this many calls of an attempt. They cost nothing, so no other limit would end them."""
_HALF_CLOSE_SECONDS = 1.0
"""A client that has stopped sending may still read, so its call is dropped only if it had to wait for this long."""
_ACCOUNT_ID = re.compile(
    r"\b(?:org|proj|wrkspc|acct|user)[-_][A-Za-z0-9]{8,}|\barn:aws\S+|\bprojects/[\w-]+|\b\d{12}\b"
    r"|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\bsk-[\w*.-]{4,}"
)


@dataclass(frozen=True)
class Quota:
    """A quota says whose calls these are, and what its contract allows the attempt."""

    tenant: int
    attempt: int
    max_steps: int
    max_dollars: float | None = None


class QuotaSpent(Refusal):
    """The attempt may make no further call."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, 402, "insufficient_quota")


class Meter:
    """The meter makes the model calls of one attempt, within its quota and the job's budget."""

    def __init__(
        self, caller: ModelCaller, quota: Quota, models: Sequence[str], keep: Callable[[Exchange], None]
    ) -> None:
        self.in_flight = 0
        self.is_closed = False
        """Once this is set, no further call is sent."""
        self._caller = caller
        self._quota = quota
        self._keep = keep
        self._models = list(dict.fromkeys(models))
        self._sizes = PromptSizes()
        self._steps = caller.ledger.steps_made(quota.tenant, quota.attempt)
        self._rejected = 0
        self._needed_tokens = FIRST_MAX_TOKENS
        self._landed = asyncio.Event()

    def model_of(self, request: CheckedRequest) -> str:
        """Return the job's name for the model that a request asks for. Raises Refusal."""
        locate, api = self._caller.registry.locate, request.format.api
        named = [name for name in self._models if request.model in (name, locate(name)[1])]
        if not named:
            allowed = some_of(self._models)
            raise Refusal(f"the model {quoted(request.model)} is not allowed: this job names only {allowed}", 403)
        for name in named:
            if api in apis_of(locate(name)[0]):
                return name
        spoken = " and ".join(API_NAMES[each] for each in apis_of(locate(named[0])[0]))
        raise Refusal(f"the provider of {named[0]} does not speak {API_NAMES[api]}, only {spoken}")

    async def call(self, model: str, request: CheckedRequest, client: GatewayConnection) -> None:
        """Answer the client, or raise Refusal. What no tenant can fix stops the job."""
        provider = self._caller.model
        if not isinstance(provider, RawModel):
            raise Refusal("this engine's model takes no calls from outside programs", 403)
        with closing(Spool()) as spool:
            relay = _Relay(provider, model, request, client, spool)
            await self._buy_reply(model, request, relay)
            await relay.finish()

    async def _buy_reply(self, model: str, request: CheckedRequest, relay: "_Relay") -> None:
        def keep(reply: Reply, max_tokens: int) -> None:
            self._keep(Exchange.of(model, request.news, reply))
            self._steps += 1
            if relay.is_counted:
                self._sizes.remember(request, reply.usage)
            if reply.stop_reason == "max_tokens" and max_tokens != request.max_tokens:
                self._needed_tokens = max(self._needed_tokens, 2 * max_tokens)

        try:
            async with self._turn(), relay.watching():
                estimate = self._estimate(model, request)
                await self._caller.call_through(
                    estimate, relay.send, keep, lambda: relay.is_wanted() and not self.is_closed
                )
        except AllowanceSpent:
            reason = f"its max_dollars of ${self._quota.max_dollars:g} leaves no room for another model call"
            raise QuotaSpent(reason) from None
        except ModelError as error:
            self._rejected += 1
            code = "context_length_exceeded" if isinstance(error, TooLong) else "invalid_prompt"
            raise Refusal(_ACCOUNT_ID.sub("[hidden]", str(error)), code=code) from None

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """The ledger holds an attempt to its `max_dollars` by the calls that are over, so those go one at a time."""
        quota = self._quota
        while self.in_flight and (quota.max_dollars is not None or self._steps + self.in_flight >= quota.max_steps):
            self._landed.clear()
            await self._landed.wait()
        if self._steps >= quota.max_steps:
            raise QuotaSpent(f"it used up its max_steps of {quota.max_steps}")
        if self._rejected >= MAX_REJECTED:
            raise QuotaSpent(f"the model API rejected {MAX_REJECTED} of its requests")
        self.in_flight += 1
        try:
            yield
        finally:
            self.in_flight -= 1
            self._landed.set()

    def _estimate(self, model: str, request: CheckedRequest) -> CallEstimate:
        registry = self._caller.registry
        limit = registry.capabilities(model).window.output
        wished = max(min(request.max_tokens or limit, limit), request.format.min_output_tokens)
        needed = min(wished, self._needed_tokens)
        prompt_tokens = self._sizes.upper_bound(request)
        if window := _listed_window(registry.locate(model)[1]):
            prompt_tokens = min(prompt_tokens, window)
        return CallEstimate(
            tenant=self._quota.tenant,
            attempt=self._quota.attempt,
            model=model,
            pricing=registry.pricing(model),
            prompt_tokens=prompt_tokens,
            max_tokens=needed,
            min_tokens=min(needed, MIN_OUTPUT_TOKENS),
            allowance=self._quota.max_dollars,
            ample_tokens=wished,
            likely_prompt_tokens=min(request.likely_prompt_tokens, prompt_tokens),
        )


@functools.lru_cache(maxsize=256)
def _listed_window(model_id: str) -> int | None:
    """A vendor refuses a larger prompt, which is free. The window of any other model depends on its server."""
    if not (claude_version(model_id) or is_openai_model(model_id)):
        return None
    listed = look_up(model_id)
    return (listed.context_window if listed else None) or MAX_PROMPT_TOKENS


class _Relay:
    """A relay carries one request to the provider, as often as that takes, and one reply to the client."""

    def __init__(
        self, provider: RawModel, model: str, request: CheckedRequest, client: GatewayConnection, spool: Spool
    ) -> None:
        self._spool = spool
        self._is_sending = False
        self._provider = provider
        self._model = model
        self._request = request
        self._format = request.format
        self._client = client
        self._arrived = time.monotonic()
        self._collector = self._format.collector(0)
        self._ending: list[bytes] = []
        self._is_whole = False

    @property
    def is_counted(self) -> bool:
        return self._collector.usage.prompt_tokens > 0

    def is_wanted(self) -> bool:
        """A client that has had part of one reply cannot be given another."""
        has_left = self._client.has_left and time.monotonic() - self._arrived > _HALF_CLOSE_SECONDS
        return not (self._client.has_begun or has_left)

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(self._client.wait_until_left()), asyncio.create_task(self._keep_alive())]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()

    async def _keep_alive(self) -> None:
        """A model can think in silence for longer than a client waits for an event."""
        while True:
            await asyncio.sleep(KEEP_ALIVE_SECONDS)
            is_quiet = not self._is_sending and time.monotonic() - self._client.last_write >= KEEP_ALIVE_SECONDS
            if self._client.has_begun and is_quiet:
                await self._client.send_events(self._format.keep_alive)

    async def send(self, max_tokens: int) -> Reply:
        request, wire = self._request, self._format
        self._collector = collector = wire.collector(max_tokens)
        self._ending.clear()
        if request.is_streamed:
            collector.room = KEPT_CHARS
            collector.rewrite = self._spool.shortened if wire.repeats_reply else None
        fields = wire.limited(max_tokens, request.thinking)
        raw = RawRequest(wire.api, self._model, max_tokens, fields, request.encoded, request.headers)
        try:
            reply = await self._provider.send_raw(raw, collector, self._pass_on)
        except Denied as error:
            # A client can have an error quote any words, and must not stop the job by naming a tool "spend limit".
            body = raw.body()
            if error.as_rejection and all(words.encode() in body for words in error.telltale_words):
                raise error.as_rejection from None
            raise
        self._is_whole = True
        if not reply.usage.output_tokens and collector.size > collector.room:
            # The usual estimate is made from the reply, of which only the start was kept.
            output = min(max_tokens, estimate_tokens(collector.size))
            return replace(reply, usage=replace(reply.usage, output_tokens=output))
        return reply

    async def _pass_on(self, event: Json) -> None:
        if not self._request.is_streamed:
            return
        data = self._format.event(event, self._request.wants_usage)
        if self._collector.stop_reason:
            self._ending.append(data)
        else:
            await self._send_events(data)

    async def _send_events(self, data: bytes) -> None:
        """An event may go in many pieces, and no keep-alive may come between them."""
        self._is_sending = True
        for number, piece in enumerate(self._spool.restored(data)):
            if number:
                await asyncio.sleep(0)
            await self._client.send_events(piece)
        self._is_sending = False

    async def finish(self) -> None:
        if not self._is_whole:
            raise Refusal("the model API failed before its reply was whole: try again", 502)
        if self._request.is_streamed:
            await self._send_events(b"".join(self._ending))
            await self._client.send_events(self._format.stream_end, are_last=True)
        else:
            await self._client.respond(HttpResponse(200, for_client(self._collector.whole())))

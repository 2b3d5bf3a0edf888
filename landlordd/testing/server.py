"""The scripted model: an HTTP server on loopback, in a thread of its own."""

import asyncio
import itertools
import os
import socket
import threading
import time
import traceback
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Self

from aiohttp import web

from landlordd.model.catalog import window_of
from landlordd.model.messages import Usage
from landlordd.model.prices import Prices
from landlordd.spec.settings import Price
from landlordd.spec.text import head_and_tail, one_line
from landlordd.testing.answers import Answer, http_error, think
from landlordd.testing.prefixes import CACHE_SECONDS, Prefix
from landlordd.testing.received import Received, receive
from landlordd.testing.reminders import first_rival, is_further_reminder, reminders_in, said_again
from landlordd.testing.rules import InvalidRequest
from landlordd.testing.scripts import Replies, ReplyScript, Unscripted, When, choose
from landlordd.testing.streams import ReplyStream
from landlordd.testing.summaries import Summaries

MAX_REQUEST_BYTES = 32 * 1000**2


class ScriptedModel:
    """This local Messages API answers from scripts.

    It serves inside `with`. Leaving raises AssertionError if a request was invalid or had no script.
    """

    def __init__(
        self,
        *,
        thinking: bool = True,
        context: int | None = None,
        answers_reminders: bool = True,
        cache_seconds: float = CACHE_SECONDS,
    ) -> None:
        self.thinking = thinking
        """If true, replies open with a signed thinking block, as those of current models do."""
        self.context = context
        """This is the maximum number of tokens in a prompt. The default is the requested model's window."""
        self.answers_reminders = answers_reminders
        """If true, the reminder that `main` gets when it ends its turn is answered by saying the same again."""
        self.cache_seconds = cache_seconds
        """This is how long the prompt cache keeps a prompt after its last use."""
        self.url = ""
        self.requests: list[Received] = []
        """These are all the valid requests that scripts answer, in order of arrival."""
        self.reminders: list[Received] = []
        """These are the requests that it answered by itself. They are billed, but count as no `turn`."""
        self.refreshes: list[Received] = []
        """These are the requests that only kept the prompt cache warm. They are billed, and reach no script."""
        self.restarts: list[Received] = []
        """These are the first requests after the summaries that it wrote by itself. They are billed."""
        self.rejected: list[str] = []
        """These say why each invalid request was refused."""
        self.unscripted: list[str] = []
        """These describe each request for which there was no answer, or whose script raised."""
        self.in_flight = 0
        self.peak_concurrency = 0
        self._scripts: list[ReplyScript] = []
        self._summaries = Summaries()
        self._root = Prefix()
        self._signatures: dict[str, list[str]] = {}

    def script(self, when: When, replies: Replies, *later_attempts: Replies) -> None:
        """Answer the conversations whose first message holds `when`. The last replies serve from then on."""
        self._scripts.append(ReplyScript(when, [replies, *later_attempts]))

    @property
    def env(self) -> dict[str, str]:
        """Return the variables that point the SDK, and so a daemon, at this server."""
        direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        return {
            "ANTHROPIC_API_KEY": "scripted",
            "ANTHROPIC_BASE_URL": self.url,
            "no_proxy": "*" if direct == "*" else ",".join(filter(None, [direct, "127.0.0.1"])),
        }

    def requests_for(self, when: When) -> list[Received]:
        script = ReplyScript(when, [])
        return [request for request in self.requests if script.fits(request)]

    @property
    def bill(self) -> dict[str, Usage]:
        """Count tokens by model. A reply is billed in full as it begins, whether or not anyone reads it."""
        totals: dict[str, Usage] = {}
        for request in self._billed():
            totals[request.model] = totals.get(request.model, Usage()) + request.usage
        return totals

    def dollars(self, prices: Mapping[str, Price] | None = None) -> float:
        table = Prices(prices or {})
        return sum(table.of(request.model).cost(request.usage) for request in self._billed())

    def _billed(self) -> list[Received]:
        return [*self.requests, *self.reminders, *self.refreshes, *self.restarts]

    def check(self) -> None:
        faults = [f"invalid request: {reason}" for reason in self.rejected] + self.unscripted
        if faults:
            raise AssertionError("\n".join(list(dict.fromkeys(faults))[:5]))

    def __enter__(self) -> Self:
        window_of("")  # Loads the table of models now, so that the first request is as quick as any.
        listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._stop: Future[None] = Future()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(listener)], daemon=True)
        self._thread.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        self._stop.set_result(None)
        self._thread.join()
        try:
            self.check()
        except AssertionError as fault:
            if error is None:
                raise
            error.add_note(f"The scripted model: {fault}")

    async def _serve(self, listener: socket.socket) -> None:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_post("/v1/messages", self._handle)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=4096).start()
        await asyncio.wrap_future(self._stop)
        await runner.cleanup()

    async def _handle(self, http: web.Request) -> web.StreamResponse:
        key = http.headers.get("x-api-key") or http.headers.get("authorization", "").removeprefix("Bearer ")
        if not key:
            return _error(http_error(401, "no API key"))
        body, arrived = await http.read(), time.monotonic()
        try:
            request = receive(body, key, self._root, self._signatures)
        except InvalidRequest as error:
            self.rejected.append(str(error))
            return _error(http_error(400, str(error)))
        request.arrived = arrived
        if request.is_refresh:
            self.refreshes.append(request)
            return await self._stream(http, request, think().stop("max_tokens"))
        reminders = reminders_in(request) if self.answers_reminders else []
        is_reminder = 2 * request.turn in reminders
        request.turn -= len(reminders)
        answer, log = (said_again(request), self.reminders) if is_reminder else self._answer(request)
        request.status = answer.status
        log.append(request)
        self.in_flight += 1
        self.peak_concurrency = max(self.peak_concurrency, self.in_flight)
        try:
            if answer.status == 200:
                return await self._stream(http, request, answer)
            await _pause(answer)
            return _error(answer)
        finally:
            self.in_flight -= 1

    def _answer(self, request: Received) -> tuple[Answer, list[Received]]:
        """Return the answer, and the list in which the request belongs."""
        limit = self.context or window_of(request.model).context
        if request.prompt.tokens > limit:
            return http_error(
                400, f"prompt is too long: {request.prompt.tokens} tokens > {limit} maximum"
            ), self.requests
        try:
            answer, log = self._from_script(request)
        except Exception as error:
            if isinstance(error, Unscripted) and is_further_reminder(request):
                return said_again(request), self.requests
            if isinstance(error, Unscripted) and (choice := first_rival(request)):
                return choice, self.reminders
            why = str(error) if isinstance(error, Unscripted) else traceback.format_exc()
            self.unscripted.append(_describe(request, why))
            return http_error(400, self.unscripted[-1]), self.requests
        kinds = {part.type for part in answer.parts if part.text.strip() or part.type != "text"}
        return think() + answer if self.thinking and kinds and "thinking" not in kinds else answer, log

    def _from_script(self, request: Received) -> tuple[Answer, list[Received]]:
        bookmark = self._summaries.bookmark_of(request)
        if bookmark:
            request.turn, request.attempt = request.turn + bookmark.turn, bookmark.attempt
        if bookmark and (answer := bookmark.put_off):
            bookmark.put_off = None
            return answer, self.restarts
        script = bookmark.script if bookmark else choose(self._scripts, request)
        answer = script.answer(request, bookmark.attempt if bookmark else None)
        return self._summaries.in_place_of(answer, script, request), self.requests

    async def _stream(self, http: web.Request, request: Received, answer: Answer) -> web.StreamResponse:
        stream = ReplyStream(request, answer, self.cache_seconds)
        request.usage = stream.usage
        self._signatures |= dict.fromkeys(stream.call_ids, stream.signatures)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        try:
            await response.prepare(http)
            await response.write(stream.opening())
            await _pause(answer)
            events = stream.rest()
            while batch := b"".join(itertools.islice(events, 256)):
                request.answered = time.monotonic()
                await response.write(batch)
        except ConnectionError:
            return response
        if answer.ending == "silent":
            await asyncio.Future()
        if answer.ending == "cut" and http.transport:
            http.transport.close()
        return response


async def _pause(answer: Answer) -> None:
    if answer.hold:
        await answer.hold.stay()
    if answer.delay:
        await asyncio.sleep(answer.delay)


def _error(answer: Answer) -> web.Response:
    body = {"type": "error", "error": answer.error}
    return web.json_response(body, status=answer.status, headers=answer.headers)


def _describe(request: Received, why: str) -> str:
    last = "\n".join([*(result.text for result in request.results), request.last_message]).strip()
    return (
        f"unscripted request, for reply {request.turn + 1} of attempt {request.attempt}: {why}\n"
        f"  first message: {one_line(request.first_message, 300)}\n"
        f"  last message: {head_and_tail(last, 1000)}"
    )

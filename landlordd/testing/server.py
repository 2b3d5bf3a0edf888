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
from aiohttp.typedefs import Handler

from landlordd.model.catalog import window_of
from landlordd.model.messages import Usage
from landlordd.model.prices import Prices
from landlordd.spec.providers import provider_prefix
from landlordd.spec.settings import Price
from landlordd.spec.text import head_and_tail, one_line
from landlordd.testing import listings
from landlordd.testing.answers import Answer, http_error, think
from landlordd.testing.openai import chat, responses
from landlordd.testing.openai.shared import error_of
from landlordd.testing.prefixes import CACHE_SECONDS, Prefix, tokens_in
from landlordd.testing.programs import for_program
from landlordd.testing.received import Arrival, Reader, Received, read_request, receive
from landlordd.testing.reminders import first_rival, is_further_reminder, reminders_in, said_again
from landlordd.testing.rules import InvalidRequest
from landlordd.testing.scripts import Replies, ReplyScript, Unscripted, When, choose
from landlordd.testing.streams import MessagesStream, ReplyStream
from landlordd.testing.summaries import Summaries

MAX_REQUEST_BYTES = 32 * 1000**2

_FORMATS: dict[str, tuple[Reader, type[ReplyStream]]] = {
    "/v1/messages": (read_request, MessagesStream),
    "/v1/chat/completions": (chat.read_request, chat.ChatStream),
    "/v1/responses": (responses.read_request, responses.ResponsesStream),
}


class ScriptedModel:
    """This local model API answers from scripts, as the Messages API, Chat Completions and Responses.

    It serves inside `with`. Leaving raises AssertionError if a request was invalid or had no script.
    """

    def __init__(
        self,
        *,
        thinking: bool = True,
        context: int | None = None,
        answers_reminders: bool = True,
        cache_seconds: float = CACHE_SECONDS,
        key: str | None = None,
        models: listings.Models = None,
        images: bool = True,
    ) -> None:
        self.thinking = thinking
        """If true, replies open with a signed thinking block, as those of current models do."""
        self.context = context
        """This is the maximum number of tokens in a prompt. The default is the requested model's window."""
        self.answers_reminders = answers_reminders
        """If true, the reminder that `main` gets when it ends its turn is answered by saying the same again."""
        self.cache_seconds = cache_seconds
        """This is how long the prompt cache keeps a prompt after its last use."""
        self.key = key
        """If this is set, any other key is refused."""
        self.models = models
        """If this is set, it has only these models. Each id maps to further fields of its entry in the listing."""
        self.images = images
        """If false, a request with an image is refused, as by a model that reads only text."""
        self.url = ""
        self.requests: list[Received] = []
        """These are all the valid requests that scripts answer, in order of arrival."""
        self.reminders: list[Received] = []
        """These are the requests that it answered by itself. They are billed, but count as no `turn`."""
        self.refreshes: list[Received] = []
        """These are the requests that only kept the prompt cache warm. They are billed, and reach no script."""
        self.restarts: list[Received] = []
        """These are the first requests after the summaries that it wrote by itself. They are billed."""
        self.keeps_arrivals = False
        """Set this to fill `arrivals`, which holds every body whole."""
        self.arrivals: list[Arrival] = []
        """These are all the requests as they came, whether or not they were valid or had a route."""
        self.rejected: list[str] = []
        """These say why each invalid request was refused."""
        self.unscripted: list[str] = []
        """These describe each request for which there was no answer, or whose script raised."""
        self.in_flight = 0
        self.peak_concurrency = 0
        self._scripts: list[ReplyScript] = []
        self._summaries = Summaries()
        self._roots = {path: Prefix() for path in _FORMATS}
        self._signatures: dict[str, list[str]] = {}

    def script(self, when: When, replies: Replies, *later_attempts: Replies) -> None:
        """Answer the conversations whose first message holds `when`. The last replies serve from then on."""
        self._scripts.append(ReplyScript(when, [replies, *later_attempts]))

    @property
    def env(self) -> dict[str, str]:
        """Return the variables that point the SDKs, and so a daemon, at this server."""
        direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        return {
            "ANTHROPIC_API_KEY": self.key or "scripted",
            "ANTHROPIC_BASE_URL": self.url,
            "OPENAI_API_KEY": self.key or "scripted",
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OLLAMA_HOST": self.url,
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
        """`prices` is like the setting. A request holds only the id, so PROVIDER:ID stands for that."""
        by_id = {name.partition(":")[2]: price for name, price in (prices or {}).items() if provider_prefix(name)}
        table = Prices({**by_id, **(prices or {})})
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
        app = web.Application(client_max_size=MAX_REQUEST_BYTES, middlewares=[self._record])
        app.add_routes(web.post(path, self._handle) for path in _FORMATS)
        app.add_routes(web.get(path, self._handle_free) for path in ("/v1/models", "/v1/models/{model:.+}"))
        app.router.add_post("/v1/messages/count_tokens", self._handle_free)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=4096).start()
        await asyncio.wrap_future(self._stop)
        await runner.cleanup()

    @web.middleware
    async def _record(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if self.keeps_arrivals:
            headers = {name.lower(): value for name, value in request.headers.items()}
            self.arrivals.append(Arrival(request.method, request.path_qs, headers, await request.read()))
        return await handler(request)

    async def _handle(self, http: web.Request) -> web.StreamResponse:
        if refusal := self._refusal(http):
            return _error(http, refusal)
        body, arrived = await http.read(), time.monotonic()
        try:
            request = receive(_FORMATS[http.path][0], body, _key_of(http), self._roots[http.path], self._signatures)
        except InvalidRequest as error:
            self.rejected.append(str(error))
            return _error(http, http_error(400, str(error)))
        if refusal := self._refusal(http, request.model):
            return _error(http, refusal)
        if not self.images and request.has_images:
            return _error(http, http_error(400, "this model does not support image input"))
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
            if answer.status == 200 and not answer.is_page:
                return await self._stream(http, request, answer)
            await _pause(answer)
            return _error(http, answer)
        finally:
            self.in_flight -= 1

    async def _handle_free(self, http: web.Request) -> web.Response:
        model = (await http.json())["model"] if http.method == "POST" else http.match_info.get("model")
        if refusal := self._refusal(http, model):
            return _error(http, refusal)
        if http.method == "POST":
            return web.json_response({"input_tokens": tokens_in(await http.text())})
        return web.json_response(listings.entry(self.models, model) if model else listings.listing(self.models))

    def _refusal(self, http: web.Request, model: str | None = None) -> Answer | None:
        if not (key := _key_of(http)):
            return http_error(401, "no API key")
        if self.key and key != self.key:
            return http_error(401, f"Incorrect API key provided: {key}")
        return http_error(404, f"model: {model}") if model and not listings.has_model(self.models, model) else None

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
            if choice := first_rival(request):
                return choice, self.reminders
            why = str(error) if isinstance(error, Unscripted) else traceback.format_exc()
            self.unscripted.append(_describe(request, why))
            return http_error(400, self.unscripted[-1]), self.requests
        answer = for_program(answer, request)
        # A script that fits every request may answer a judge as it would a candidate.
        is_astray = any(part.type == "tool_use" and part.name not in request.tools for part in answer.parts)
        if is_astray and (choice := first_rival(request)):
            return choice, self.reminders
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
        stream = _FORMATS[http.path][1](request, answer, self.cache_seconds)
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


def _key_of(http: web.Request) -> str:
    return http.headers.get("x-api-key") or http.headers.get("authorization", "").removeprefix("Bearer ")


def _error(http: web.Request, answer: Answer) -> web.Response:
    if answer.is_page:
        return web.Response(text="<!doctype html><title>Welcome</title>", content_type="text/html")
    is_anthropic = http.path.startswith("/v1/messages") or "anthropic-version" in http.headers
    body = {"type": "error", "error": answer.error} if is_anthropic else {"error": error_of(answer.error)}
    return web.json_response(body, status=answer.status, headers=answer.headers)


def _describe(request: Received, why: str) -> str:
    last = "\n".join([*(result.text for result in request.results), request.last_message]).strip()
    return (
        f"unscripted request, for reply {request.turn + 1} of attempt {request.attempt}: {why}\n"
        f"  first message: {one_line(request.first_message, 300)}\n"
        f"  last message: {head_and_tail(last, 1000)}"
    )

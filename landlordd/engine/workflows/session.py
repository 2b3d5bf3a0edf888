"""The engine's end of the connection to one execution of a workflow. Whatever it receives may be hostile.

Replies go out one at a time: first those of the journal in their recorded order, then those that an earlier job
can give in its order, then new ones as they come. New work starts only when nothing is left to replay.
"""

import asyncio
import heapq
import json
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NoReturn

from landlordd.engine.workflows import calls, messages
from landlordd.engine.workflows.messages import Ask, Drop, End, LogKind, Next, Say, WorkflowCall
from landlordd.engine.workflows.scope import Scope
from landlordd.shim.wf import MAX_PENDING, MAX_TEXT_CHARS
from landlordd.spec.errors import TooLarge
from landlordd.spec.text import digest, head_and_tail, one_line
from landlordd.store.journal.records import CallResult

MAX_MESSAGES = 100_000
MAX_BYTES = 256 * 2**20
_ERROR_CHARS = 12_000
_RECORDED, _EARLIER, _NEW = range(3)


class Session:
    """A session takes the messages of one execution of a workflow, and answers its calls."""

    def __init__(self, scope: Scope, opening: CallResult) -> None:
        self._scope = scope
        self._latest = opening
        """This is the newest reply that the workflow has been given. Its calls start from the files of that moment."""
        self._ending: asyncio.Future[CallResult] = asyncio.get_running_loop().create_future()
        self._began = time.monotonic()
        self._repeats: Counter[str] = Counter()
        self._messages = self._bytes = 0
        self._open: dict[int, WorkflowCall] = {}
        self._last_id = 0
        self._queued: list[tuple[int, int, int]] = []
        self._finished: list[tuple[int, int, CallResult]] = []
        self._phases: set[str] = set()
        self._wanted = asyncio.Event()
        self._changed = asyncio.Event()
        self.steps = 0
        """Calls made and replies given: the signs that the workflow is getting on."""

    @property
    def is_over(self) -> bool:
        return self._ending.done()

    async def ending(self) -> CallResult:
        return await self._ending

    def fail(self, reason: str) -> None:
        self._end(CallResult(error=reason))

    def _end(self, reply: CallResult) -> None:
        if not self.is_over:
            self._ending.set_result(reply)

    def receive(self, line: bytes) -> None:
        if self.is_over:
            return
        self._messages += 1
        self._bytes += len(line)
        try:
            if self._messages > MAX_MESSAGES or self._bytes > MAX_BYTES:
                raise TooLarge(f"it passed the limit of {MAX_MESSAGES:,} log lines and calls, or {MAX_BYTES >> 20} MiB")
            self._act(messages.read(line), len(line))
        except TooLarge as error:
            self.fail(str(error))
        except ValueError as error:
            self.fail(f"it sent what the engine cannot take: {one_line(str(error))}")

    def _act(self, message: messages.Message, size: int) -> None:
        match message:
            case Ask():
                self._take(message, size)
            case Drop():
                self._drop(message)
            case Next():
                self._wanted.set()
            case Say():
                self._log(message.kind, message.text)
            case End(error=None):
                self._end(CallResult(value=message.value, summary=message.summary))
            case End():
                error = head_and_tail(message.error or "", _ERROR_CHARS)
                self._end(CallResult(error=error, escalated=message.escalated and bool(self._scope.blamed)))

    def _drop(self, drop: Drop) -> None:
        scope, call = self._scope, self._open.pop(drop.id, None)
        if call is None:
            return
        if drop.timed_out and not scope.runtime.stop.is_ending:
            scope.runtime.timeouts.add(call.key, time.monotonic() - self._began)
        if call.key in scope.running:
            scope.running[call.key].cancel()

    def _key(self, kind: str, content: object) -> str:
        name = f"{self._scope.key}/{kind}:{digest(content)}"
        self._repeats[name] += 1
        return f"{name}:{self._repeats[name]}"

    def _log(self, kind: LogKind, text: str) -> None:
        if self._scope.runtime.is_muted:
            return
        if kind == "phase_started":
            self._phases.add(text := one_line(text))
        self._scope.runtime.log(self._key(kind, text), kind, text[:MAX_TEXT_CHARS])

    def _take(self, ask: Ask, size: int) -> None:
        scope = self._scope
        if ask.id <= self._last_id or len(self._open) >= MAX_PENDING:
            raise ValueError(f"a call out of order, or more than {MAX_PENDING:,} at once")
        key = self._key(ask.hook, calls.content(ask.hook, ask.given))
        scope.runtime.count_call(key, size)
        self._last_id = ask.id
        self.steps += 1
        self._open[ask.id] = WorkflowCall(key, ask.hook, ask.given, self._latest.files)
        if isinstance(phase := ask.given.get("phase"), str) and one_line(phase) not in self._phases:
            self._log("phase_started", phase)
        self._queue(ask.id)

    def _queue(self, number: int) -> None:
        key = self._open[number].key
        if reply := self._scope.recorded(key):
            heapq.heappush(self._queued, (_RECORDED, reply.position, number))
        elif (position := self._scope.runtime.earlier.position(key)) is not None:
            heapq.heappush(self._queued, (_EARLIER, position, number))
        else:
            heapq.heappush(self._queued, (_NEW, 0, number))
        self._changed.set()

    async def answer(self, write: Callable[[bytes], Awaitable[None]]) -> NoReturn:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            number, reply = await self._next_reply()
            if call := self._open.pop(number, None):
                self._hand_over(call, reply)
            told: dict[str, Any] = reply.model_dump(include={"value", "error", "escalated", "spent"})
            await write(json.dumps({"id": number, **told}).encode() + b"\n")

    def _hand_over(self, call: WorkflowCall, reply: CallResult) -> None:
        self.steps += 1
        self._latest = max(self._latest, reply, key=lambda each: each.position)
        self._scope.blamed |= dict.fromkeys(reply.blamed)
        if call.hook == "tenant":
            self._scope.candidates.update(reply.blamed)

    async def _next_reply(self) -> tuple[int, CallResult]:
        while True:
            await self._scope.runtime.stop.hold_if_ending()
            if self._queued:
                number = heapq.heappop(self._queued)[-1]
                if number in self._open and (reply := await self._replay_or_start(number)):
                    return number, reply
                await asyncio.sleep(0)
            elif self._finished:
                return heapq.heappop(self._finished)[1:]
            else:
                self._changed.clear()
                await self._changed.wait()

    async def _replay_or_start(self, number: int) -> CallResult | None:
        scope, call = self._scope, self._open[number]
        if reply := scope.recorded(call.key):
            return reply
        call.reused = await scope.runtime.earlier.can_stand_in(call.key, calls.starts_of(scope.runtime.roster, call))
        if number not in self._open:
            return None
        task = scope.start(call)
        if call.reused:
            await asyncio.wait([task])
            return None if task.cancelled() else task.result()
        task.add_done_callback(partial(self._collect, number))
        return None

    def _collect(self, number: int, task: asyncio.Task[CallResult]) -> None:
        if self.is_over or number not in self._open:
            return
        if task.cancelled():  # by the execution before this one, whose container was lost
            self._queue(number)
        elif task.exception() is None:
            heapq.heappush(self._finished, (task.result().position, number, task.result()))
            self._changed.set()

"""The `wf` that a workflow is given, in a script's container and in the library alike.

It decides nothing: each hook is a line of JSON to the engine. The engine answers one call for each `next`,
which is sent when the workflow has done all that it can with the answer before. So a replay can put the
workflow through the same steps in the same order.
"""

from __future__ import annotations

import asyncio
import inspect
import itertools
import json
import math
import traceback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Awaitable, Callable, Iterable

MAX_CALLS = 10_000
"""One job may make this many calls."""
MAX_PENDING = 1000
"""The engine holds this many calls of one workflow at once. Further ones wait here."""
MAX_MESSAGE_BYTES = 4 * 1024 * 1024
MAX_TEXT_CHARS = 4000
MAX_SUMMARY_CHARS = 100_000
_QUIET_TURNS = 20
"""After this many turns of the event loop with no new call, the workflow is taken to be waiting."""


class WorkflowError(Exception):
    """A call was refused, or a nested workflow failed."""


class Escalated(WorkflowError):
    """An agent used up its retries, or its changes could not be merged."""


class Outcome(dict):  # type: ignore[type-arg]
    """This is the result of `wf.tenant`.

    It has `status`, `output`, `artifacts`, `role`, `error` and `changes`, by key or attribute.
    """

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"a tenant's result has no {name!r}, only {', '.join(self)}")
        return self[name]


class Spending:
    """This is the job's spending in dollars, as of the last result that the workflow was given."""

    def __init__(self, total: float | None, spent: float) -> None:
        self.total = total
        """The total is None if there is no cap."""
        self.spent = spent

    @property
    def remaining(self) -> float:
        return math.inf if self.total is None else max(self.total - self.spent, 0)


class Wf:
    """This is the handle through which a workflow starts agents and tenants."""

    def __init__(self, opening: dict[str, Any], line: Line) -> None:
        self.args: Any = opening["args"]
        self.goal: str | None = opening["goal"]
        self.verify: str | None = opening["verify"]
        """This is the job's `verify` command."""
        self.budget = line.budget
        self._line = line
        self._phase: str | None = None

    def phase(self, title: str) -> None:
        """Name the part of the work that the calls from here on belong to."""
        self._phase = str(title)
        self._line.say("phase_started", self._phase)

    def log(self, text: object) -> None:
        self._line.say("log", str(text))

    def summarize(self, text: str) -> None:
        """Say in words what the workflow returns. That is the job's summary, and is shown in place of the value."""
        self._line.summary = str(text)[:MAX_SUMMARY_CHARS]

    async def agent(
        self,
        prompt: str,
        *,
        schema: Any = None,
        agent_type: str | None = None,
        agent: str | None = None,
        model: str | None = None,
        effort: str | list[str] | None = None,
        label: str | None = None,
        phase: str | None = None,
        verify: str | None = None,
        max_retries: int | None = None,
        max_dollars: float | None = None,
        max_steps: int | None = None,
    ) -> Any:
        """Run an agent, and return its last text or data that fits `schema`.

        Its changes are merged when it ends. Raises Escalated.
        """
        return await self._line.call(
            "agent",
            prompt=prompt,
            schema=schema,
            agent_type=agent_type,
            agent=agent,
            model=model,
            effort=effort,
            label=label,
            phase=phase or self._phase,
            verify=verify,
            max_retries=max_retries,
            max_dollars=max_dollars,
            max_steps=max_steps,
        )

    async def tenant(self, contract: Any, *, after: Iterable[Outcome] = ()) -> Outcome:
        """Serve a contract, from the workflow's files and those of `after`. Nothing is merged."""
        ids = _ids([after] if isinstance(after, dict) else after)
        return Outcome(await self._line.call("tenant", contract=contract, after=ids, phase=self._phase))

    async def evidence(self, result: Outcome) -> str:
        """Run a complete tenant's checks without its change, and return what that shows, as a job's `evidence` does."""
        return str(await self._line.call("evidence", results=_ids([result])))

    async def choose(self, task: str, *results: Outcome, model: str | None = None) -> Outcome | None:
        """Have a judge pick the complete tenant that did `task` best, and return its result with the `reason`.

        Returns None if the judge gives no verdict.
        """
        verdict = await self._line.call("choose", task=task, results=_ids(results), model=model)
        chosen = (result for result in results if verdict and result["id"] == verdict["id"])
        return next((Outcome(result, reason=verdict["reason"]) for result in chosen), None)

    async def merge(self, *results: Outcome) -> None:
        """Take the files of complete tenants into the workflow's. Raises Escalated."""
        await self._line.call("merge", results=_ids(results))

    async def workflow(self, name: str, args: Any = None) -> Any:
        """Run a named workflow on the same files, budget and cap, and return its value."""
        return await self._line.call("workflow", name=name, args=args)

    async def files(self, *patterns: str, changed: bool = False) -> list[str]:
        """List the paths that match gitignore patterns, or all.

        With `changed`, list those that differ from `--base`.
        """
        return list(await self._line.call("files", patterns=patterns, changed=changed))

    async def diff(self, *patterns: str) -> list[dict[str, Any]]:
        """Return the changes since `--base` to the files that match gitignore patterns, or to all, with their hunks."""
        return list(await self._line.call("diff", patterns=patterns))

    async def parallel(self, items: Iterable[Any]) -> list[Any]:
        """Return the results of awaitables or functions, in order. One that raises gives None."""
        return await self._all("parallel", items, lambda item, _: _result(item() if callable(item) else item))

    async def pipeline(self, items: Iterable[Any], *stages: Callable[[Any, Any, int], Any]) -> list[Any]:
        """Each item goes through `stage(previous, item, index)` at its own pace. One that raises gives None."""

        async def through(item: Any, index: int) -> Any:
            previous = item
            for stage in stages:
                previous = await _result(stage(previous, item, index))
            return previous

        return await self._all("pipeline", items, through)

    async def _all(self, hook: str, items: Iterable[Any], work: Callable[[Any, int], Awaitable[Any]]) -> list[Any]:
        async def one(item: Any, index: int) -> Any:
            try:
                return await work(item, index)
            except Escalated as error:
                self.log(f"wf.{hook}: item {index} gives None: {error}")
            except Exception as error:
                self._line.say("warning", f"wf.{hook}: item {index} gives None: {_in_a_line(error)}")
            return None

        listed = list(itertools.islice(items, MAX_CALLS + 1))
        if len(listed) > MAX_CALLS:
            for unstarted in filter(inspect.iscoroutine, listed):
                unstarted.close()
            raise WorkflowError(f"wf.{hook} was given more than the limit of {MAX_CALLS:,} items")
        return list(await asyncio.gather(*(one(item, index) for index, item in enumerate(listed))))


class Line:
    """A line is a workflow's end of its connection to the engine."""

    def __init__(self, opening: dict[str, Any], send: Callable[[bytes], None]) -> None:
        self.budget = Spending(opening["total"], opening["spent"])
        self.summary: str | None = None
        self._opening = opening
        self._write = send
        self._last_id = 0
        self._waiting: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._pending_slots = asyncio.Semaphore(MAX_PENDING)
        self._is_at_rest = False
        """This is true once the workflow has handled every reply, so that only a timer can move it."""

    async def drive(self, run: Callable[[Wf], Any], receive: Callable[[], Awaitable[bytes]]) -> None:
        """Run a workflow, and tell the engine how it ended."""
        listening = asyncio.ensure_future(self._listen(receive))
        try:
            value = await started(run(Wf(self._opening, self)))
            self._send("what the workflow returned", op="end", value=value, summary=self.summary)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            self._send("the error", op="end", error=_error_report(error), escalated=isinstance(error, Escalated))
        finally:
            listening.cancel()
            for answer in self._waiting.values():
                answer.cancel()

    def say(self, kind: str, text: str) -> None:
        self._send("the text", op="say", kind=kind, text=text[:MAX_TEXT_CHARS])

    async def call(self, hook: str, **given: Any) -> Any:
        async with self._pending_slots:
            self._last_id = number = self._last_id + 1
            given = {name: value for name, value in given.items() if value is not None}
            self._send(f"what wf.{hook} was given", op="call", id=number, hook=hook, given=given)
            answer = self._waiting[number] = asyncio.get_running_loop().create_future()
            try:
                reply = await answer
            finally:
                if self._waiting.pop(number, None):
                    self._send("a cancel", op="drop", id=number, timed_out=self._is_at_rest)
        if reply["error"] is not None:
            raise (Escalated if reply["escalated"] else WorkflowError)(reply["error"])
        return reply["value"]

    async def _listen(self, receive: Callable[[], Awaitable[bytes]]) -> None:
        while True:
            seen = -1
            while seen != self._last_id:
                seen = self._last_id
                for _ in range(_QUIET_TURNS):
                    await asyncio.sleep(0)
            self._send("a request", op="next")
            self._is_at_rest = True
            reply = json.loads(await receive())
            self._is_at_rest = False
            self.budget.spent = max(self.budget.spent, reply["spent"])
            answer = self._waiting.pop(reply["id"], None)
            if answer and not answer.done():
                answer.set_result(reply)

    def _send(self, what: str, **message: Any) -> None:
        try:
            line = json.dumps(message, ensure_ascii=False, allow_nan=False, default=_as_data).encode(errors="replace")
        except (TypeError, ValueError, RecursionError) as error:
            raise WorkflowError(f"{what} is not JSON: {error}") from None
        if len(line) > MAX_MESSAGE_BYTES:
            raise WorkflowError(f"{what} is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
        self._write(line)


def started(returned: Any) -> Awaitable[Any]:
    """Check that a workflow's `run` returned an awaitable."""
    if not inspect.isawaitable(returned):
        raise TypeError("a workflow is written as `async def run(wf)`")
    return returned


async def _result(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _ids(results: Iterable[Any]) -> list[str]:
    listed = list(results)
    for result in listed:
        if not (isinstance(result, dict) and "id" in result):
            raise WorkflowError(f"a result of wf.tenant is needed, not {type(result).__name__}")
    return [result["id"] for result in listed]


def _as_data(value: Any) -> Any:
    """The library's users pass its own models, such as a Contract, and theirs."""
    if isinstance(value, type) and hasattr(value, "model_json_schema"):
        return value.model_json_schema()
    if hasattr(value, "given"):
        return value.given()
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    hint = ": is an `await` missing?" if inspect.isawaitable(value) else ""
    raise TypeError(f"it holds a {type(value).__name__}{hint}")


def _own_frames(error: BaseException) -> list[traceback.FrameSummary]:
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if not frame.filename.startswith((_HERE, "<landlordd.shim."))]


def _summary(error: BaseException) -> str:
    name = type(error).__name__
    return (f"{name}: {error}" if str(error) else name)[:MAX_TEXT_CHARS]


def _in_a_line(error: BaseException) -> str:
    places = [f" ({frame.filename}, line {frame.lineno})" for frame in _own_frames(error)[-1:]]
    return "".join([_summary(error), *places])


def _error_report(error: BaseException) -> str:
    """Say what went wrong, and add the workflow's own part of the traceback."""
    frames = "".join(traceback.format_list(_own_frames(error)[-30:]))[-4 * MAX_TEXT_CHARS :]
    return f"{_summary(error)}\nTraceback (most recent call last):\n{frames}".rstrip() if frames else _summary(error)


_HERE = _error_report.__code__.co_filename

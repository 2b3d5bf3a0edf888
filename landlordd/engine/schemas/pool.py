"""Starts the workers, and asks them."""

from __future__ import annotations

import asyncio
import contextlib
import json
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from landlordd.engine.schemas.wrapping import is_wrapped
from landlordd.spec.text import scrub

if TYPE_CHECKING:
    from landlordd.spec.contract import Schema

CPU_SECONDS = 5.0
_MAX_WORKERS = 4
# A worker counts processor time, so that a busy machine fails no claim. This is for one that gets none.
_WALL_SECONDS = 120
_FITS_ANY_OBJECT = ('{"type": "object"}', "{}", "true")
_TOO_DEEP = "it is nested too deeply"


class Mismatch(Exception):
    """The data does not fit. The message is for the model: it gives each place and what is wrong there."""


class Schemas:
    """A few workers, started when needed. One schema never keeps more than one of them busy."""

    def __init__(self, cpu_seconds: float = CPU_SECONDS) -> None:
        self._cpu_seconds = cpu_seconds
        self._slots = asyncio.Semaphore(_MAX_WORKERS)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._idle: asyncio.subprocess.Process | None = None
        self._closed = False

    async def check(self, schema: Schema) -> str | None:
        """Return why the schema is not usable, or None if it is."""
        return (await self.check_all([schema]))[0]

    async def check_all(self, schemas: Sequence[Schema]) -> list[str | None]:
        known: dict[str, str | None] = dict.fromkeys(_FITS_ANY_OBJECT)
        faults: list[str | None] = []
        for schema in schemas:
            try:
                text = _as_json(schema)
            except Mismatch as error:
                faults.append(str(error))
                continue
            if text not in known:
                known[text] = (await self._ask(text)).get("fault")
            faults.append(known[text])
        return faults

    async def accept(self, schema: Schema, tool_input: dict[str, Any]) -> Any:
        """Return the data in the input of a tool made with `tool_schema(schema)`. Raises Mismatch."""
        wrapped = is_wrapped(schema)
        if wrapped and "result" not in tool_input:
            raise Mismatch('the data must be given under the key "result"')
        data = tool_input["result"] if wrapped else tool_input
        schema_text, data_text = _as_json(schema), _as_json(data)
        if schema_text in _FITS_ANY_OBJECT:
            return data
        answer = await self._ask(schema_text, data_text, '"result"' if wrapped else '""')
        if answer.get("fault"):
            raise Mismatch(answer["fault"])
        return answer.get("decoded", data)

    async def fault_in(self, schema: Schema, data: object, name: str) -> str | None:
        """Return why data that is used as it stands does not fit, or None if it fits."""
        try:
            answer = await self._ask(_as_json(schema), _as_json(data), _as_json(name))
        except Mismatch as error:
            return f"{name}: {error}"
        if "decoded" in answer:
            return f"{name}: a string stands where an array or object should"
        return answer.get("fault")

    async def aclose(self) -> None:
        self._closed = True
        worker, self._idle = self._idle, None
        if worker:
            await _end(worker)

    async def _ask(self, schema: str, *more: str) -> dict[str, Any]:
        """The arguments are JSON texts."""
        async with self._turns.setdefault(schema, asyncio.Lock()), self._slots:
            worker = await self._take_worker()
            answer = None
            try:
                answer = await _exchange(worker, f"[{','.join((schema, *more))}]\n".encode())
            finally:
                if answer is None or self._idle or self._closed:
                    await _end(worker)
                else:
                    self._idle = worker
        if answer is not None:
            return answer
        if worker.returncode == -signal.SIGPROF:
            return {"fault": f"checking took more than {self._cpu_seconds:g} seconds, and was given up"}
        return {"fault": f"checking broke off (its process ended with status {worker.returncode})"}

    async def _take_worker(self) -> asyncio.subprocess.Process:
        worker, self._idle = self._idle, None
        if worker and worker.returncode is None:
            return worker
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "landlordd.engine.schemas.worker", str(self._cpu_seconds)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            limit=sys.maxsize,
            start_new_session=True,  # Ctrl-C is for the daemon, which lets its work finish
        )


def _as_json(value: object) -> str:
    try:
        return json.dumps(value, allow_nan=False)
    except RecursionError:
        raise Mismatch(_TOO_DEEP) from None
    except (TypeError, ValueError) as error:
        raise Mismatch(f"it is not JSON: {error}") from None


async def _exchange(worker: asyncio.subprocess.Process, request: bytes) -> dict[str, Any] | None:
    """Return None if the worker gave no answer."""
    assert worker.stdin
    assert worker.stdout
    try:
        async with asyncio.timeout(_WALL_SECONDS):
            worker.stdin.write(request)
            line = await worker.stdout.readuntil()
    except TimeoutError:
        return None
    except asyncio.IncompleteReadError:
        await worker.wait()
        return None
    try:
        answer: dict[str, Any] = scrub(json.loads(line))
    except RecursionError:
        return {"fault": _TOO_DEEP}
    return answer


async def _end(worker: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        worker.kill()
    await worker.communicate()

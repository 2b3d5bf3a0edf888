"""A gateway in a real job, with a driver that leaves the program's part to the test, and requests for each API."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx2

from landlordd.agent.tools.tool import ToolCall
from landlordd.engine.gateway import Gateway, Quota
from tests.support.engines import contract

SONNET = "claude-sonnet-5-5"
GPT = "gpt-5.5"
MODELS = {"default": SONNET, "other": f"openai:{GPT}"}
PATHS = {"messages": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}


def asking(api, text="Hello", **fields):
    """The least request that the API takes."""
    turns = [{"role": "user", "content": text}]
    if api == "messages":
        return {"model": SONNET, "max_tokens": 1000, "messages": turns} | fields
    return {"model": GPT, "input" if api == "responses" else "messages": turns} | fields


class OpenGateway:
    """This driver opens a gateway, and claims its checkpoint when the test is done with it."""

    def __init__(self, routes=None):
        self.exchanges = []
        self.opened = asyncio.Event()
        self.is_done = asyncio.Event()
        self._routes = routes

    async def work(self, attempt):
        job, record, terms = attempt.journal.state.job, attempt.record, attempt.assignment.contract
        quota = Quota(record.number, record.attempt, terms.max_steps, terms.max_dollars)
        models = [attempt.model, *map(job.model_id, job.models)]
        self.attempt, self.ledger = attempt, attempt.caller.ledger
        async with Gateway(attempt.caller, quota, models, self.exchanges.append, self._routes) as self.gateway:
            self.sandbox = await attempt.sandbox()
            self.url = await self.gateway.url_in(self.sandbox)
            self.opened.set()
            await self.is_done.wait()
            self.gateway.check()
        result = await attempt.use(
            attempt.tools["emit_checkpoint__done"], ToolCall("id", "emit_checkpoint__done", {}), lambda: None
        )
        with attempt.journal.transaction():
            result.effect()

    async def post(self, api, body, headers=None):
        """This reaches the port of the fake backend, which is on this machine's loopback."""
        content = body if isinstance(body, bytes) else json.dumps(body)
        return await self.client.post(self.url + PATHS.get(api, api), content=content, headers=headers)

    async def connect(self):
        return await asyncio.open_connection("127.0.0.1", int(self.url.rpartition(":")[2]))


def on_the_wire(path, body, *headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = [f"POST {PATHS.get(path, path)} HTTP/1.1", "host: gateway", f"content-length: {len(data)}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + data


@asynccontextmanager
async def open_gateway(rig, *, terms=None, routes=None, **job):
    """Yields the driver. Afterwards its `result` is the job's."""
    driver = rig.driver = OpenGateway(routes)
    await rig.open()
    driver.job = await rig.submit(contract("a", max_retries=0, **terms or {}), **{"models": MODELS} | job)
    ended = asyncio.ensure_future(rig.engine.wait(driver.job))
    opened = asyncio.ensure_future(driver.opened.wait())
    await asyncio.wait([ended, opened], return_when=asyncio.FIRST_COMPLETED)
    assert opened.done(), ended.result()
    driver.ended = ended
    try:
        async with httpx2.AsyncClient(trust_env=False, timeout=120, verify=False) as driver.client:
            yield driver
    finally:
        driver.is_done.set()
    driver.result = await ended

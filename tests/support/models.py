"""The scripted model as a fixture, and a client that talks to it."""

from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from landlordd.agent.prompts import translation
from landlordd.model.messages import Request
from landlordd.model.registry import ModelRegistry
from landlordd.model.router import Router
from landlordd.spec.settings import Settings
from landlordd.testing import ScriptedModel

OPUS = "claude-opus-5-5"
APIS = ("anthropic", "openai-chat", "openai-responses")
PIXEL = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw0KGgo="}}


def router(api_key=None, **settings):
    """The Model that a daemon with these settings has."""
    settings = Settings(**settings)
    return Router(settings, ModelRegistry(settings, api_key), translation)


def provider(model, api, **fields):
    """The settings of a provider that is the scripted model."""
    return {"api": api, "base_url": f"{model.url}/v1", **fields}


@asynccontextmanager
async def raw_server(respond):
    """Yields the URL of a server that answers each request with `await respond(request)`."""
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", respond)
    async with TestServer(app, host="127.0.0.1") as server:
        yield str(server.make_url("")).rstrip("/")


@pytest.fixture
def model(monkeypatch):
    """This process and its children are pointed at it. An invalid or unscripted request fails the test."""
    with ScriptedModel() as scripted:
        for name, value in scripted.env.items():
            monkeypatch.setenv(name, value)
        yield scripted


@pytest.fixture
async def model_client(model):
    client = router()
    yield client
    await client.aclose()


def asking(text="Hello", **fields):
    """The first request of a conversation."""
    defaults = {"model": OPUS, "system": "Be brief.", "tools": [], "max_tokens": 1000}
    return Request(messages=[{"role": "user", "content": text}], **defaults | fields)


def go_on(request, reply, result="ok"):
    """Add a reply, and a result for each of its calls, to the conversation."""
    calls = [block["id"] for block in reply.content if block["type"] == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": call, "content": result} for call in calls]
    request.messages.append({"role": "assistant", "content": reply.content})
    request.messages.append({"role": "user", "content": results or "Go on."})

"""The scripted model as a fixture, and a client that talks to it."""

import pytest

from landlordd.model.anthropic.client import AnthropicModel
from landlordd.model.messages import Request
from landlordd.spec.settings import Settings
from landlordd.testing import ScriptedModel

OPUS = "claude-opus-5-5"


@pytest.fixture
def model(monkeypatch):
    """This process and its children are pointed at it. An invalid or unscripted request fails the test."""
    with ScriptedModel() as scripted:
        for name, value in scripted.env.items():
            monkeypatch.setenv(name, value)
        yield scripted


@pytest.fixture
async def model_client(model):
    client = AnthropicModel(Settings())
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

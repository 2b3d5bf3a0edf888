"""Bedrock and Vertex, through stand-ins on loopback that pass each request on to the scripted model."""

import base64
import json
import struct
import sys
import zlib

import aiohttp
import google.auth
import google.auth.credentials
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from landlordd.model.errors import Denied, Transient
from landlordd.spec.errors import Unavailable
from landlordd.testing import bash, http_error, say, stream_error
from tests.support.models import OPUS, asking, go_on, router

MODEL_IDS = {"bedrock": "us.anthropic.claude-opus-5-5", "vertex": "claude-haiku-4-5@20251001"}


def aws_frame(payload, **headers):
    packed = b""
    for name, value in headers.items():
        name = ":" + name.replace("_", "-")
        packed += bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
    body = json.dumps(payload).encode()
    frame = struct.pack(">II", len(packed) + len(body) + 16, len(packed))
    frame += struct.pack(">I", zlib.crc32(frame)) + packed + body
    return frame + struct.pack(">I", zlib.crc32(frame))


def as_aws_frames(events):
    for line in events.splitlines():
        if line.startswith(b'data: {"type": "error"'):
            yield aws_frame({"message": "Slow"}, message_type="exception", exception_type="throttlingException")
        elif line.startswith(b"data: "):
            chunk = {"bytes": base64.b64encode(line.removeprefix(b"data: ")).decode()}
            yield aws_frame(chunk, message_type="event", event_type="chunk")


class FakeGoogleCredentials(google.auth.credentials.Credentials):
    def refresh(self, request):
        self.token = "google-token"


@pytest.fixture
async def cloud(model, monkeypatch, tmp_path):
    """The stand-in, and an environment that holds nothing but fake credentials for it."""

    async def relay(request):
        body = await request.json()
        assert body.pop("anthropic_version")
        assert not body.keys() & {"model", "cache_control"}
        body |= {"model": request.match_info["model"], "stream": True}
        headers = {"authorization": request.headers["authorization"]}
        async with aiohttp.request("POST", f"{model.url}/v1/messages", json=body, headers=headers) as answer:
            data = await answer.read()
        if answer.ok and request.path.startswith("/model/"):
            data = b"".join(as_aws_frames(data))
        return web.Response(status=answer.status, body=data)

    async def count(request):
        return web.json_response({"inputTokens": 1, "input_tokens": 1})

    app = web.Application()
    app.router.add_post("/model/global.anthropic.claude-opus-5-5/count-tokens", count)
    app.router.add_post("/projects/p/locations/eu/publishers/anthropic/models/count-tokens:rawPredict", count)
    app.router.add_post("/model/{model}/invoke-with-response-stream", relay)
    app.router.add_post("/projects/p/locations/eu/publishers/anthropic/models/{model}:streamRawPredict", relay)
    async with TestServer(app, host="127.0.0.1") as server:
        variables = {
            "HOME": str(tmp_path),
            "ANTHROPIC_BEDROCK_BASE_URL": str(server.make_url("")),
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "AKIAFAKE",
            "AWS_SECRET_ACCESS_KEY": "fake",
            "AWS_EC2_METADATA_DISABLED": "true",
            "ANTHROPIC_VERTEX_BASE_URL": str(server.make_url("")),
            "ANTHROPIC_VERTEX_PROJECT_ID": "p",
            "CLOUD_ML_REGION": "eu",
        }
        monkeypatch.setattr("os.environ", variables)
        monkeypatch.setattr(google.auth, "default", lambda scopes: (FakeGoogleCredentials(), "p"))
        yield variables


@pytest.mark.parametrize(
    ("provider", "signed"), [("bedrock", "AWS4-HMAC-SHA256 Credential=AKIAFAKE/"), ("vertex", "google-token")]
)
async def test_a_conversation_with_faults_and_caching(model, cloud, provider, signed):
    model.script("", [http_error(429), stream_error(), bash("ls"), say("Done")])
    client = router("a-key-for-anthropic-alone", provider=provider)
    client.check(OPUS)
    request = asking("Long instructions. " * 1000, model=MODEL_IDS[provider])
    for maybe_billed in (False, True):
        with pytest.raises(Transient) as caught:
            await client.send(request)
        assert caught.value.maybe_billed == maybe_billed
    first = await client.send(request)
    go_on(request, first, "lone \udc80")
    second = await client.send(request)
    await client.aclose()

    assert first.content[-1]["input"] == {"command": "ls"}
    assert second.content[-1]["text"] == "Done"
    assert second.usage.cache_read_tokens == first.usage.prompt_tokens
    assert model.requests[-1].model == MODEL_IDS[provider]
    assert model.requests[-1].key.startswith(signed)


@pytest.mark.parametrize(
    ("provider", "variable"),
    [("bedrock", "AWS_REGION"), ("vertex", "CLOUD_ML_REGION"), ("vertex", "ANTHROPIC_VERTEX_PROJECT_ID")],
)
async def test_a_missing_variable_is_named(cloud, provider, variable):
    del cloud[variable]
    with pytest.raises(Unavailable, match=variable):
        router(provider=provider).check(OPUS)


@pytest.mark.parametrize(
    ("provider", "ids"),
    [
        ("bedrock", ["global.anthropic.claude-opus-5-5", "global.anthropic.claude-haiku-4-5-20251001-v1:0"]),
        ("vertex", ["claude-opus-5-5", "claude-haiku-4-5@20251001"]),
    ],
)
async def test_anthropics_own_ids_become_those_of_the_cloud_and_can_be_tried_for_free(model, cloud, provider, ids):
    model.script("", [say("Hi")])
    client = router(provider=provider)
    for name in (OPUS, "claude-haiku-4-5"):
        await client.send(asking(model=name))
    assert await client.probe(OPUS, 60)
    await client.aclose()
    assert [request.model for request in model.requests] == ids


async def test_a_missing_extra_is_named(cloud, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(Unavailable, match=r"landlordd\[bedrock\]"):
        router(provider="bedrock").check(OPUS)


async def test_credentials_that_cannot_be_had_end_the_job_unbilled(cloud, monkeypatch):
    def find_none(scopes):
        raise google.auth.exceptions.DefaultCredentialsError("none were found")

    monkeypatch.setattr(google.auth, "default", find_none)
    client = router(provider="vertex")
    with pytest.raises(Denied, match="none were found") as caught:
        await client.send(asking())
    await client.aclose()
    assert not caught.value.maybe_billed

"""The scripted model refuses what the real API would."""

import json

import httpx2
import pytest

from landlordd.testing import ScriptedModel, bash, say, think
from tests.support.models import OPUS, asking, go_on

OBJECT = {"type": "object"}
CLOSED = OBJECT | {"additionalProperties": False}
MARK = {"cache_control": {"type": "ephemeral"}}
TEXT = {"type": "text", "text": "Hello"}
CALL = {"type": "tool_use", "id": "a", "name": "bash", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}


def turns(*contents):
    roles = ["user", "assistant"] * len(contents)
    return {"messages": [{"role": role, "content": one} for role, one in zip(roles, contents, strict=False)]}


def tools(*schemas, name="t", **fields):
    return {"tools": [{"name": name, "input_schema": schema, **fields} for schema in schemas]}


@pytest.fixture(scope="module")
def post():
    with ScriptedModel() as model, httpx2.Client(base_url=model.url, trust_env=False) as http:
        model.script("", lambda _: say("Hi"))

        def post(fields, key="key"):
            body = {"model": OPUS, "max_tokens": 10, "stream": True} | turns("Hello") | fields
            return http.post("/v1/messages", content=json.dumps(body), headers={"x-api-key": key})

        yield post
        model.rejected.clear()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"temperature": 0}, "temperature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"max_tokens": 128_001}, "most allowed"),
        ({"tool_choice": {"type": "any"}}, "forced"),
        ({"thinking": {"type": "enabled", "budget_tokens": 1024}}, "thinking"),
        ({"thinking": {"type": "disabled"}}, "thinking"),
        ({"thinking": {"type": "adaptive"}, "model": "claude-haiku-4-5"}, "thinking"),
        ({"thinking": {"type": "adaptive", "display": "full"}}, "display"),
        ({"output_config": {"effort": "hard"}}, "effort"),
        ({"output_config": {"effort": "low"}, "model": "claude-haiku-4-5"}, "effort"),
        (tools(OBJECT, name="a b"), "tool name"),
        (tools(OBJECT, name="a" * 65), "tool name"),
        (tools(OBJECT, OBJECT), "unique"),
        (tools({"type": "array"}), "type object"),
        (tools(OBJECT | {"anyOf": [OBJECT]}), "anyOf"),
        (tools(OBJECT, strict=True), "additionalProperties"),
        (tools(CLOSED | {"properties": {"n": {"minimum": 1}}}, strict=True), "bounds"),
        (tools(CLOSED | {"properties": {"n": {"$ref": "#"}}}, strict=True), "recursive"),
        (tools(CLOSED | {"properties": {f"p{n}": {} for n in range(25)}}, strict=True), "optional"),
        (turns(), "start with a user"),
        (turns("Hello", "Sure,"), "prefill"),
        (turns("Hello", [], "More"), "non-empty"),
        (turns("Hello", " \n", "More"), "non-whitespace"),
        (turns("Hello", [CALL], "More"), "tool_result"),
        (turns("Hello", "Hi", [RESULT]), "tool_result"),
        (turns("Hello", [CALL], [RESULT, RESULT]), "tool_result"),
        (turns("Hello", [CALL], [TEXT, RESULT]), "come first"),
        (turns("Hello", [CALL], [RESULT], [CALL], [RESULT]), "unique"),
        (turns("Hello", [CALL], [RESULT | {"content": "", "is_error": True}]), "is_error"),
        (turns("Hello", [CALL], [RESULT | {"content": [TEXT | {"text": ""}]}]), "non-whitespace"),
        (turns("Hello", [CALL | {"extra": None}], [RESULT]), "not permitted"),
        (turns("Hello", [CALL | {"input": {"n": float("nan")}}], [RESULT]), "malformed"),
        (turns("lone \ud800"), "malformed"),
        (turns([TEXT | MARK] * 4) | MARK, "cache_control"),
        (turns([7]), "malformed"),
        (turns("x" * 900_000) | {"model": "claude-haiku-4-5"}, "prompt is too long"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_request_gets_400(post, fields, words):
    response = post(fields)
    assert response.status_code == 400
    assert words in response.json()["error"]["message"]


@pytest.mark.parametrize(
    "fields",
    [
        turns("Hello", [TEXT, CALL], [RESULT | {"content": ""}, TEXT | MARK]) | tools(CLOSED, strict=True),
        {"tool_choice": {"type": "none"}, "system": "Be brief.", "output_config": {"effort": "low"}} | MARK,
        {"messages": [{"role": "user", "content": "One"}, {"role": "user", "content": "Two"}]},
    ],
)
def test_a_valid_request_gets_200(post, fields):
    assert post(fields).status_code == 200


def test_no_key_gets_401_and_a_huge_request_413(post):
    assert post({}, key="").status_code == 401
    assert post(turns("x" * 33_000_000)).status_code == 413


@pytest.mark.parametrize(
    "change",
    [
        lambda request: object.__setattr__(request, "system", "Be long."),
        lambda request: request.tools.append({"name": "new", "input_schema": OBJECT}),
        lambda request: request.messages[0].update(content="Goodbye"),
        lambda request: request.messages[2]["content"][0].update(content="shortened"),
        lambda request: request.messages[1]["content"][0].update(thinking="Edited"),
        lambda request: request.messages[3]["content"].pop(0),
    ],
    ids=["system", "tools", "first message", "old result", "thinking edited", "thinking dropped"],
)
async def test_history_under_signed_thinking_can_only_grow(model, model_client, change):
    model.script("", [think("Hm") + bash("ls"), bash("pwd"), say("Done")])
    request = asking()
    for _ in range(2):
        go_on(request, await model_client.send(request))
    change(request)
    with pytest.raises(Exception, match="thinking block"):
        await model_client.send(request)
    with pytest.raises(AssertionError, match="invalid request"):
        model.check()
    model.rejected.clear()

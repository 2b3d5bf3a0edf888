"""What the gateway passes on, leaves out and refuses, and how large it takes a prompt to be."""

import copy
import json
import random

import pytest

from landlordd.engine.gateway import Refusal, policy
from landlordd.model.messages import Usage
from tests.support.gateway_requests import ALLOWED, FORBIDDEN, MARK, check_connection, graft, tool_result, user
from tests.support.gateways import PATHS, asking, on_the_wire

pytestmark = [pytest.mark.fast, pytest.mark.slow]


def send(api, body, *headers):
    return check_connection(on_the_wire(api, body, *headers))


def checked(body):
    return policy.check_request(policy.FORMATS[PATHS["messages"]], {}, json.dumps(body).encode())


@pytest.mark.parametrize("api", ALLOWED)
async def test_a_harmless_request_is_sent_on_unchanged(api):
    _, sent = await send(api, ALLOWED[api])

    limit = {"max_output_tokens": sent.max_tokens} if api == "responses" else {}
    assert json.loads(sent.body(model=ALLOWED[api]["model"])) == ALLOWED[api] | limit | {"stream": True}


@pytest.mark.parametrize(("api", "cause", "body"), FORBIDDEN, ids=[f"{api}, {cause}" for api, cause, _ in FORBIDDEN])
async def test_a_forbidden_request_is_refused_with_its_cause(api, cause, body):
    answer, sent = await send(api, body)

    assert sent is None
    assert cause in json.loads(answer.partition("\r\n\r\n")[2])["error"]["message"]


@pytest.mark.parametrize(
    ("api", "given", "gone"),
    [
        ("messages", {"cache_control": {"type": "ephemeral", "ttl": "1h"}}, b"1h"),
        ("messages", {"service_tier": "auto", "mcp_servers": None}, b"auto"),
        ("chat", {"prompt_cache_retention": "24h"}, b"24h"),
        ("responses", {"input": [{"type": "reasoning", "id": "rs_stored", "summary": []}]}, b"rs_stored"),
    ],
)
async def test_what_a_call_can_do_without_is_left_out(api, given, gone):
    _, sent = await send(api, asking(api, **given))

    assert gone not in sent.body()


async def test_only_known_beta_flags_pass_however_the_header_is_written():
    known = "anthropic-beta: context-1m-2025-08-07 , effort-2025-11-24"
    _, sent = await send("messages", asking("messages"), known)
    answer, refused = await send("messages", asking("messages"), known, "Anthropic-Beta: mcp-client-2025-11-20")

    assert sent.headers["anthropic-beta"] == "effort-2025-11-24"
    assert (refused, "mcp-client-2025-11-20" in answer) == (None, True)


@pytest.mark.parametrize("api", ALLOWED)
async def test_no_mixture_of_requests_gets_anything_dangerous_through(api):
    chance, passed = random.Random(0), 0
    for _ in range(400):
        body = copy.deepcopy(ALLOWED[api])
        graft(body, chance)
        passed += bool((await send(api, body))[1])

    assert 40 < passed < 360


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"[" * 300 + b"]" * 300, "200 levels"),
        (b"[" + b'"\\\\",' * policy.MAX_VALUES + b"0]", "200,000 JSON values"),
        (b"[" + (b"9" * 4000 + b",") * 1000 + b"0]", "200,000 JSON values"),
        (b'{"a": NaN}', "not valid JSON"),
        (b'"\xff"', "UTF-8"),
    ],
    ids=["deep", "many", "long numbers", "nan", "latin-1"],
)
def test_json_past_a_limit_is_refused(body, cause):
    with pytest.raises(Refusal, match=cause):
        policy.parse(body)


def test_commas_and_quotes_in_a_long_text_are_not_counted_as_values():
    text = '\\",[{1234567890123456' * policy.MAX_VALUES

    assert policy.parse(json.dumps([text]).encode()) == [text]


def test_a_prompt_is_bounded_by_its_bytes_until_the_provider_has_counted_its_start():
    sizes, long = policy.PromptSizes(), {"type": "text", "text": "word " * 20_000}
    first = checked(asking("messages", messages=user(long | MARK)))
    later = [{"role": "assistant", "content": "Yes."}, *user({"type": "text", "text": "Go on.", **MARK})]
    longer = asking("messages", messages=[*user(long), *later])
    assert 100_000 < sizes.upper_bound(checked(longer)) < 102_000

    sizes.remember(first, Usage(input_tokens=20_000, output_tokens=500))

    assert 20_500 < sizes.upper_bound(checked(longer)) < 22_000
    assert sizes.upper_bound(checked(longer | {"system": "Another start."})) > 100_000


@pytest.mark.parametrize(
    ("part", "tokens"),
    [
        ({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}, 100_000),
        ({"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "AA=="}}, 10**6),
        ({"type": "tool_reference", "tool_name": "long"}, 50_000),
    ],
    ids=["image", "pdf", "tool reference"],
)
def test_a_few_bytes_that_can_be_billed_as_many_tokens_are_reserved_as_many(part, tokens):
    tools = [{"name": "long", "description": "x" * 5000, "input_schema": {}, "defer_loading": True}]
    request = checked(asking("messages", tools=tools, messages=tool_result(*[part] * 10)))

    assert policy.PromptSizes().upper_bound(request) > tokens

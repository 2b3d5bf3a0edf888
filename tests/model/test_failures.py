import time
from email.utils import formatdate

import pytest

from landlordd.model import failures
from landlordd.model.endpoints import Endpoint
from landlordd.model.errors import ApiNotFound, Denied, Rejected, TooLong, Transient, WrongAddress

pytestmark = pytest.mark.fast


def failure_of(status, body, headers, model):
    endpoint = Endpoint("local", "openai-chat", "http://model.invalid", "providers.local.base_url")
    return failures.failure_of(status, body, headers, model, endpoint)


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, {"message": "Input is too long for requested model."}, TooLong),
        (400, {"message": "The provided model identifier is invalid."}, ApiNotFound),
        (403, {"Message": "User is not authorized"}, Denied),
        (400, [{"error": {"code": 400, "message": "Prompt is too long", "details": []}}], TooLong),
        (400, {"error": {"message": "input length and `max_tokens` exceed context limit"}}, TooLong),
        (429, [{"error": {"code": 429, "message": "Quota exceeded"}}], Transient),
        (502, "<html>Bad gateway</html>", Transient),
        (400, {"error": {"message": "This organization has been disabled."}}, Denied),
        (400, {"error": {"message": "The anthropic-workspace-id header must be a valid workspace ID."}}, Denied),
        (400, {"error": {"message": "This model requires data retention to be enabled."}}, Denied),
        (503, {"error": {"message": "The account is disabled for maintenance"}}, Transient),
        (429, {"code": "insufficient_quota", "message": "You exceeded your current quota"}, Denied),
        (429, {"code": "rate_limit_exceeded", "message": "Request too large for gpt-5 on tokens per min"}, TooLong),
        (400, {"code": "context_length_exceeded", "message": "Reduce the length"}, TooLong),
        (400, {"code": 400, "message": "This model's maximum context length is 4096 tokens."}, TooLong),
        (400, {"code": 400, "message": "request (9 tokens) exceeds the available context size (8 tokens)"}, TooLong),
        (200, {"code": 502, "message": "Provider disconnected"}, Transient),
        (200, {"code": "invalid_prompt", "message": "Flagged"}, Rejected),
        (200, {"code": "rate_limit_exceeded", "message": "Slow down"}, Transient),
        (404, {"detail": "Not Found"}, ApiNotFound),
        (501, "<!DOCTYPE HTML><p>Unsupported method", ApiNotFound),
        (400, "<html>The plain HTTP request was sent to HTTPS port</html>", WrongAddress),
        (400, None, Rejected),
        (400, {"error": ["odd"]}, Rejected),
    ],
)
def test_error_bodies_of_every_shape_are_read(status, body, kind):
    assert type(failure_of(status, body, {}, "a-model")) is kind


def test_a_rate_limit_that_mentions_spend_but_gives_a_time_is_waited_out():
    body = {"error": {"message": "Slow down, or see your usage limits"}}
    assert type(failure_of(429, body, {"retry-after": "1"}, "a-model")) is Transient


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("2", 2), ("0.5", 0.5), ("nan", None), ("-1", None), ("", None), ("Mon, 1 Jan 2001 00:00:00 GMT", 0)],
)
def test_retry_after(header, seconds):
    assert failure_of(429, None, {"retry-after": header}, "a-model").retry_after == seconds


def test_retry_after_as_a_date():
    headers = {"retry-after": formatdate(time.time() + 3600, usegmt=True)}
    assert 3000 < failure_of(429, None, headers, "a-model").retry_after <= 3600


def test_a_long_error_page_is_shortened():
    assert len(str(failure_of(503, "x" * 10**6, {}, "a-model"))) < 600

"""Decides what an error from the API means. The same table serves Anthropic, Bedrock and Vertex."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

from landlordd.model.errors import Denied, ModelError, Rejected, TooLong, Transient
from landlordd.model.messages import Usage
from landlordd.spec.text import defuse, one_line

STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "api_error": 500,
    "timeout_error": 504,
    "overloaded_error": 529,
    "validationException": 400,
    "throttlingException": 429,
}
# 424 is Bedrock's word for a fault in the model's own service.
_TRANSIENT_STATUSES = {408, 409, 424, 429, 499}
# These causes have no error code of their own, so their wording is all there is to go by.
_SPEND_LIMIT = re.compile(r"spend(ing)?[ _]limit|usage limits|credit balance", re.IGNORECASE)
_NEEDS_WORKSPACE = re.compile(r"anthropic-workspace-id|not scoped to a workspace", re.IGNORECASE)
_ACCOUNT_CLOSED = re.compile(
    r"\b(organi[sz]ation|account|workspace) (has been|is|was) (disabled|suspended|deactivated|archived|on hold)",
    re.IGNORECASE,
)
_DATA_RETENTION = re.compile(r"data retention", re.IGNORECASE)
_UNKNOWN_MODEL = re.compile(r"model identifier is invalid|on-demand throughput", re.IGNORECASE)
_TOO_LONG = re.compile(r"(prompt|input) is too long|exceeds? .{0,20}context (limit|size|window)", re.IGNORECASE)


def failure_of(status: int, body: object, headers: Mapping[str, str], model: str) -> ModelError:
    """`status` is 200 for an error event. That ends a call which had begun, so it has a usage, to be filled in."""
    kind, code, message = _fields(body)
    usage = Usage() if status == 200 else None
    if usage:
        status = STATUS_OF_TYPE.get(kind, 500)
    detail = defuse(one_line(f"{kind or status}: {message}" if message else f"status {status}", 500))
    retry_after = _retry_after(headers)

    if denial := _denial(status, f"{code} {message}", model, will_pass=retry_after is not None):
        cause, cure = denial
        return Denied(f"{cause} ({detail}): {cure}", usage=usage)
    if status == 413 or (status != 429 and _TOO_LONG.search(message)):
        return TooLong(f"the conversation is too long for the model ({detail})", usage=usage)
    if status >= 500 or status in _TRANSIENT_STATUSES:
        cause = f"the model API failed ({detail})"
        return Transient(cause, usage=usage, retry_after=retry_after, is_rate_limit=status == 429)
    return Rejected(f"the model API rejected the request ({detail})", usage=usage)


def _denial(status: int, words: str, model: str, *, will_pass: bool) -> tuple[str, str] | None:
    """Return the cause and the cure, if the fault lies in the account or the settings and not in this request."""
    if status < 500 and not will_pass:
        if _NEEDS_WORKSPACE.search(words):
            cure = (
                "restart the daemon with ANTHROPIC_WORKSPACE_ID set to it, or with a key that was made in a workspace"
            )
            return "the model API needs the id of a workspace that this key may use", cure
        if _ACCOUNT_CLOSED.search(words):
            cure = "ask the provider to enable it, or restart the daemon with a key of another account"
            return "the account of the model API's key is disabled", cure
        if _DATA_RETENTION.search(words):
            cure = "change that setting with the provider, or choose another model under `models`"
            return f'the account\'s data retention does not allow the model "{model}"', cure
    if status == 402 or (status < 500 and not will_pass and _SPEND_LIMIT.search(words)):
        return "the model API will spend no more", "add credit or raise the spend limit with the model's provider"
    if status in (401, 403):
        cure = "restart the daemon with credentials that may use this model"
        return "the model API refused the key or credentials", cure
    if status == 404 or _UNKNOWN_MODEL.search(words):
        return f'the model API has no model "{model}"', "check the id under `models`, and the base URL if one is set"
    return None


def _fields(body: object) -> tuple[str, str, str]:
    """The type, code and message. Vertex may wrap the body in a list, and Bedrock has no `error` level."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error", body)
    if not isinstance(body, dict):
        return "", "", str(body or "")
    details = body.get("details")
    code = details.get("error_code") if isinstance(details, dict) else None
    return str(body.get("type") or ""), str(code or ""), str(body.get("message") or body.get("Message") or "")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    given = headers.get("retry-after", "")
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", given):
        return float(given)
    date = parsedate_tz(given)
    return max(0.0, mktime_tz(date) - time.time()) if date and date[0] <= 9999 else None

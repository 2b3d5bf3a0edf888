"""Decides what an error from the API means. The same table serves every provider."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

from landlordd.model.endpoints import Endpoint
from landlordd.model.errors import ApiNotFound, Denied, ModelError, Rejected, TooLong, Transient, WrongAddress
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
# These are the codes of OpenAI's errors. Its types say less: a wrong key is an invalid request too.
_STATUS_OF_CODE = {
    "invalid_api_key": 401,
    "insufficient_quota": 402,
    "billing_hard_limit_reached": 402,
    "model_not_found": 404,
    "rate_limit_exceeded": 429,
    "server_error": 500,
}
_REQUEST_AT_FAULT = re.compile(r"invalid|policy|image|context_length|mismatch")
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
_TOO_LONG = re.compile(
    r"(prompt|input) is too long|exceeds? .{0,30}context (limit|size|window|length)|maximum (context|model) length"
    r"|context_length_exceeded|context (size|length) (has been )?exceeded",
    re.IGNORECASE,
)
# OpenAI answers 429 to a request that is larger than the limit for a whole minute, however long one waits.
_NEVER_FITS = re.compile(r"Request too large for")
_WEB_PAGE = re.compile(r"\s*<(!doctype|html|head|body)", re.IGNORECASE)


class ErrorEvent(Exception):
    """An ErrorEvent is an error that came inside a stream."""

    def __init__(self, body: object) -> None:
        self.body = body


def failure_of(status: int, body: object, headers: Mapping[str, str], model: str, endpoint: Endpoint) -> ModelError:
    """`status` is 200 for an error event. That ends a call which had begun, so it has a usage, to be filled in."""
    kind, code, message = _fields(body)
    usage = Usage() if status == 200 else None
    status = _STATUS_OF_CODE.get(code, _status_of_event(kind, code) if usage else status)
    is_page = _WEB_PAGE.match(message)
    message = "" if is_page else endpoint.hide_key(message)
    label = endpoint.hide_key((code if not code.isdigit() and endpoint.api != "anthropic" else "") or kind)
    detail = defuse(one_line(f"{label or status}: {message}" if message else f"status {status}", 500))
    retry_after, words = _retry_after(headers), f"{code} {message}"
    rejection = Rejected(f"the model API rejected the request ({detail})", usage=usage)

    denied: Denied | None = None
    if denial := _denial(status, words, model, endpoint, will_pass=retry_after is not None):
        cause, cure = denial
        denied = Denied(f"{cause} ({detail}): {cure}", usage=usage)
    elif status in (404, 405, 501) or _UNKNOWN_MODEL.search(words):
        denied = _not_found(detail, model, endpoint, usage)
    if denied:
        if status in (400, 422) and not _telltale_words(code):
            denied.telltale_words, denied.as_rejection = _telltale_words(message), rejection
        return denied
    if 300 <= status < 400 or (status == 400 and is_page):
        return WrongAddress(f"the model API's URL does not answer as a model API does ({detail}): {endpoint.url_cure}")
    if status == 413 or (_NEVER_FITS if status == 429 else _TOO_LONG).search(words):
        return TooLong(f"the conversation is too long for the model ({detail})", usage=usage)
    if status >= 500 or status in _TRANSIENT_STATUSES:
        cause = f"the model API failed ({detail})"
        return Transient(cause, usage=usage, retry_after=retry_after, is_rate_limit=status == 429)
    return rejection


def _telltale_words(text: str) -> set[str]:
    patterns = (_SPEND_LIMIT, _NEEDS_WORKSPACE, _ACCOUNT_CLOSED, _DATA_RETENTION, _UNKNOWN_MODEL)
    return {found[0] for pattern in patterns if (found := pattern.search(text))}


def _status_of_event(kind: str, code: str) -> int:
    """llama.cpp, vLLM and OpenRouter give the status as the code."""
    if re.fullmatch("[45][0-9][0-9]", code):
        return int(code)
    return STATUS_OF_TYPE.get(kind, 400 if _REQUEST_AT_FAULT.search(code) else 500)


def _not_found(detail: str, model: str, endpoint: Endpoint, usage: Usage | None) -> ApiNotFound:
    cure = f"check the id under `models`, or {endpoint.url_cure}"
    error = ApiNotFound(f'the model API has no model "{model}" at its URL ({detail}): {cure}', usage=usage)
    # A server that lacks a path may quote it, and the path can hold the id.
    error.names_model = bool(model) and model in detail and "/v1/" not in detail
    return error


def _denial(status: int, words: str, model: str, endpoint: Endpoint, *, will_pass: bool) -> tuple[str, str] | None:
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
        cure = f"restart the daemon with {endpoint.key_variable} set to a key that may use this model"
        if endpoint.cloud:
            cure = "restart the daemon with credentials that may use this model"
        elif not endpoint.key_variable:
            cure = f"name the variable that holds the key as providers.{endpoint.name}.key_env, and restart the daemon"
        return "the model API refused the key or credentials", cure
    return None


def _fields(body: object) -> tuple[str, str, str]:
    """Return the type, code and message. Vertex may wrap the body in a list, and Bedrock has no `error` level."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body
    if not isinstance(body, dict):
        return "", "", str(body or "")
    details = body.get("details")
    code = details.get("error_code") if isinstance(details, dict) else body.get("code")
    message = body.get("message") or body.get("Message") or body.get("detail")
    return str(body.get("type") or ""), str(code or ""), str(message or "")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    given = headers.get("retry-after", "")
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", given):
        return float(given)
    date = parsedate_tz(given)
    return max(0.0, mktime_tz(date) - time.time()) if date and date[0] <= 9999 else None

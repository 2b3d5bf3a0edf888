"""Calls a forge's REST API: pages, rate limits, redirects and errors. The token goes to no other host."""

import time
from collections.abc import Mapping
from itertools import count
from typing import Any, TypeVar

import httpx2
from pydantic import BaseModel, ValidationError

from landlordd.client.forges.protocol import ForgeRefused
from landlordd.spec.errors import TooLarge, Unavailable
from landlordd.spec.text import one_line, redact
from landlordd.spec.version import __version__

M = TypeVar("M", bound=BaseModel)

MAX_PAGES = 100
_MAX_TRIES = 4
_MAX_WAIT_SECONDS = 60
_TIMEOUT_SECONDS = 30


class RestApi:
    """This is a client of one API. Every method raises ForgeRefused or Unavailable."""

    def __init__(self, url: str, token: str, token_name: str, headers: Mapping[str, str]) -> None:
        self._url, self._token, self._token_name = httpx2.URL(url), token, token_name
        sent = {"Authorization": f"Bearer {token}", "User-Agent": f"landlord/{__version__}", **headers}
        self._http = httpx2.Client(base_url=url, headers=sent, timeout=_TIMEOUT_SECONDS)

    def close(self) -> None:
        self._http.close()

    def call(self, model: type[M], method: str, path: str, body: object = None) -> M:
        return self._parsed(model, self._json(self._send(method, path, body)))

    def list(self, model: type[M], path: str, query: Mapping[str, str | int], key: str | None = None) -> list[M]:
        """Return the items of all pages. `key` names the list where a page is an object."""
        items: list[M] = []
        params = httpx2.QueryParams(query)
        for page in range(2, MAX_PAGES + 2):
            response = self._send("GET", f"{path}?{params}", None)
            data = self._json(response)
            found = (data.get(key) if key and isinstance(data, dict) else data) or []
            if not isinstance(found, list):
                raise self._strange()
            items += [self._parsed(model, item) for item in found]
            total = response.headers.get("x-total-count", "")
            if found and (following := response.links.get("next")):
                # Only the query is taken, so a link cannot lead elsewhere.
                params = httpx2.URL(following["url"]).params
            elif found and total.isdecimal() and len(items) < int(total):
                params = params.set("page", page)
            else:
                return items
        raise TooLarge(f"{self._url.host} has more than {MAX_PAGES} pages of {path}")

    def _send(self, method: str, path: str, body: object) -> httpx2.Response:
        request = self._http.build_request(method, path, json=body)
        for tries in count(1):
            # A POST that got no answer may have taken effect.
            can_repeat = method != "POST" and tries < _MAX_TRIES
            try:
                response = self._http.send(request)
            except httpx2.HTTPError as error:
                if not can_repeat or isinstance(error, httpx2.ConnectError | httpx2.TimeoutException):
                    cause = self._shown(str(error)) or type(error).__name__
                    raise Unavailable(f"cannot reach {self._url.host}: {cause}") from None
                continue
            wait = _rate_limit_wait(response)
            if response.is_success:
                break
            if moved := response.next_request:
                if tries >= _MAX_TRIES or moved.method != method or _origin(moved.url) != _origin(self._url):
                    where = self._shown(str(moved.url))
                    raise ForgeRefused(
                        f"{self._url.host} redirects to {where}: correct origin's URL", response.status_code
                    )
                request = moved
            elif wait is not None:
                if wait > _MAX_WAIT_SECONDS or tries >= _MAX_TRIES:
                    raise Unavailable(f"{self._url.host} limits the rate of requests: try again in {wait:,.0f} seconds")
                time.sleep(wait)
            elif response.is_server_error and can_repeat:
                time.sleep(0.5 * tries)
            else:
                raise self._error(response)
        return response

    def _error(self, response: httpx2.Response) -> Exception:
        try:
            data = response.json()
            details = [
                each.get("message") or each if isinstance(each, dict) else each for each in data.get("errors") or ()
            ]
            said = ": ".join(map(str, [data["message"], *details]))
        except (ValueError, KeyError, TypeError, AttributeError):
            said = response.reason_phrase
        status, request = response.status_code, response.request
        text = f"{self._url.host} answered {status} to {request.method} {request.url.path}: {self._shown(said)}"
        if response.is_server_error:
            return Unavailable(text)
        cures = {
            401: f" (check {self._token_name})",
            403: f" (check what {self._token_name} may do)",
            404: f" (it does not exist, or {self._token_name} may not see it)",
        }
        return ForgeRefused(text + cures.get(status, ""), status)

    def _json(self, response: httpx2.Response) -> Any:
        try:
            return response.json()
        except ValueError:
            raise self._strange() from None

    def _parsed(self, model: type[M], data: object) -> M:
        try:
            return model.model_validate(data)
        except ValidationError:
            raise self._strange() from None

    def _strange(self) -> Unavailable:
        return Unavailable(f"{self._url} does not answer as this kind of forge does (see: git config landlord.forge)")

    def _shown(self, text: str) -> str:
        return one_line(redact(text, [self._token]), 400)


def _origin(url: httpx2.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _rate_limit_wait(response: httpx2.Response) -> float | None:
    """Return the seconds to wait, or None if the answer is not about a rate limit."""
    headers = response.headers
    if response.status_code not in (403, 429):
        return None
    if (after := headers.get("retry-after", "")).isdecimal():
        return int(after)
    if headers.get("x-ratelimit-remaining") == "0" and (reset := headers.get("x-ratelimit-reset", "")).isdecimal():
        return max(int(reset) - time.time(), 0) + 1
    return _MAX_WAIT_SECONDS if response.status_code == 429 or "rate limit" in response.text.lower() else None

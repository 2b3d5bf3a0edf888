"""Turns every way in which a request can fail into one shape of answer, with a code from a closed set."""

from typing import cast

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from landlordd.server.bodies import RequestTimeout
from landlordd.server.redaction import hide_secrets
from landlordd.spec.api import Fault, Refusal
from landlordd.spec.base import Invalid, problems_of
from landlordd.spec.errors import BadInput, LandlordError, NotFound, Unavailable
from landlordd.spec.text import one_line, scrub
from landlordd.store.disk_errors import disk_trouble


def fault_of(error: LandlordError) -> Fault:
    problems = error.problems if isinstance(error, Invalid) else []
    listed = [{"place": list(place), "cause": cause} for place, cause in problems]
    # Bad input quotes only what the caller sent, and hiding part of that would confirm a guess at a secret.
    message = str(error) if isinstance(error, BadInput) else hide_secrets(str(error))
    return Fault.model_validate(scrub({"code": error.code, "message": message, "problems": listed}))


def refusal(error: LandlordError) -> Response:
    body = Refusal(error=fault_of(error)).model_dump_json(exclude_defaults=True)
    return Response(body, error.http_status, media_type="application/json")


def add_error_handlers(app: FastAPI) -> None:
    # Starlette logs an exception only if it is the last of these that takes it.
    for kind in (LandlordError, RequestValidationError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _answer)


async def _answer(request: Request, failure: Exception) -> Response:
    response = refusal(_as_error(request, failure))
    if isinstance(failure, HTTPException):
        response.status_code = failure.status_code
        response.headers.update(failure.headers or {})
    elif isinstance(failure, RequestTimeout):
        response.headers["Connection"] = "close"
    return response


def _as_error(request: Request, failure: Exception) -> LandlordError:
    match failure:
        case LandlordError():
            return failure
        case RequestValidationError():
            # A place begins with the part of the request: body, query, path or header.
            problems = problems_of(cast(ValidationError, failure))
            return Invalid([(place[1:], cause) for place, cause in problems])
        case HTTPException(status_code=404):
            return NotFound(f"no route {one_line(request.scope['path'])} (see: /v1/openapi.json)")
        case HTTPException():
            return BadInput(failure.detail)
        case ClientDisconnect():
            return BadInput("the request was cut short")
    if trouble := disk_trouble(failure):
        return Unavailable(trouble)
    return LandlordError(f"the daemon met a fault of its own ({type(failure).__name__}): its log says more")

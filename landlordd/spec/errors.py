"""Errors that reach a user. The code says who must act, and decides the HTTP and exit statuses."""

from typing import ClassVar


class LandlordError(Exception):
    """This base of all errors reach a user.

    The message is one sentence that names the cause and, where there is one, the cure.
    """

    code: ClassVar[str] = "internal"
    http_status: ClassVar[int] = 500
    exit_status: ClassVar[int] = 1


class BadInput(LandlordError):
    """The caller asked for something wrong, and nothing was started."""

    code = "bad_input"
    http_status = 400
    exit_status = 2


class NotFound(BadInput):
    """There is no such job or tenant, as far as this caller may know."""

    code = "not_found"
    http_status = 404


class Forbidden(BadInput):
    """This caller may not do that."""

    code = "forbidden"
    http_status = 403


class WrongState(BadInput):
    """The job is not in a state that allows this."""

    code = "wrong_state"
    http_status = 409


class TooLarge(BadInput):
    """A stated limit of size, number or nesting was passed."""

    code = "too_large"
    http_status = 413


class Unavailable(LandlordError):
    """The daemon, the container engine or the model's credentials are not there."""

    code = "unavailable"
    http_status = 503
    exit_status = 3


ERRORS_BY_CODE: dict[str, type[LandlordError]] = {
    error.code: error for error in (LandlordError, BadInput, NotFound, Forbidden, WrongState, TooLarge, Unavailable)
}

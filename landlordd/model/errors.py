"""The ways in which a model call fails, told apart by what the caller should do next."""

from collections.abc import Collection

from landlordd.model.messages import Usage


class ModelError(Exception):
    """A ModelError is a failed model call, with what is known of its cost."""

    def __init__(self, message: str, *, maybe_billed: bool = False, usage: Usage | None = None) -> None:
        super().__init__(message)
        self.maybe_billed = maybe_billed or usage is not None
        """False only where the API surely charged nothing."""
        self.usage = usage
        """This is what is known to have been used, where the API itself ended the call, as with an error event in a
        stream.

        The call is settled at this. It is None where the model may have gone on unseen, as after a lost connection.
        """


class Transient(ModelError):
    """Transient is a failure after which the same request may work later."""

    def __init__(
        self,
        message: str,
        *,
        maybe_billed: bool = False,
        usage: Usage | None = None,
        retry_after: float | None = None,
        is_rate_limit: bool = False,
    ) -> None:
        super().__init__(message, maybe_billed=maybe_billed, usage=usage)
        self.retry_after = retry_after
        self.is_rate_limit = is_rate_limit or retry_after is not None
        """This says whether the API wants fewer calls or tokens for a while, as opposed to being broken."""


class Unreachable(Transient):
    """Unreachable is a failure to connect, so nothing was sent."""


class Denied(ModelError):
    """Denied is a failure that every request will meet until a person acts. The message gives the cure."""

    telltale_words: Collection[str] = ()
    """If only some words of the API's message tell this from a rejected request, these are those words."""
    as_rejection: "Rejected | None" = None
    """This is then the failure, if the API was only quoting them from the request."""


class WrongAddress(Denied):
    """WrongAddress means that something answers at the provider's URL, but not a model API."""


class ApiNotFound(Denied):
    """The API lacks the model, or the path that was asked for."""

    names_model = False
    """The API's own words name the model, so the path is there."""


class TooLong(ModelError):
    """TooLong is the failure of a conversation that no longer fits in a request."""


class Rejected(ModelError):
    """Rejected is a failure for which the request is at fault, so it must not be sent again."""


class Outage(ModelError):
    """An Outage is a run of transient failures that has gone on for too long."""

"""What the engine knows of a model API."""

from typing import Protocol

from landlordd.model.messages import Reply, Request


class Model(Protocol):
    """A model makes one try at one call. The ledger, retries and the back-off stay outside it.

    Requests and replies are in the journal's message format, which an implementation translates to its wire format.
    """

    def check(self) -> None:
        """Raise Unavailable if there are no credentials. It uses no network, but it may block."""

    async def warm(self) -> None:
        """Load what the first call would have to wait for. A fault is left for `check` to report."""

    async def send(self, request: Request) -> Reply:
        """Make the call once. Raises a ModelError, which says whether the call may have been billed."""

    async def aclose(self) -> None:
        """Close the connections."""

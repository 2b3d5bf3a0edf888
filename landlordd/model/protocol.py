"""What the engine knows of a model API."""

from typing import Protocol

from landlordd.model.listing import ListedModel
from landlordd.model.messages import Reply, Request


class Model(Protocol):
    """A model makes one try at one call. The ledger, retries and the back-off stay outside it.

    Requests and replies are in the journal's message format, which an implementation translates to its wire format.
    """

    def check(self, model: str) -> None:
        """Raise Unavailable if there are no credentials for this model. It uses no network, but it may block."""

    async def describe(self, model: str, timeout: float) -> ListedModel | None:
        """Return what the provider lists for this model, or None if it has no listing. Raises a ModelError."""

    async def probe(self, model: str, timeout: float) -> bool:
        """Try the credentials and the model with a free call. Return False if the API has none. Raises a ModelError.

        With a name that has no id, such as `local:`, it tries the credentials alone.
        """

    async def send(self, request: Request) -> Reply:
        """Make the call once. Raises a ModelError, which says whether the call may have been billed."""

    async def aclose(self) -> None:
        """Close the connections."""

"""Drives a daemon over its socket."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from landlordd.client.api import Client

__all__ = ["Client"]


def __getattr__(name: str) -> object:
    """`Client` needs pydantic, which the quick commands of `landlordctl` must not wait for."""
    if name != "Client":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from landlordd.client.api import Client

    return Client

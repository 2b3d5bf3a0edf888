"""Moves files between the store and a work dir. They cross through the shim: the host opens none of them."""

from landlordd.sandbox.files.capturing import Captured, capture
from landlordd.sandbox.files.filling import fill
from landlordd.sandbox.files.setup import Setup, save_setup
from landlordd.sandbox.files.tree_stream import CannotSave

__all__ = ["CannotSave", "Captured", "Setup", "capture", "fill", "save_setup"]

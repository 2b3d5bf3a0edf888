"""Moves files between the store and a work dir. They cross through the shim: the host opens none of them."""

from landlordd.sandbox.files.capturing import Captured, capture
from landlordd.sandbox.files.filling import fill
from landlordd.sandbox.files.layer_cache import JobLayers, LayerCache
from landlordd.sandbox.files.layered import Layer, fill_on_layer
from landlordd.sandbox.files.setup import Setup, save_setup
from landlordd.sandbox.files.tree_stream import CannotSave

__all__ = [
    "CannotSave",
    "Captured",
    "JobLayers",
    "Layer",
    "LayerCache",
    "Setup",
    "capture",
    "fill",
    "fill_on_layer",
    "save_setup",
]

"""Containers, the stream to the shim in each, their images and their way out to the network."""

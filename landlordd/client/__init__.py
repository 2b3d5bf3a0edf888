"""Drives a daemon over its socket."""

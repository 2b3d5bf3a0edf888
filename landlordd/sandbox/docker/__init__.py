"""Sandboxes as containers on a Docker engine."""

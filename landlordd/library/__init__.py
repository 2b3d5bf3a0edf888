"""Runs jobs on an engine in the caller's own process. docs/python.md is its manual."""

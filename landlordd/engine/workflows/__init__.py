"""Workflows: a script or a function drives the agents. docs/workflows.md is their manual."""

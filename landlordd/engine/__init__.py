"""Runs jobs: the primitive that serves one contract, and the workflows built on it."""

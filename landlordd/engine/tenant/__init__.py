"""Serving one contract: its attempts, its container, what it is told, and the verdicts on its claims."""

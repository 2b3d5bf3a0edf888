"""Turns a goal into contracts, and runs each when its dependencies are done."""

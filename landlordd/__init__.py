"""Landlord turns a goal into checked code, written by model agents that nobody has to trust."""

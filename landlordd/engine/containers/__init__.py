"""Starts a job's containers, replaces lost ones, and runs checks and shells in them."""

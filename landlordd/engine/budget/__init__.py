"""Keeps spending within a job's budget and its user's quota."""

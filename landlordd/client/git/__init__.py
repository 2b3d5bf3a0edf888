"""Reads a job's source from the user's repository, and writes its result back as a branch."""

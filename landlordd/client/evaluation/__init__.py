"""Measures agents on tasks that are made from a repository's history."""

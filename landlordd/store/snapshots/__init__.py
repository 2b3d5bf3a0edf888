"""A job's files as git objects, with diffs and merges of them."""

"""A REST API for todos, on the standard library alone."""

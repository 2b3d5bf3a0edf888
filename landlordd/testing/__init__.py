"""A scripted Messages API, for tests and demonstrations."""

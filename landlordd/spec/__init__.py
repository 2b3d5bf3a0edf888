"""Jobs, contracts, events, results, settings and errors: the words that every other package shares."""

"""What outlives the daemon: the SQLite journal, and snapshots as git objects."""

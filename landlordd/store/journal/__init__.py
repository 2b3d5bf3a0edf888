"""The SQLite journal: jobs, their events and stored state, model calls and the audit log."""

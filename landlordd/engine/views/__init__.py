"""Arranges what the journal holds of a job for the dashboard and for reports."""

"""Runs an outside agent program as a tenant."""

"""The services that fill a work dir and capture its changes. Paths are relative to /workspace."""

"""Each module here has a `router`, which is served under /v1. Routes refuse by raising `spec.errors`."""

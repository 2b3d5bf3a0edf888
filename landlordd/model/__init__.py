"""The Messages API: one call, its errors, the shared back-off and prices."""

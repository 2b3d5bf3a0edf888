"""Merges the files of tenants, with an integrator where they conflict or fail their check."""

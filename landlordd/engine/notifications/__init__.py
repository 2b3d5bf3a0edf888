"""Tells users through Apprise when a job or a batch ends or needs them."""

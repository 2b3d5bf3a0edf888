"""Puts the systemd units in place, and reads how they are doing."""

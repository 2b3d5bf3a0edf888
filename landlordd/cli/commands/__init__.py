"""Each module here has a `command`, and is imported only when `landlordctl` is called with its name."""

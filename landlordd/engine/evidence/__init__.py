"""What the checks show about a change: how they stood without it, and how they stand with it."""

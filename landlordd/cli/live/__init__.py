"""The live view of a job in a terminal."""

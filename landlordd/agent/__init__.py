"""The agent loop, its conversation and its tools."""

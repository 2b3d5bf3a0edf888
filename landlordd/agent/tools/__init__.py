"""The tools that an agent can call: the built-in ones, the operator's Python functions and those of MCP servers."""

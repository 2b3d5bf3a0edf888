"""The operator's own tools, which run on the host: Python functions and the tools of MCP servers."""

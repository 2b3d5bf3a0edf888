"""The Anthropic Messages API, as Anthropic, Bedrock and Vertex serve it."""

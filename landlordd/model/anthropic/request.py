"""Builds a request's body, marked for the prompt cache.

Marks go on blocks, since Bedrock refuses the top-level mark. The API looks for a cached prefix only
20 blocks back from a mark, so the place where the last request ended gets a mark of its own.
"""

from typing import Any

from landlordd.model.catalog import claude_version
from landlordd.model.messages import Block, Request, blocks_of
from landlordd.model.tool_schemas import with_standard_keywords


def body_of(request: Request) -> dict[str, Any]:
    """Shares all that it does not mark with `request`, which is left as it was."""
    messages = [{"role": turn["role"], "content": blocks_of(turn["content"])} for turn in request.messages]
    ends = [index - 1 for index, turn in enumerate(messages) if index and turn["role"] == "assistant"]
    for index in (*ends[-1:], -1):
        messages[index]["content"] = _marked(messages[index]["content"])

    body: dict[str, Any] = {"model": request.model, "max_tokens": request.max_tokens, "stream": True}
    capabilities = request.takes
    if capabilities.thinks:
        # Without `display` the thinking comes back blank, and with it all that the model says between its calls.
        body["thinking"] = {"type": "adaptive", "display": "summarized"}
    if effort := capabilities.nearest_effort(request.effort):
        body["output_config"] = {"effort": effort}
    if request.tools:
        body["tools"] = [_tool_for(request.model, tool) for tool in request.tools]
    if request.system.strip():
        # Tools and system prompt outlive a conversation: the next attempt starts with the same ones.
        body["system"] = _marked(blocks_of(request.system))
    return body | {"messages": messages}


def _tool_for(model: str, tool: dict[str, Any]) -> dict[str, Any]:
    """From 5.6 on, most keywords that JSON Schema does not define are an error."""
    if (claude_version(model) or (0, 0)) < (5, 6):
        return tool
    return tool | {"input_schema": with_standard_keywords(tool["input_schema"])}


def _marked(blocks: list[Block]) -> list[Block]:
    return blocks[:-1] + [last | {"cache_control": {"type": "ephemeral"}} for last in blocks[-1:]]

"""Changes what a model API would refuse in tool schemas. A renamed property is named back in the model's calls.

The journal holds only the true names. An alias depends on nothing but its name, so every turn sends the same history.
"""

import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from landlordd.model.messages import Block, Message, Reply, Request, blocks_of
from landlordd.spec.text import digest

Schema = dict[str, Any]

_LEGAL_NAME = re.compile("[a-zA-Z0-9_.-]{1,64}")
_SCHEMAS_BY_NAME = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"}
_SCHEMAS = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "additionalProperties"),
    *("unevaluatedProperties", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
}
_KEYED_BY_PROPERTY = ("properties", "dependentSchemas", "dependentRequired", "dependencies")
_INSTANCES = ("default", "const", "enum", "examples")
_STANDARD_KEYWORDS = {
    *(*_SCHEMAS_BY_NAME, *_SCHEMAS, *_KEYED_BY_PROPERTY, *_INSTANCES),
    *("$schema", "$id", "$ref", "$anchor", "$dynamicRef", "$dynamicAnchor", "$comment", "title", "description"),
    *("type", "format", "pattern", "required", "propertyNames", "uniqueItems", "deprecated", "readOnly", "writeOnly"),
    *("multipleOf", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength"),
    *("minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties"),
    *("contentEncoding", "contentMediaType", "contentSchema"),
}


def rewrite(schema: Any, change: Callable[[Schema], Schema]) -> Any:
    """Return a copy of `schema` in which `change` has been applied to each subschema, innermost first."""
    if isinstance(schema, list):
        return [rewrite(each, change) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _SCHEMAS:
            copy[keyword] = rewrite(value, change)
        elif keyword in _SCHEMAS_BY_NAME and isinstance(value, dict):
            copy[keyword] = {name: rewrite(each, change) for name, each in value.items()}
    return change(copy)


def with_standard_keywords(schema: Any) -> Any:
    """Leave out keywords such as `x-order`, apart from those that a `$ref` leads through."""
    references = re.findall(r'"\$ref": "([^"]*)"', json.dumps(schema))
    kept = _STANDARD_KEYWORDS.union(*(reference.split("/") for reference in references))
    return rewrite(schema, lambda each: {keyword: value for keyword, value in each.items() if keyword in kept})


class LegalNames:
    """LegalNames translates between the property names of one request's tools and the aliases that the model sees."""

    def __init__(self, tools: list[dict[str, Any]]) -> None:
        found = {tool["name"]: _illegal_names(json.dumps(tool["input_schema"])) for tool in tools}
        self._aliases = {tool: {name: _alias(name) for name in names} for tool, names in found.items() if names}

    def for_model(self, request: Request) -> Request:
        if not self._aliases:
            return request
        tools = [self._tool_for_model(tool) for tool in request.tools]
        return replace(request, tools=tools, messages=[*map(self._message_for_model, request.messages)])

    def from_model(self, reply: Reply) -> Reply:
        if not self._aliases:
            return reply
        names = {tool: {alias: name for name, alias in aliases.items()} for tool, aliases in self._aliases.items()}
        return replace(reply, content=[*_with_calls_renamed(reply.content, names)])

    def _tool_for_model(self, tool: dict[str, Any]) -> dict[str, Any]:
        if aliases := self._aliases.get(tool["name"]):
            return tool | {"input_schema": rewrite(tool["input_schema"], lambda each: _with_aliases(each, aliases))}
        return tool

    def _message_for_model(self, message: Message) -> Message:
        return message | {"content": [*_with_calls_renamed(blocks_of(message["content"]), self._aliases)]}


@functools.lru_cache(256)
def _illegal_names(schema: str) -> frozenset[str]:
    """Every step asks about the same few schemas, so they come as JSON text, which can be a key."""
    names: set[str] = set()

    def collect(each: Schema) -> Schema:
        if isinstance(each.get("properties"), dict):
            names.update(name for name in each["properties"] if not _LEGAL_NAME.fullmatch(name))
        return each

    rewrite(json.loads(schema), collect)
    return frozenset(names)


def _alias(name: str) -> str:
    """The digest keeps an alias apart from every other key, so data can be renamed without following its schema."""
    return f"{re.sub('[^a-zA-Z0-9_]+', '_', name)[:55]}_{digest(name)[:8]}"


def _with_aliases(schema: Schema, aliases: Mapping[str, str]) -> Schema:
    def renamed(names: Any) -> Any:
        is_list = isinstance(names, list) and all(isinstance(name, str) for name in names)
        return [aliases.get(name, name) for name in names] if is_list else names

    if isinstance(properties := schema.get("properties"), dict):
        schema["properties"] = {
            name: _noted(each, name) if name in aliases else each for name, each in properties.items()
        }
    for keyword in _KEYED_BY_PROPERTY:
        if isinstance(schema.get(keyword), dict):
            schema[keyword] = {aliases.get(name, name): renamed(each) for name, each in schema[keyword].items()}
    if "required" in schema:
        schema["required"] = renamed(schema["required"])
    if isinstance(schema.get("$ref"), str):
        schema["$ref"] = re.sub("(?<=/properties/)[^/]*", lambda step: _step(step[0], aliases), schema["$ref"])
    return schema | {keyword: _with_keys(schema[keyword], aliases) for keyword in _INSTANCES if keyword in schema}


def _noted(schema: Any, name: str) -> Any:
    """The task and the validator's errors use the true name, so the model is told it."""
    if not isinstance(schema, dict):
        return schema
    return schema | {"description": f'This is "{name}". {schema.get("description", "")}'.strip()}


def _step(step: str, aliases: Mapping[str, str]) -> str:
    """Rename one step of a JSON pointer in a URL."""
    return aliases.get(unquote(step).replace("~1", "/").replace("~0", "~"), step)


def _with_calls_renamed(blocks: list[Block], names: Mapping[str, Mapping[str, str]]) -> Iterator[Block]:
    for block in blocks:
        is_affected = block["type"] == "tool_use" and block["name"] in names
        yield block | {"input": _with_keys(block["input"], names[block["name"]])} if is_affected else block


def _with_keys(value: Any, names: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {names.get(key, key): _with_keys(item, names) for key, item in value.items()}
    return [_with_keys(item, names) for item in value] if isinstance(value, list) else value

"""Reads YAML or JSON into a tree that knows where each value stands and how it was spelled.

The libraries parse; the tree is built here, from their events, so that every limit holds before the work that
it bounds is done. What a plain scalar means is left to the reader of the tree.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from landlordd.spec.base import Place
from landlordd.spec.text import one_line, scrub

MAX_BYTES = 8 * 1024**2
MAX_DEPTH = 100
MAX_VALUES = 500_000
QUOTE_IT = "if this is text, put it in single quotes"

_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_JSON_COMMENT = re.compile(rf"({_STRING})|(?://|#)[^\r\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_JSON_LAST_COMMA = re.compile(rf"({_STRING}|[\[{{]\s*+,)|,(?=\s*+[\]}}])")
_JSON_TOKEN = re.compile(rf"{_STRING}|[\[\]{{}}]|[^\s,:\[\]{{}}]+")
_NO_BREAK_SPACE = re.compile(r"^ *+(?:-|(?:- )?[\w-]++:)?\xa0", re.MULTILINE)
_NEEDS_QUOTES = re.compile("mapping values|alias|anchor|tag|start any token|escape")
_CORE_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")}


class DocumentError(Exception):
    """A document cannot be read. `offset` counts characters from the start of the text."""

    def __init__(self, offset: int, cause: str, place: Place = ()) -> None:
        self.offset, self.cause, self.place = offset, cause, place


@dataclass(slots=True)
class Node:
    """A node is one scalar, list or mapping in a document, with its position."""

    value: "str | list[Node] | dict[str, Entry]"
    offset: int
    is_plain: bool = False
    """This is true for a scalar with no quotes, which may stand for a number, a boolean or null."""


@dataclass(slots=True)
class Entry:
    """An entry is a value in a mapping, with the position of its key."""

    key_offset: int
    node: Node


def parse_json(text: str) -> Node:
    """This also takes what editors let people write: comments, and a comma after the last item.

    Raises DocumentError.
    """
    return _Builder(_json_events(_strict_json(text))).node()


def parse_either(text: str) -> Node:
    """JSON is tried first, since some of it (tabs, escaped surrogate pairs) is not YAML. Raises DocumentError."""
    try:
        events = _json_events(_strict_json(text))
    except DocumentError:
        return _parse_yaml(text)
    return _Builder(events).node()


def _strict_json(text: str) -> str:
    for extra in (_JSON_COMMENT, _JSON_LAST_COMMA):
        text = extra.sub(lambda found: found[1] or " " * len(found[0]), text)
    try:
        json.loads(text, parse_int=len, parse_float=len, object_pairs_hook=len)
    except json.JSONDecodeError as error:
        raise DocumentError(error.pos, f"not valid JSON: {error.msg.removesuffix(' at')}") from None
    except RecursionError:
        pass  # all is well up to there, and the builder will say where the nesting passes the limit
    return text


def _json_events(text: str) -> Iterator[Any]:
    for found in _JSON_TOKEN.finditer(text):
        token = found[0]
        mark: Any = yaml.Mark("", found.start(), 0, 0, None, 0)
        if token in ("{", "["):
            yield (yaml.MappingStartEvent if token == "{" else yaml.SequenceStartEvent)(None, None, True, mark)
        elif token in ("}", "]"):
            yield yaml.CollectionEndEvent()
        elif token[0] == '"':
            yield yaml.ScalarEvent(None, None, (False, True), scrub(json.loads(token)), mark)
        elif token.endswith(("NaN", "Infinity")):
            raise DocumentError(found.start(), f"not valid JSON: {token} is not a number")
        else:
            yield yaml.ScalarEvent(None, None, (True, False), token, mark)


def _parse_yaml(text: str) -> Node:
    if control := yaml.reader.Reader.NON_PRINTABLE.search(text):
        raise DocumentError(control.start(), f"the control character U+{ord(control[0]):04X} is not allowed")
    framing = (yaml.StreamStartEvent, yaml.StreamEndEvent, yaml.DocumentStartEvent, yaml.DocumentEndEvent)
    parsed: Iterator[Any] = yaml.parse(text, yaml.CSafeLoader)
    events = (event for event in parsed if not isinstance(event, framing))
    try:
        root = _Builder(events).node()
        for event in events:
            if getattr(event, "value", None) != "":
                raise DocumentError(event.start_mark.index, "a second document starts here, and there can be only one")
    except yaml.MarkedYAMLError as error:
        raise _syntax_fault(text, error) from None
    return root


def _syntax_fault(text: str, error: yaml.MarkedYAMLError) -> DocumentError:
    assert error.problem_mark
    offset, start = error.problem_mark.index, error.context_mark
    cause = f"not valid YAML: {error.problem}"
    if start and start.line != error.problem_mark.line:
        cause += f" ({error.context} from line {start.line + 1})"
    if text.startswith("```", offset):
        cause = "remove this Markdown fence"
    elif text.startswith("\t", offset):
        cause += ": indent with spaces, not tabs"
    elif odd := _NO_BREAK_SPACE.search(text, 0, offset + 1):
        offset, cause = odd.end() - 1, "a no-break space stands here, where YAML needs a plain one"
    elif _NEEDS_QUOTES.search(f"{error.context} {error.problem}"):
        cause += f": {QUOTE_IT}"
    return DocumentError(offset, cause)


@dataclass(frozen=True)
class _Anchored:
    """This is a node that a YAML anchor names, with what each alias of it counts against the limits."""

    node: Node
    values: int
    characters: int
    height: int


class _Builder:
    """A builder turns parser events into a tree.

    An alias shares its anchor's node, but counts against the limits as a copy would.
    """

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, _Anchored] = {}
        self._values = self._characters = self._deepest = 0

    def node(self) -> Node:
        first = next(self._events, None)
        if first is None:
            raise DocumentError(0, "the file is empty")
        return self._build(first, ())

    def _build(self, event: Any, place: Place) -> Node:
        offset = event.start_mark.index
        if isinstance(event, yaml.AliasEvent):
            return self._repeat(str(event.anchor), offset, place)
        # `verify: ! grep -q TODO a.py` would otherwise lose its "!" and pass for the opposite.
        if event.tag and event.tag not in _CORE_TAGS:
            raise DocumentError(offset, f'"{one_line(event.tag, 80)}" would be a YAML tag: {QUOTE_IT}', place)
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = 0
        self._count(1, len(getattr(event, "value", "")), len(place), offset)
        if isinstance(event, yaml.ScalarEvent):
            is_plain = not event.tag.endswith(":str") if event.tag else event.implicit[0]
            node = Node(event.value, offset, is_plain)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node([self._build(item, (*place, n)) for n, item in enumerate(self._inside())], offset)
        else:
            node = Node(self._entries(place), offset)
        if event.anchor:
            weight = self._values - values, self._characters - characters, self._deepest - len(place)
            self._anchors[event.anchor] = _Anchored(node, *weight)
        self._deepest = max(self._deepest, deepest)
        return node

    def _inside(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _entries(self, place: Place) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        merged: dict[str, Entry] = {}
        for event in self._inside():
            key = None if isinstance(event, yaml.CollectionStartEvent) else self._build(event, place)
            if key is None or not isinstance(key.value, str):
                raise DocumentError(event.start_mark.index, f"a list or mapping cannot be a key: {QUOTE_IT}", place)
            if key.value in entries:
                raise DocumentError(key.offset, "this key is given twice", (*place, key.value))
            node = self._build(next(self._events), (*place, key.value))
            if key.value == "<<" and key.is_plain:
                merged.update(_merge_of(node, key.offset, place))
            else:
                entries[key.value] = Entry(key.offset, node)
        return merged | entries

    def _repeat(self, name: str, offset: int, place: Place) -> Node:
        anchored = self._anchors.get(name)
        if anchored is None:
            name = one_line(name, 80)
            raise DocumentError(offset, f"*{name} is an alias, but no &{name} ends before it: {QUOTE_IT}", place)
        self._count(anchored.values, anchored.characters, len(place) + anchored.height, offset)
        return anchored.node

    def _count(self, values: int, characters: int, depth: int, offset: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise DocumentError(offset, f"nested deeper than the limit of {MAX_DEPTH} levels")
        if self._values > MAX_VALUES:
            raise DocumentError(offset, f"more than the limit of {MAX_VALUES:,} keys and values, aliases written out")
        if self._characters > MAX_BYTES:
            raise DocumentError(offset, f"larger than the limit of {MAX_BYTES // 1024**2} MiB, aliases written out")


def _merge_of(node: Node, offset: int, place: Place) -> dict[str, Entry]:
    merged: dict[str, Entry] = {}
    for source in reversed(node.value) if isinstance(node.value, list) else [node]:
        if not isinstance(source.value, dict):
            raise DocumentError(offset, "<< takes a mapping or a list of mappings", place)
        merged |= source.value
    return merged

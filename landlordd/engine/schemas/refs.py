"""Follows the references in a JSON Schema. Nothing is ever fetched: only the metaschemas are known."""

import graphlib
import json
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]
from referencing.exceptions import PointerToNowhere, Unresolvable
from referencing.jsonschema import DRAFT202012

from landlordd.spec.text import one_line

if TYPE_CHECKING:
    from referencing._core import Resolved, Resolver

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


class BadReference(Exception):
    """A reference leads outside, nowhere, or round in a circle."""


@dataclass(frozen=True)
class SchemaPart:
    """This is an object in a schema that is a schema itself."""

    contents: dict[str, Any]
    resolver: "Resolver[Any]"
    is_stray: bool
    """It lies where no keyword holds schemas, as in `#/components/a`, so the metaschema has not seen it."""

    def references(self) -> Iterator[tuple[str, "Resolved[Any]"]]:
        for keyword in _REFERENCES:
            if keyword in self.contents:
                yield keyword, self._follow(keyword)

    def _follow(self, keyword: str) -> "Resolved[Any]":
        reference = str(self.contents[keyword])
        named = f'{keyword} "{one_line(reference)}"'
        try:
            target = self.resolver.lookup(reference)
        except (Unresolvable, TypeError, ValueError) as error:
            if reference.startswith("#") or isinstance(error, PointerToNowhere):
                raise BadReference(f"{named} leads nowhere") from None
            raise BadReference(
                f"{named} leads outside the schema, and nothing is fetched: put its target under $defs"
            ) from None
        if not isinstance(target.contents, dict | bool):
            raise BadReference(f"{named} leads to something that is not a schema")
        return target


def put_lists_first(schema: Any) -> None:
    """Reorder each `dependencies` in place, since `referencing` takes all values for schemas if the first is one."""
    waiting = [schema]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict) and isinstance(found := value.get("dependencies"), dict):
            value["dependencies"] = dict(sorted(found.items(), key=lambda item: not isinstance(item[1], list)))
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value


def parts_of(schema: Any) -> Iterator[SchemaPart]:
    """Yield the schema and all that it holds or refers to, each once. Raises BadReference."""
    put_lists_first(schema)
    dialect = DRAFT202012.detect(schema)
    root = dialect.create_resource(schema)
    base = root.id() or ""
    waiting = deque([(root, REGISTRY.with_resource(base, root).crawl().resolver(base), False)])
    seen = set()
    while waiting:
        resource, resolver, is_stray = waiting.pop()
        if not isinstance(resource.contents, dict) or id(resource.contents) in seen:
            continue
        seen.add(id(resource.contents))
        part = SchemaPart(resource.contents, resolver, is_stray)
        yield part
        waiting.extend((inner, resolver.in_subresource(inner), False) for inner in resource.subresources())
        # Targets come last, so one that is still unseen by then is a stray.
        for _, target in part.references():
            found = dialect.detect(target.contents).create_resource(target.contents)
            waiting.appendleft((found, target.resolver, True))


def refuse_circles(parts: list[SchemaPart]) -> None:
    """A schema may refer to itself only after a step into the data. Raises BadReference."""
    graph = {id(part.contents): [id(inner) for inner in _applied_in_place(part)] for part in parts}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        circle = set(error.args[1])
        named = next(
            f'{keyword} "{one_line(part.contents[keyword])}"'
            for part in parts
            for keyword, target in part.references()
            if {id(part.contents), id(target.contents)} <= circle
        )
        raise BadReference(f"{named} leads back to itself without end") from None


def _applied_in_place(part: SchemaPart) -> Iterator[object]:
    schema = part.contents
    yield from (target.contents for _, target in part.references())
    yield from (schema.get(keyword) for keyword in ("not", "if", "then", "else"))
    for keyword in ("allOf", "anyOf", "oneOf"):
        yield from schema.get(keyword, ())
    for keyword in ("dependentSchemas", "dependencies"):
        yield from schema.get(keyword, {}).values()


def moved_to(pointer: str, schema: dict[str, Any]) -> dict[str, Any]:
    """A copy whose references still hold once it lies at `pointer` in another schema."""
    moved: dict[str, Any] = json.loads(json.dumps(schema))  # unlike deepcopy, this parts what is shared
    if DRAFT202012.detect(moved).create_resource(moved).id():
        return moved  # its references count from its own $id, wherever it lies
    if moved.get("$id") in ("", "#"):
        del moved["$id"]
    for part in list(parts_of(moved)):
        for keyword in part.contents.keys() & _REFERENCES:
            reference = part.contents[keyword]
            if reference[:2] in ("", "#", "#/") and part.resolver.lookup("#").contents is moved:
                part.contents[keyword] = f"#{pointer}{reference[1:]}"
    return moved

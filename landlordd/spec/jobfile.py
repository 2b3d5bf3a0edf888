"""Job files: from bytes to a Job, with every fault as `name:line:column: place: cause`, and back."""

import functools
import json
import math
import re
import sys
import types
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar, Union

import yaml
from pydantic.alias_generators import to_snake
from pydantic.fields import FieldInfo

from landlordd.spec.base import Invalid, Place, Spec, parse, spell
from landlordd.spec.contract import Contract
from landlordd.spec.documents import MAX_BYTES, QUOTE_IT, DocumentError, Node, parse_either, parse_json
from landlordd.spec.errors import BadInput, TooLarge
from landlordd.spec.job import Budget, Job

J = TypeVar("J", bound=Job)

# The core schema of YAML 1.2, where `no`, `on`, `2024-01-01` and `1:30` are text and `010` is ten.
_NULLS = {"", "~", "null", "Null", "NULL"}
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_NUMBER = re.compile(
    r"(?:(?P<whole>[-+]?[0-9]++)|(?P<based>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|[-+]?(?:\.[0-9]+|[0-9]++(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]+)?)\Z"
)
_MAX_NUMBER_LENGTH = 400
_COMPACT_LINE_CHARS = 100


class _Schema:
    """This is a marker, among type annotations, for a place that holds a JSON Schema or a list of them."""


class _TypeName:
    """This is a marker for the value of a schema's `type`, where null is a name."""


_KEYWORDS: dict[str, Any] = {
    "type": _TypeName,
    "required": list[str] | bool,
    **dict.fromkeys(("const", "default", "enum", "examples"), Any),
    **dict.fromkeys(("description", "pattern", "title"), str | _Schema),
    **dict.fromkeys(
        ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions"), dict[str, _Schema]
    ),
}


def read_job(data: bytes, name: str, environment: Mapping[str, str] | None = None) -> Job:
    """`name` is for messages, and one that ends in .json is read as JSON alone. Raises BadInput.

    A variable that the file names with no value takes it from `environment`.
    """
    return read_job_as(Job, data, name, {} if environment is None else environment)


def read_job_as(model: type[J], data: bytes, name: str, environment: Mapping[str, str]) -> J:
    """As `read_job`, for a file that has further keys."""
    fields = _read(data, name, _parser_for(name), model)
    try:
        _fill_variables(fields, environment)
        return parse(model, fields)
    except Invalid as error:
        raise locate(data, name, error) from None


def read_json(data: bytes, name: str) -> Any:
    """Read any JSON value, under the limits of a job file. Raises BadInput."""
    return _read(data, name, parse_json, Any)


def read_json_fields(text: str, model: type[Job], environment: Mapping[str, str]) -> Any:
    """Read job fields from JSON text, with variables filled as in a job file. Raises DocumentError or Invalid."""
    fields = _value(parse_json(text), model, ())
    _fill_variables(fields, environment)
    return fields


def locate(data: bytes, name: str, error: Invalid) -> BadInput:
    """Return the same errors, each with its line and column in a file that could be read."""
    text = decode(data, name)
    root = _parser_for(name)(text)
    faults = [DocumentError(_offset_of(root, place), cause, tuple(place)) for place, cause in error.problems]
    return BadInput("\n".join(_describe(fault, text, name) for fault in faults))


def write_job(job: Job) -> str:
    """Write the fields that were set, as YAML that reads back the same."""
    return yaml.dump(job.given(), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize)


def write_compact(key: str, value: object) -> str:
    """Write one field as YAML, on one line if it is a short list or table."""
    options: dict[str, Any] = {"Dumper": _Dumper, "sort_keys": False, "allow_unicode": True, "width": sys.maxsize}
    text: str = yaml.dump({key: value}, default_flow_style=None if isinstance(value, list | dict) else False, **options)
    fits = all(len(line) <= _COMPACT_LINE_CHARS for line in text.splitlines())
    return text if fits else yaml.dump({key: value}, **options)


def _fill_variables(fields: Any, environment: Mapping[str, str]) -> None:
    for key, table in fields.items() if isinstance(fields, dict) else ():
        if Job.key_for(key) in ("env", "setup_env") and isinstance(table, dict):
            for variable in [variable for variable, value in table.items() if value is None]:
                if variable not in environment:
                    cause = "has no value, and is not set here: export it, or write '' for empty text"
                    raise Invalid([((key, variable), cause)])
                table[variable] = environment[variable]


def _parser_for(name: str) -> Callable[[str], Node]:
    return parse_json if name.lower().endswith(".json") else parse_either


def _read(data: bytes, name: str, parser: Callable[[str], Node], wanted: Any) -> Any:
    text = decode(data, name)
    try:
        return _value(parser(text), wanted, ())
    except DocumentError as fault:
        raise BadInput(_describe(fault, text, name)) from None


def decode(data: bytes, name: str) -> str:
    """Return the text of a file. Raises BadInput."""
    if len(data) > MAX_BYTES:
        raise TooLarge(f"{name}: larger than the limit of {MAX_BYTES // 1024**2} MiB")
    try:
        return data.decode(json.detect_encoding(data)).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding)
        raise BadInput(
            _describe(DocumentError(len(before), "not UTF-8: save the file as UTF-8"), before, name)
        ) from None


def _describe(fault: DocumentError, text: str, name: str) -> str:
    lines = re.split("\r\n?|\n", text[: fault.offset])
    place = f" {spell(fault.place)}:" if fault.place else ""
    return f"{name}:{len(lines)}:{len(lines[-1]) + 1}:{place} {fault.cause}"


def _offset_of(node: Node, place: Place) -> int:
    """Find where `place` stands or, if it is not in the file, the nearest thing around it."""
    offset = node.offset
    for part in place:
        if isinstance(node.value, list) and isinstance(part, int) and part < len(node.value):
            node = node.value[part]
            offset = node.offset
        elif isinstance(node.value, dict) and (key := _spelling_of(str(part), node.value)) is not None:
            offset, node = node.value[key].key_offset, node.value[key].node
        else:
            break
    return offset


def _spelling_of(key: str, written: dict[str, Any]) -> str | None:
    if key in written:
        return key
    return next((other for other in written if key in (to_snake(other), Contract.key_for(other))), None)


def _value(node: Node, wanted: Any, place: Place) -> Any:
    """Convert a node to plain data. `wanted` is the place's annotation, and decides if `1.10` is a number or text."""
    shape = _shape_of(wanted)
    if isinstance(node.value, str):
        return _scalar(node, node.value, shape, place)
    if shape.options <= {str, types.NoneType}:
        kind = "list" if isinstance(node.value, list) else "mapping"
        raise DocumentError(node.offset, f"should be text, but reads as a {kind}: {QUOTE_IT}", place)
    if isinstance(node.value, list):
        return [_value(item, shape.item, (*place, index)) for index, item in enumerate(node.value)]
    # A template that left `max_dollars:` blank must not lift the cap, as a written null does.
    is_budget = Budget in shape.options
    entries = {key: entry for key, entry in node.value.items() if not (is_budget and entry.node.value == "")}
    values = {key: _value(entry.node, shape.under(key), (*place, key)) for key, entry in entries.items()}
    return {key: value for key, value in values.items() if value is not None or not shape.is_unset_by_null(key)}


def _scalar(node: Node, text: str, shape: "_Shape", place: Place) -> Any:
    if not node.is_plain:
        return text
    if text in _NULLS:
        return "null" if text and _TypeName in shape.options else None
    if shape.keeps_spelling:
        return text
    if not (number := _NUMBER.match(text)):
        return _BOOLEANS.get(text, text)
    if len(text) > _MAX_NUMBER_LENGTH or not (number.lastgroup or math.isfinite(float(text))):
        raise DocumentError(node.offset, "this number is too large or too long", place)
    return int(text) if number["whole"] else int(text, 0) if number["based"] else float(text)


class _Shape:
    """A shape is what a type annotation says about a value and the values inside it."""

    def __init__(self, annotation: Any) -> None:
        self.options = set(_options(annotation))
        self._model = next((o for o in self.options if isinstance(o, type) and issubclass(o, Spec)), None)
        self._is_schema = bool(self.options & {_Schema, dict[str, Any]})
        inside = {typing.get_origin(o): typing.get_args(o)[-1] for o in self.options if typing.get_args(o)}
        self._entry = inside.get(dict, Any)
        self.item: Any = inside.get(list, annotation if self.options & {_Schema, _TypeName} else Any)
        # One text may be written for a list of them.
        self.keeps_spelling = bool not in self.options and str in {*self.options, *_options(self.item)}

    def under(self, key: str) -> Any:
        if self._model:
            field = _field(self._model, key)
            return field.annotation if field else Any
        return _KEYWORDS.get(key, _Schema) if self._is_schema else self._entry

    def is_unset_by_null(self, key: str) -> bool:
        """Say whether null leaves the key unset, as in `env:` with every line beneath it commented out."""
        is_field = bool(self._model and _field(self._model, key))
        return is_field and types.NoneType not in _shape_of(self.under(key)).options


_shape_of = functools.cache(_Shape)


@functools.lru_cache(maxsize=256)
def _field(model: type[Spec], written: str) -> FieldInfo | None:
    fields = dict(zip(model.known_keys(), model.model_fields.values(), strict=True))
    return fields.get(model.key_for(written) or "")


def _options(annotation: Any) -> list[Any]:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return _options(arguments[0])
    if origin in (Union, types.UnionType):
        return [option for argument in arguments for option in _options(argument)]
    return [annotation]


class _Dumper(yaml.SafeDumper):
    """This is a YAML writer whose output is easy to edit and reads back the same."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = '"' if not text.replace("\n", "").isprintable() else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
# The library quotes what YAML 1.1 would take for a number; `1e3` and `09` need quotes too.
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", _NUMBER, list("+-.0123456789"))

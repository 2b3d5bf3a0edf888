"""Describes Landlord's public interface as JSON, and lists the ways in which one description breaks another.

Each release adds its description to tests/fixtures/interface, and the old ones stay as they are:

    python -I tests/support/interface.py > tests/fixtures/interface/NAME.json

This file imports nothing from `tests`, so the Python of any release can run it. A description is nested tables of
facts. Later code may add an entry to any table, but not one that is `required`, and it may drop no other fact.
"""

import dataclasses
import enum
import importlib
import importlib.metadata
import inspect
import json
import re
import typing

import click
import pydantic

PACKAGES = ("landlordd", "landlordd.client", "landlordd.testing")
CLOSED_ENUMS = ("JobStatus", "TenantStatus", "ReasonCode")
"""Released clients refuse a `status` or a `reason_code` that they do not know."""
HANDED_OUT = ("BlockingSandbox", "Sandbox", "Wf")
"""Users are given instances of these, and never call the constructor."""


def describe():
    from landlordd.cli import ctl, daemon
    from landlordd.server.app import create_app
    from landlordd.spec.events import EventType
    from landlordd.spec.jobschema import job_schema
    from landlordd.spec.settings import Settings

    scripts = importlib.metadata.distribution("landlordd").entry_points.select(group="console_scripts")
    return {
        "python": PythonNames().describe(),
        "entry points": {script.name: script.value for script in scripts if callable(script.load())},
        "commands": dict([*commands("landlordctl", ctl.landlordctl), *commands("landlordd", daemon.main)]),
        "routes": routes(create_app(None, None).openapi()),
        "settings": keys_of(Settings.model_json_schema()),
        "job file": keys_of(job_schema()),
        "event types": dict.fromkeys(map(str, EventType), True),
    }


def breaks(released, today, place=()):
    """Yields a line for each thing that a program written against `released` could trip over in `today`."""
    for key, then in released.items():
        here = " > ".join([*place, key])
        if key not in today:
            if (key, then) != ("required", True):
                yield f"{here} is gone"
        elif isinstance(then, dict) and isinstance(today[key], dict):
            yield from breaks(then, today[key], (*place, key))
        elif then != today[key]:
            yield f"{here} was {then!r} and is {today[key]!r}"
    for key in today.keys() - released.keys():
        added = today[key] if isinstance(today[key], dict) else {key: today[key]}
        if added.get("required") is True:
            yield f"{' > '.join([*place, key])} is newly required"


class PythonNames:
    """This walks from the exported names to the types that they take and return."""

    def __init__(self):
        self._found = {}
        self._spec_modules = set()
        self._seen = set()

    def describe(self):
        exports = {
            f"{package.__name__}.{name}": getattr(package, name)
            for package in map(importlib.import_module, PACKAGES)
            for name in package.__all__
        }
        self._seen = {value for value in exports.values() if inspect.isclass(value)}
        for path, value in exports.items():
            self._found[path] = self._value(path, value)
        self._reach_module("landlordd.spec.errors")
        return dict(sorted(self._found.items()))

    def _value(self, path, value):
        if inspect.isclass(value):
            self._reach(value)
            return self._class(path, value, constructed=value.__name__ not in HANDED_OUT)
        if callable(value):
            return self._function(path, value)
        return {"keys": dict.fromkeys(value, True)} if isinstance(value, typing.Mapping) else {}

    def _reach(self, annotation, path=None):
        """A type from `spec` is pinned where it is defined. Any other is pinned as the result of `path`."""
        for argument in typing.get_args(annotation):
            for each in argument if isinstance(argument, list) else [argument]:
                self._reach(each, path)
        if not is_ours(annotation):
            return
        if annotation.__module__.startswith("landlordd.spec."):
            self._reach_module(annotation.__module__)
        elif path and annotation not in self._seen:
            self._seen.add(annotation)
            self._found[f"{path}()"] = self._class(f"{path}()", annotation, constructed=False)
            self._seen.remove(annotation)

    def _reach_module(self, module):
        if module not in self._spec_modules:
            self._spec_modules.add(module)
            for name, value in vars(importlib.import_module(module)).items():
                # A class that has been renamed may keep its released name as an alias.
                if is_ours(value) and name[0] != "_" and (value.__module__ == module or value.__name__ != name):
                    self._found[f"{module}.{name}"] = self._class(f"{module}.{name}", value, constructed=True)

    def _class(self, path, cls, *, constructed):
        if issubclass(cls, enum.Enum):
            values = {member.name: member.value for member in cls}
            return {"values": values} | ({"all values": sorted(values.values())} if is_closed(cls.__name__) else {})
        if typing.is_typeddict(cls):
            return {"keys": self._keywords(cls)}
        facts = {"members": self._members(path, cls)}
        if issubclass(cls, BaseException):
            facts["caught as"] = {base.__name__: True for base in cls.__mro__[1:-1]}
            facts |= {name: getattr(cls, name) for name in ("code", "http_status", "exit_status") if hasattr(cls, name)}
        if issubclass(cls, pydantic.BaseModel):
            facts["fields"] = {name: self._field(cls, field) for name, field in cls.model_fields.items()}
        elif constructed and inspect.isfunction(cls.__init__):
            facts["constructor"] = self._function(path, cls.__init__, is_method=True)
        return facts

    def _members(self, path, cls):
        members = {}
        for base in filter(is_ours, reversed(cls.__mro__)):
            members |= {name: {} for name in attributes_of(base)}
            for name, member in vars(base).items():
                function = getattr(member, "__func__", member)
                if not re.fullmatch("[a-z].*|__(a?enter|a?exit|a?iter|add|call|getitem)__", name):
                    continue
                if inspect.isfunction(function) and not name.startswith("__"):
                    is_method = not isinstance(member, staticmethod)
                    members[name] = self._function(f"{path}.{name}", function, is_method=is_method)
                elif name != "model_config":
                    members[name] = {}
        return members

    def _field(self, model, field):
        self._reach(field.annotation)
        if field.is_required():
            # A model that refuses unknown keys is one that users write. The others they only read.
            return {"required": True} if model.model_config.get("extra") == "forbid" else {}
        return default_of(field.get_default(call_default_factory=True))

    def _keywords(self, typed_dict):
        hints = hints_of(typed_dict)
        for hint in hints.values():
            self._reach(hint)
        return {name: {"required": True} if name in typed_dict.__required_keys__ else {} for name in hints}

    def _function(self, path, function, *, is_method=False):
        hints, parameters = hints_of(function), {}
        self._reach(hints.get("return"), path)
        for position, each in enumerate(list(inspect.signature(function).parameters.values())[is_method:]):
            self._reach(hint := hints.get(each.name))
            if each.kind is each.VAR_KEYWORD:
                is_typed = typing.get_origin(hint) is typing.Unpack
                parameters |= self._keywords(*typing.get_args(hint)) if is_typed else {"**": {}}
            elif each.kind is each.VAR_POSITIONAL:
                parameters["*"] = {"position": position}
            else:
                facts = {"required": True} if each.default is each.empty else default_of(each.default)
                facts |= {} if each.kind is each.KEYWORD_ONLY else {"position": position}
                parameters[f"#{position}" if each.kind is each.POSITIONAL_ONLY else each.name] = facts
        return {"async": inspect.iscoroutinefunction(function), "parameters": parameters}


def is_ours(value):
    return inspect.isclass(value) and value.__module__.startswith("landlordd.")


def is_closed(name):
    return name in CLOSED_ENUMS


def hints_of(function):
    try:
        return typing.get_type_hints(function)
    except NameError:  # It names a type that is imported only for the type checker.
        return inspect.get_annotations(function)


def attributes_of(cls):
    """The public attributes of instances: the fields of a dataclass, and those that a method assigns."""
    names = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    if inspect.isfunction(vars(cls).get("__init__")) and not names:
        names = re.findall(r"\bself\.(\w+)(?=(?:, self\.\w+)*(?:: [^=\n]+)? = )", inspect.getsource(cls.__init__))
    return [name for name in names if name[0] != "_"]


def default_of(value):
    """A default that is not plain data, such as a function or a nested model, is only noted as present."""
    is_plain = isinstance(value, str | int | float | None) or value in ((), [], {})
    return {"default": json.dumps(value) if is_plain else "an object"}


def commands(path, command):
    """Yields the command and each one beneath it, with their arguments and flags."""
    context = click.Context(command, **command.context_settings)
    facts = {}
    for position, argument in enumerate(each for each in command.params if isinstance(each, click.Argument)):
        facts[f"argument {position}"] = parameter_facts(argument) | {"count": argument.nargs}
    for option in (each for each in command.get_params(context) if isinstance(each, click.Option)):
        shape = {"takes a value": not option.is_flag} | ({"repeats": True} if option.multiple else {})
        facts |= dict.fromkeys(option.opts + option.secondary_opts, parameter_facts(option) | shape)
    yield path, facts
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from commands(f"{path} {name}", command.get_command(context, name))


def parameter_facts(parameter):
    facts = {"required": True} if parameter.required else {}
    if isinstance(parameter.default, str | int | float) and parameter.default is not False:
        facts["default"] = parameter.default
    if isinstance(parameter.type, click.Choice):
        facts["choices"] = dict.fromkeys(map(str, parameter.type.choices), True)
    return facts


def routes(openapi):
    schemas = Schemas(openapi["components"]["schemas"])
    found = {}
    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            body = operation.get("requestBody", {})
            found[f"{method.upper()} {path}"] = {
                "operation": operation["operationId"],
                "parameters": {
                    f"{each['in']} {each['name']}": schemas.facts(each["schema"], is_input=True) | required(each)
                    for each in operation.get("parameters", ())
                },
                "body": schemas.content(body, is_input=True) | required(body),
                "responses": {
                    status: schemas.content(response, is_input=False)
                    for status, response in operation["responses"].items()
                },
            }
    return found | schemas.named


def required(part):
    return {"required": True} if part.get("required") else {}


def keys_of(schema):
    schemas = Schemas(schema.get("$defs", {}))
    return schemas.facts(schema, is_input=True)["keys"] | schemas.named


class Schemas:
    """This reduces JSON Schemas to facts. An input may come to accept more types, but an output keeps its own."""

    def __init__(self, definitions):
        self._definitions = definitions
        self.named = {}

    def content(self, part, *, is_input):
        media = part.get("content", {})
        return {name: self.facts(each.get("schema", {}), is_input=is_input) for name, each in media.items()}

    def facts(self, schema, *, is_input):
        facts, types = {}, []
        for option in schema.get("anyOf", [schema]):
            kinds = self._refer(option["$ref"], is_input) if "$ref" in option else option.get("type", "any")
            types += kinds if isinstance(kinds, list) else [kinds]
            for key in ("items", "additionalProperties"):
                if isinstance(option.get(key), dict):
                    facts["each"] = self.facts(option[key], is_input=is_input)
            if "enum" in option:
                facts["values"] = dict.fromkeys(map(str, option["enum"]), True)
            if "properties" in option:
                needed = option.get("required", ())
                facts["keys"] = {
                    key: self.facts(inner, is_input=is_input)
                    | ({"required" if is_input else "always": True} if key in needed else {})
                    for key, inner in option["properties"].items()
                }
        return facts | {"type": dict.fromkeys(types, True) if is_input else " | ".join(sorted(types))}

    def _refer(self, reference, is_input):
        name = reference.rpartition("/")[2]
        key = f"{'input' if is_input else 'output'} {name}"
        if key not in self.named:
            self.named[key] = {}
            self.named[key] = self.facts(self._definitions[name], is_input=is_input)
            if is_closed(name):
                self.named[key]["all values"] = sorted(self._definitions[name]["enum"])
        return name


def as_text(description):
    """JSON with a line for each name, command or route, so that a search finds the whole of one."""
    sections = (
        f"{json.dumps(title)}: {{\n"
        + ",\n".join(f" {json.dumps(name)}: {json.dumps(facts)}" for name, facts in section.items())
        + "\n}"
        for title, section in description.items()
    )
    return "{\n" + ",\n".join(sections) + "\n}"


if __name__ == "__main__":
    print(as_text(describe()))

"""The JSON Schema of a job file. It allows what the reader does, so that an editor flags no valid file."""

from typing import Any

from pydantic.alias_generators import to_camel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from landlordd.spec.base import Spec
from landlordd.spec.job import Job

_SIZE: JsonSchemaValue = {
    "type": ["string", "integer"],
    "pattern": r"^\s*\d*\.?\d+\s*[A-Za-z]*\s*$",
    "examples": ["2GiB"],
}


class _AsWritten(GenerateJsonSchema):
    """This schema generator describes job files as people write them, with every spelling that is accepted."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        model: type[Spec] = schema["cls"]
        result = super().model_schema(schema)
        properties = result["properties"]
        for key, field in zip(model.known_keys(), model.model_fields.values(), strict=True):
            properties[key] = _loosened(key, properties[key], may_be_empty=not field.is_required())
        spellings = {key: key for key in properties} | model.synonyms
        spellings |= {to_camel(written): key for written, key in spellings.items()}
        properties |= {
            # Editors still check such a key, and offer only the usual spelling.
            written: properties[key] | {"doNotSuggest": True}
            for written, key in spellings.items()
            if written != key
        }
        return result


def job_schema() -> dict[str, Any]:
    schema = Job.model_json_schema(schema_generator=_AsWritten)
    return {"$schema": _AsWritten.schema_dialect, **schema, "title": "Landlord job"}


def _loosened(key: str, schema: JsonSchemaValue, *, may_be_empty: bool) -> JsonSchemaValue:
    notes = {name: value for name, value in schema.items() if name in ("description", "default")}
    rules = {name: value for name, value in schema.items() if name not in notes}
    options = [_SIZE] if key in ("memory", "disk") else [_with_any_scalar(each) for each in rules.get("anyOf", [rules])]
    if key in ("env", "setup_env"):
        # A variable with no value takes that of the caller.
        values = {"type": ["string", "number", "boolean", "null"]}
        names = dict.fromkeys(rules["patternProperties"], values)
        options = [{"type": "object", "patternProperties": names, "additionalProperties": False}]
    elif not key.endswith("network"):
        # One text may stand for a list of one.
        options += [each["items"] for each in options if "type" in each.get("items", {})]
    if may_be_empty and {"type": "null"} not in options:
        options.append({"type": "null"})
    return notes | (options[0] if len(options) == 1 else {"anyOf": options})


def _with_any_scalar(schema: JsonSchemaValue) -> JsonSchemaValue:
    """Where text is wanted, `verify: true` and `role: 1` are text, though an editor's YAML says otherwise."""
    if schema.get("type") == "string" and "enum" not in schema:
        return schema | {"type": ["string", "number", "boolean"]}
    return schema | {"items": _with_any_scalar(schema["items"])} if "items" in schema else schema

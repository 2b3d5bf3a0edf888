"""Checkpoints against the public JSON Schema Test Suite (json-schema-org/JSON-Schema-Test-Suite).

JSON_SCHEMA_SUITE=JSON-Schema-Test-Suite/tests/draft2020-12 make test-jsonschema
"""

import json
import os
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from referencing import Registry

from landlordd.engine.schemas import Mismatch, Schemas, is_wrapped, tool_schema

if not os.environ.get("JSON_SCHEMA_SUITE"):
    raise pytest.UsageError("set JSON_SCHEMA_SUITE to the suite's folder tests/draft2020-12")

# These three files need schemas from the suite's web server, and Landlord fetches none.
NEED_A_SERVER = {"refRemote.json", "dynamicRef.json", "vocabulary.json"}
FILES = sorted(set(os.listdir(os.environ["JSON_SCHEMA_SUITE"])) - NEED_A_SERVER)
FILES = [name for name in FILES if name.endswith(".json")]


def groups_in(name):
    return json.loads(Path(os.environ["JSON_SCHEMA_SUITE"], name).read_bytes())


async def is_accepted(schemas, schema, data):
    try:
        return await schemas.accept(schema, {"result": data} if is_wrapped(schema) else data) == data
    except Mismatch:
        return False


def test_the_folder_holds_the_suite():
    assert "ref.json" in FILES


@pytest.mark.parametrize("name", FILES)
async def test_every_verdict_is_the_suites(name):
    schemas = Schemas()
    try:
        for group in groups_in(name):
            assert await schemas.check(group["schema"]) is None, group["description"]
            for case in group["tests"]:
                verdict = await is_accepted(schemas, group["schema"], case["data"])
                assert verdict == case["valid"], (group["description"], case["description"])
    finally:
        await schemas.aclose()


@pytest.mark.parametrize("name", FILES)
def test_the_schema_that_the_model_sees_gives_the_same_verdicts(name):
    for group in groups_in(name):
        if "\\\\p{" in json.dumps(group["schema"]):
            continue  # the plain validator used here cannot read Unicode properties
        shown = tool_schema(group["schema"])
        Draft202012Validator.check_schema(shown)
        validator = Draft202012Validator(shown, registry=Registry())
        for case in group["tests"]:
            tool_input = {"result": case["data"]} if is_wrapped(group["schema"]) else case["data"]
            assert validator.is_valid(tool_input) == case["valid"], (
                group["description"],
                case["description"],
            )

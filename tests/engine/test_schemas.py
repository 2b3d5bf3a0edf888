import asyncio
import http.server
import subprocess
import sys
import threading

import psutil
import pytest
import pytest_asyncio
from jsonschema import Draft202012Validator
from referencing import Registry

from landlordd.engine.schemas import Mismatch, Schemas, tool_schema

pytestmark = pytest.mark.asyncio(loop_scope="module")

NUMBERS = {"type": "array", "items": {"type": "integer"}}
SLOW = {"type": "string", "pattern": "^(a|aa|a)+$"}
SLOW_DATA = {"result": "a" * 200 + "!"}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def schemas():
    schemas = Schemas()
    yield schemas
    await schemas.aclose()


def workers():
    children = (child.as_dict(["pid", "cmdline"]) for child in psutil.Process().children())
    return {child["pid"] for child in children if "schemas.worker" in " ".join(child["cmdline"] or [])}


def with_property(schema):
    return {"type": "object", "properties": {"a": schema}}


async def test_a_plain_object_schema_is_shown_and_taken_as_it_is(schemas):
    schema = with_property(NUMBERS)
    assert tool_schema(schema) == schema
    assert await schemas.accept(schema, {"a": [1], "result": 2}) == {"a": [1], "result": 2}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "array"}, [], {}),
        ({"type": "integer"}, 0, False),
        ({"type": "boolean"}, False, 0),
        ({"type": "null"}, None, ""),
        ({"type": "object", "anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"b": 1}, {}),
        ({"$ref": "#/$defs/n", "$defs": {"n": NUMBERS}}, [1], [None]),
        ({"type": "array", "items": {"$ref": "#"}}, [[], [[]]], [[1]]),
        ({"items": {"$ref": "#n"}, "$defs": {"n": {"$anchor": "n", "type": "null"}}}, [None], [1]),
        ({"$id": "urn:x:a", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": NUMBERS}}, [[1]], [1]),
        ({"items": {"$id": "urn:x:b", "$ref": "#/$defs/n", "$defs": {"n": NUMBERS}}}, [[1]], [1]),
        ({"$ref": "#/parts/a", "parts": {"a": {"$ref": "#/parts/b"}, "b": NUMBERS}}, [1], 1),
        ({"const": {"$ref": "#/a"}}, {"$ref": "#/a"}, {"$ref": "#/properties/result/a"}),
        ({"$ref": "https://json-schema.org/draft/2020-12/schema"}, {"type": "null"}, {"type": 1}),
        (
            {
                "$schema": "http://json-schema.org/draft-07/schema#",
                "items": {"$ref": "#/definitions/n"},
                "definitions": {"n": {"type": "null"}},
            },
            [None],
            [0],
        ),
    ],
)
async def test_other_schemas_go_under_result_and_mean_the_same_there(schemas, schema, good, bad):
    assert await schemas.check(schema) is None
    shown = tool_schema(schema)
    assert (shown["type"], shown["required"]) == ("object", ["result"])
    as_the_model_sees_it = Draft202012Validator(shown, registry=Registry())
    assert as_the_model_sees_it.is_valid({"result": good})
    assert not as_the_model_sees_it.is_valid({"result": bad})
    assert repr(await schemas.accept(schema, {"result": good})) == repr(good)
    with pytest.raises(Mismatch):
        await schemas.accept(schema, {"result": bad})
    with pytest.raises(Mismatch, match='under the key "result"'):
        await schemas.accept(schema, {"answer": good})


async def test_a_part_that_is_shared_has_its_reference_moved_once():
    shared = {"$ref": "#"}
    shown = tool_schema({"prefixItems": [shared, shared]})
    assert shown["properties"]["result"] == {"prefixItems": [{"$ref": "#/properties/result"}] * 2}
    assert shared == {"$ref": "#"}


async def test_boolean_schemas(schemas):
    assert await schemas.check_all([True, False]) == [None, None]
    assert await schemas.accept(True, {"result": None}) is None
    assert tool_schema(False)["properties"] == {"result": {"not": {}}}
    with pytest.raises(Mismatch):
        await schemas.accept(False, {"result": None})


@pytest.mark.parametrize(
    ("schema", "given", "taken"),
    [
        (NUMBERS, "[1, 2]", [1, 2]),
        ({"items": with_property(NUMBERS)}, [{"a": "[1]"}], [{"a": [1]}]),
        ({"type": "array", "items": with_property(NUMBERS)}, '[{"a": "[1]"}]', [{"a": [1]}]),
        ({"anyOf": [NUMBERS, {"type": "null"}]}, "[]", []),
        ({"oneOf": [with_property(NUMBERS), {"type": "null"}]}, {"a": "[]"}, {"a": []}),
        ({"enum": [[1], [2]]}, "[2]", [2]),
        ({"type": ["string", "array"]}, "[1]", "[1]"),
        ({"prefixItems": [NUMBERS, {"type": "string"}]}, ["[1]", "[1]"], [[1], "[1]"]),
        ({"type": "array"}, '["\\ud800"]', ["\ufffd"]),
    ],
)
async def test_json_in_a_string_is_decoded_only_where_no_string_fits(schemas, schema, given, taken):
    assert await schemas.accept(schema, {"result": given}) == taken


@pytest.mark.parametrize(
    ("schema", "given"),
    [
        ({"type": "integer"}, "1"),
        ({"type": "boolean"}, "true"),
        ({"type": "null"}, "null"),
        ({"type": "string"}, 1),
        (NUMBERS, 1),
        (NUMBERS, "[1,"),
        (NUMBERS, '"[1]"'),
        ({"type": "array"}, "[NaN]"),
        ({"type": "array"}, "[1e999]"),
        ({"type": ["string", "array"], "maxLength": 1}, "[1]"),
        ({"anyOf": [NUMBERS, {"type": "string", "maxLength": 1}]}, "[1]"),
        ({"propertyNames": {"type": "array"}}, {"[]": 1}),
    ],
)
async def test_nothing_else_is_coerced(schemas, schema, given):
    with pytest.raises(Mismatch):
        await schemas.accept(schema, {"result": given})


async def test_an_error_gives_the_path_and_the_value_shortened(schemas):
    with pytest.raises(Mismatch) as caught:
        await schemas.accept(with_property(NUMBERS) | {"required": ["b"]}, {"a": [1, None, "x" * 10_000]})
    assert str(caught.value).splitlines() == [
        "a[1]: null is not of type 'integer'",
        f"a[2]: \"{'x' * 98}… is not of type 'integer'",
        f'\'b\' is a required property in {{"a": [1, null, "{"x" * 82}…',
    ]
    with pytest.raises(Mismatch, match=r"(?s)^result\[0\]: true .*\nand 995 more$"):
        await schemas.accept(NUMBERS, {"result": [True] * 1000})


async def test_patterns_know_unicode_properties(schemas):
    schema = {"type": "object", "patternProperties": {r"^\p{Lu}": {"pattern": r"^\p{Greek}+$"}}}
    schema["additionalProperties"] = False
    assert await schemas.check(schema) is None
    assert await schemas.accept(schema, {"Ä": "λογος"}) == {"Ä": "λογος"}
    for data in ({"Ä": "logos"}, {"ä": "λογος"}):
        with pytest.raises(Mismatch):
            await schemas.accept(schema, data)


@pytest.mark.parametrize(
    ("schema", "fault"),
    [
        ({"type": "strng"}, 'not a valid JSON Schema: type: "strng" is not'),
        (with_property({"required": True}), "properties.a.required: true is not of type 'array'"),
        ({"pattern": "("}, "pattern: \"(\" is not a 'regex'"),
        ({"$schema": 7}, "7 is not of type 'string'"),
        ({"$ref": "#/$defs/gone"}, '$ref "#/$defs/gone" leads nowhere'),
        ({"$defs": {"unused": {"$dynamicRef": "#gone"}}}, '$dynamicRef "#gone" leads nowhere'),
        ({"allOf": [{}], "$ref": "#/allOf/first"}, "leads nowhere"),
        ({"required": ["a"], "$ref": "#/required"}, "something that is not a schema"),
        ({"$ref": "#/parts/a", "parts": {"a": {"type": 1}}}, "leads to something that is not a valid"),
        ({"$ref": "#/parts/a", "parts": {"a": {"$ref": "other.json"}}}, "leads outside"),
        ({"$ref": "#"}, '$ref "#" leads back to itself'),
        ({"$dynamicAnchor": "a", "not": {"$dynamicRef": "#a"}}, "leads back to itself"),
        ({"$defs": {"a": {"anyOf": [{"$ref": "#/$defs/b"}]}, "b": {"$ref": "#/$defs/a"}}}, "back to itself"),
        ({"const": float("nan")}, "not JSON"),
    ],
)
async def test_an_unusable_schema_is_refused_with_the_cause(schemas, schema, fault):
    assert fault in await schemas.check(schema)


@pytest.mark.parametrize("depth", [400, 5000])
async def test_deep_nesting_is_a_fault_and_no_crash(schemas, depth):
    schema, data = {}, []
    for _ in range(depth):
        schema, data = {"items": schema}, [data]
    assert await schemas.check(schema) == "it is nested too deeply"
    with pytest.raises(Mismatch, match="nested too deeply"):
        await schemas.accept({"items": {"$ref": "#"}}, {"result": data})


async def test_no_reference_is_fetched(schemas, tmp_path):
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)

    (tmp_path / "any.json").write_text("{}")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            for url in (f"http://127.0.0.1:{server.server_port}/any.json", (tmp_path / "any.json").as_uri()):
                for schema in ({"$ref": url}, {"$dynamicRef": url}, {"$id": url, "$ref": "b.json"}):
                    assert "nothing is fetched" in await schemas.check(schema)
                    with pytest.raises(Mismatch):
                        await schemas.accept(schema, {"result": 1})
        finally:
            server.shutdown()
    assert asked == []


async def test_the_default_schema_starts_no_process():
    before, schemas = workers(), Schemas()
    assert await schemas.check({"type": "object"}) is None
    assert await schemas.accept({"type": "object"}, {"a": 1}) == {"a": 1}
    assert workers() == before


async def test_a_slow_pattern_is_given_up_and_the_next_check_works():
    schemas = Schemas(cpu_seconds=0.3)
    with pytest.raises(Mismatch, match=r"more than 0\.3 seconds"):
        await schemas.accept(SLOW, SLOW_DATA)
    assert await schemas.accept(SLOW, {"result": "aa"}) == "aa"
    await schemas.aclose()


async def test_a_slow_schema_holds_up_no_other_and_a_cancel_ends_its_worker():
    before, schemas = workers(), Schemas(cpu_seconds=100)
    slow = [asyncio.create_task(schemas.accept(SLOW, SLOW_DATA)) for _ in range(20)]
    await asyncio.sleep(0)
    assert await schemas.accept(NUMBERS, {"result": [1]}) == [1]
    assert not any(task.done() for task in slow)
    for task in slow:
        task.cancel()
    await asyncio.wait(slow)
    await schemas.aclose()
    assert workers() == before


async def test_a_worker_ends_with_its_input():
    worker = [sys.executable, "-m", "landlordd.engine.schemas.worker", "5"]
    assert subprocess.run(worker, input=b"[{}]\n", capture_output=True, check=True).stdout == b"{}\n"


@pytest.mark.parametrize("dialect", [{}, {"$schema": "http://json-schema.org/draft-07/schema#"}])
async def test_multiple_of_counts_in_decimals(schemas, dialect):
    schema = dialect | with_property({"multipleOf": 0.01})
    for price in (19.99, 0.07, 1e308, 10**400, "no number"):
        assert await schemas.accept(schema, {"a": price}) == {"a": price}
    with pytest.raises(Mismatch, match="not a multiple"):
        await schemas.accept(schema, {"a": 19.999})


async def test_dependencies_may_mix_schemas_and_lists(schemas):
    dependencies = {"a": {"required": ["b"]}, "c": ["d"]}
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "dependencies": dependencies}
    assert await schemas.check(schema) is None
    for bad in ({"a": 1}, {"c": 1}):
        with pytest.raises(Mismatch):
            await schemas.accept(schema, bad)

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landlordd.spec.base import Invalid
from landlordd.spec.documents import MAX_BYTES
from landlordd.spec.errors import BadInput
from landlordd.spec.job import Job
from landlordd.spec.jobfile import locate, read_job, read_json, write_job

CLEAN = """\
goal: Café 🍰
contracts:
  - role: a
    objective: First
  - role: b
    prompt: |
      Two
      lines
    depends_on: [a]
    max_steps: 1000
budget: {max_dollars: 2.5}
"""
FIELDS = {
    "goal": "Café 🍰",
    "contracts": [
        {"role": "a", "objective": "First"},
        {"role": "b", "prompt": "Two\nlines\n", "depends_on": ["a"], "max_steps": 1000},
    ],
    "budget": {"max_dollars": 2.5},
}
AS_JSON = json.dumps(FIELDS, indent="\t")


def read(text, name="job.yaml"):
    return read_job(text.encode(), name)


def fault_in(text, name="job.yaml"):
    with pytest.raises(BadInput) as caught:
        read_job(text if isinstance(text, bytes) else text.encode(), name)
    return str(caught.value)


def schema_of(text):
    return read(f"contracts: [{{role: a, objective: b, output_schema: {text}}}]").contracts[0].output_schema


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        f"# a job\n---\n{CLEAN}# the end\n---\n",
        CLEAN.replace("depends_on: [a]", "dependsOn: a  # one").replace("prompt", "subPrompt"),
        CLEAN + "env:\n  # A: b\nlimits:\n",
        AS_JSON,
        AS_JSON.replace("1000", "1e3"),
        "// a job\n" + AS_JSON.replace("1000", "1000, /* , */"),
    ],
    ids=["clean", "comments", "camel", "blank", "json", "exponent", "json-comments"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(text, newline, encoding):
    assert read_job(text.replace("\n", newline).encode(encoding), "-").given() == FIELDS


def test_json_strings_keep_what_yaml_would_fold_or_refuse():
    goal = "a\x7f\x85\u2028 // b, ] # c"
    assert read(json.dumps({"goal": goal}, ensure_ascii=False)).goal == goal
    assert read('{"goal": "\\ud800!"}').goal == "\ufffd!"


def test_anchors_and_merge_keys():
    job = read("""
contracts:
  - &first {role: a, objective: same, max_steps: 5}
  - &second {role: b, objective: other, max_retries: 0}
  - <<: [*first, *second]
    role: c
""")
    assert job.contracts[2].given() == {"role": "c", "objective": "same", "max_steps": 5, "max_retries": 0}


def test_where_text_is_wanted_a_scalar_keeps_its_spelling():
    job = read("""
verify: true
setup: null
protect: 1.0
env: {V: 1.10, DEBUG: true, ON: no, DAY: 2024-01-01, MASK: 0o22, BIG: 1e999}
contracts:
  - {role: 007, objective: 1:30, maxSteps: 010}
  - {role: no, objective: x, dependsOn: [007], checkpoints: [{name: 1.0, judge: yes}]}
""")
    assert (job.verify, job.setup, job.protect) == ("true", None, ["1.0"])
    assert job.env == {
        "V": "1.10",
        "DEBUG": "true",
        "ON": "no",
        "DAY": "2024-01-01",
        "MASK": "0o22",
        "BIG": "1e999",
    }
    assert job.contracts[0].given() == {"role": "007", "objective": "1:30", "max_steps": 10}
    assert job.contracts[1].depends_on == ["007"]
    assert job.contracts[1].checkpoints[0].given() == {"name": "1.0", "judge": True}


@pytest.mark.parametrize(
    ("text", "schema"),
    [
        (
            "{enum: [no, on, 2024-01-01, 1e3, 0x10, null, '1']}",
            {"enum": ["no", "on", "2024-01-01", 1e3, 16, None, "1"]},
        ),
        ("{type: null}", {"type": "null"}),
        ("{anyOf: [{type: [string, null]}]}", {"anyOf": [{"type": ["string", "null"]}]}),
        ("{const: {type: null}}", {"const": {"type": None}}),
        (
            "{properties: {const: {type: null}, title: {}}}",
            {"properties": {"const": {"type": "null"}, "title": {}}},
        ),
        ("{properties: {200: true}, required: [200]}", {"properties": {"200": True}, "required": ["200"]}),
        ("{pattern: 007, default: !!str 1}", {"pattern": "007", "default": "1"}),
        ("{x-note: {title: {a: 1}}}", {"x-note": {"title": {"a": 1}}}),
        ("false", False),
    ],
)
def test_schemas_are_json(text, schema):
    assert schema_of(text) == schema


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("goal: é🍰\nverfy: x", '2:1: verfy: unknown key "verfy" (did you mean "verify"?)'),
        ("goal: a\r\nenv:\r\n  A: b\r\n  A: c", "4:3: env.A: this key is given twice"),
        ('{"goal": "a",\n\t"goal": "b"}', "2:2: goal: this key is given twice"),
        (
            CLEAN.replace("max_steps: 1000", "maxSteps: many"),
            "10:5: contracts[1].max_steps: should be a valid int",
        ),
        (AS_JSON.replace("1000", "0"), "14:4: contracts[1].max_steps: should be greater than or equal to 1"),
        (
            CLEAN.replace("depends_on: [a]", "dependsOn: [a, z]"),
            "9:20: contracts[1].depends_on[1]: unknown role",
        ),
        (CLEAN.replace("role: b", "model: b"), "5:5: contracts[1].role: is required"),
        ("verify: ! grep -q TODO a.py", '1:9: verify: "!" would be a YAML tag: if this is text'),
        ("goal: !!python/object/apply:os.getcwd []", "1:7: goal: "),
        ("verify: [ -f a.py ]", "1:9: verify: should be text, but reads as a list: if this is text"),
        (
            "goal: Fix this: and that",
            "1:15: not valid YAML: mapping values are not allowed in this context: if",
        ),
        (
            "protect: [*.py]",
            "1:12: not valid YAML: did not find expected alphabetic or numeric character: if",
        ),
        ("protect: tests/**, docs/**", "1:1: protect[0]: holds several patterns"),
        ("protect: tests/**,docs/**", "1:1: protect[0]: holds several patterns"),
        ("maxDollars: 5", '1:1: maxDollars: unknown key "maxDollars" (it belongs under "budget")'),
        ("source: .", '1:1: source: unknown key "source" (give it as --source)'),
        ("protect: |\n  tests/**\n  docs/**\n", "1:1: protect[0]: holds several patterns"),
        ("only: ['*.{js,ts}']", "1:8: only[0]: has braces"),
        ("only: ['src\\app']", "1:8: only[0]: has a backslash"),
        ("only: [../src]", '1:8: only[0]: has a "." or ".." part'),
        ("only: ['#a']", "1:8: only[0]: would be a comment"),
        ("image: my image", "1:1: image: should be a flavour or the name of an image"),
        ("env:\n\tA: b", "2:1: not valid YAML: found character that cannot start any token: indent with"),
        ("goal:\xa0a\nverify: b", "1:6: a no-break space"),
        ("```yaml\ngoal: a\n```", "1:1: remove this Markdown fence"),
        (
            "goal: 'open\n\n",
            "3:1: not valid YAML: found unexpected end of stream (while scanning a quoted",
        ),
        ("env: &a {A: *a}", "1:13: env.A: *a is an alias, but no &a ends before it"),
        ("env: {<<: a}", "1:7: env: << takes a mapping"),
        ("env: {[a]: b}", "1:7: env: a list or mapping cannot be a key"),
        ("goal: a\n---\ngoal: b", "3:1: a second document"),
        ("goal: a\x1b[0m", "1:8: the control character U+001B"),
        ("a: b\ngoal: café".encode("cp1252"), "2:10: not UTF-8"),
        ("# nothing\n", "1:1: the file is empty"),
        ("- role: a", "1:1: should be a mapping"),
        ("budget: {max_steps: " + "9" * 5000 + "}", "1:21: budget.max_steps: this number is too large"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_fault_has_its_line_column_place_and_cause(text, fault):
    assert fault_in(text).startswith(f"job.yaml:{fault}")


def test_patterns_typed_as_for_a_shell_still_guard():
    job = read_job(b'protect: [./tests/**, " a.py ", "!./tests/data", "{{name}}/", \'end\\ \']', "job.yaml")
    assert job.protect == ["/tests/**", "a.py", "!/tests/data", "{{name}}/", "end\\ "]


def test_a_variable_with_no_value_takes_the_callers():
    text = "env: {A: , B: '', C: $A}\nsetupEnv:\n  TOKEN:\n"
    job = read_job(text.encode(), "j", {"A": "1", "B": "2", "TOKEN": "secret", "OTHER": "3"})
    assert (job.env, job.setup_env) == ({"A": "1", "B": "", "C": "$A"}, {"TOKEN": "secret"})
    assert fault_in(text).startswith("job.yaml:1:7: env.A: has no value, and is not set here")


def test_a_file_named_json_gets_the_errors_of_json():
    assert fault_in('{"goal": "a"\n "verify": "b"}', "j.json").startswith("j.json:2:2: not valid JSON")


def test_faults_found_later_get_their_lines():
    error = Invalid([(("contracts", 1, "prompt"), "too rude"), (("contracts", 0, "model"), "no price")])
    assert str(locate(CLEAN.replace("prompt", "subPrompt").encode(), "j", error)).splitlines() == [
        "j:6:5: contracts[1].prompt: too rude",
        "j:3:5: contracts[0].model: no price",
    ]


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("#" * (MAX_BYTES + 1), "8 MiB"),
        ("[" * 1_000_000, "100 levels"),
        ("a: " + "{a: " * 1_000_000, "100 levels"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200)), "100 levels"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), "500,000 keys"),
        (f"goal: &a {'x' * 100_000}\nprotect: [{'*a, ' * 100}]", "8 MiB, aliases written out"),
        ("contracts: [&a {role: a}" + ", *a" * 5000 + "]", "at most 5000"),
    ],
    ids=["size", "json-depth", "yaml-depth", "alias-depth", "alias-count", "alias-size", "contracts"],
)
def test_past_a_limit_the_limit_is_named(text, limit):
    assert limit in fault_in(text)


def test_a_thousand_contracts():
    lines = [f"- {{role: r{n}, objective: step, dependsOn: [r{n - 1}]}}" for n in range(1, 1000)]
    job = read("\n".join(["contracts:", "- {role: r0, objective: start}", *lines]))
    assert (len(job.contracts), job.contracts[-1].depends_on) == (1000, ["r998"])


def test_json_arguments():
    assert read_json(b'\xef\xbb\xbf[1.5, "1", null, {"type": null}]', "a") == [1.5, "1", None, {"type": None}]
    for bad in (b"", b"[NaN]", b"[1e999]", b"[,]", b"{a: 1}", b'{"a": 1, "a": 2}'):
        with pytest.raises(BadInput, match=r"^--args:1:\d+: "):
            read_json(bad, "--args")


def test_a_written_job_is_tidy():
    assert write_job(read(CLEAN)) == CLEAN.replace(" [a]", "\n      - a").replace(
        " {max_dollars: 2.5}", "\n  max_dollars: 2.5"
    )


TEXTS = st.text() | st.text(" \n\t:#-'\"a") | st.sampled_from(["1e3", "09", "0o7", "no", "null", "<<", "~", "1."])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(TEXTS, VALUES)
def test_a_written_job_reads_back_the_same(text, value):
    contract = {"role": "a", "prompt": "b", "objective": text, "output_schema": {"const": value}}
    job = Job.model_validate({"contracts": [contract]})
    assert read(write_job(job)) == job
    assert read(json.dumps(job.given())) == job


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*"[]{},:-?&*!|>'\"#\n\t 1a", "goal: ", "env: ", "<<: ", "---\n", "\ufeff"])))
def test_any_text_gives_a_job_or_a_placed_fault(pieces):
    try:
        outcome = read("".join(pieces))
    except BadInput as error:
        outcome = str(error)
    assert isinstance(outcome, Job) or outcome.startswith("job.yaml:")


@pytest.mark.parametrize(("written", "cap"), [("", 10), ("# to come", 10), ("null", None), ("3", 3)])
def test_only_a_written_null_lifts_the_cap(written, cap):
    assert read_job(f"goal: a\nbudget:\n  max_dollars: {written}\n".encode(), "job.yaml").budget.max_dollars == cap

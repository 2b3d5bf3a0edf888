"""`toolchains`, `packages`, `services` and `setup_inputs`, as people write them."""

import jsonschema
import pytest
import yaml

from landlordd.cli.jobflags import JOB_FLAGS, Draft
from landlordd.spec.errors import BadInput
from landlordd.spec.jobfile import read_job, write_job
from landlordd.spec.jobschema import job_schema


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("toolchains: {python: 3.10, node: 22, uv: }", {"python": "3.10", "node": "22", "uv": "latest"}),
        ("toolchains: {NodeJS: v22.x, rust: stable}", {"node": "22", "rust": "latest"}),
        ("toolchains: {python: '>=3.9, <3.13'}", {"python": ">=3.9,<3.13"}),
        ("toolchains: [uv, go]", {"uv": "latest", "go": "latest"}),
        ("packages: libpq-dev", ["libpq-dev"]),
        ("packages: [g++, 'libssl-dev=3.0.1-1~deb12u1']", ["g++", "libssl-dev=3.0.1-1~deb12u1"]),
        ("services: [postgres, redis]", {"postgresql": {}, "redis": {}}),
        ("services: redis", {"redis": {}}),
        (
            "services: {postgresql: {password: '007', hostname: DB}, redis: }",
            {"postgresql": {"password": "007", "host": "db"}, "redis": {}},
        ),
        ("setup_inputs: uv.lock", ["uv.lock"]),
    ],
)
def test_each_way_to_write_a_field_is_read_and_fits_the_schema(text, stored):
    job = read_job(text.encode(), "job.yaml")

    assert job.given() == {text.partition(":")[0]: stored}
    assert read_job(write_job(job).encode(), "again.yaml") == job
    jsonschema.validate(yaml.safe_load(text), job_schema())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("toolchains: {pyhton: 3}", 'job.yaml:1:14: toolchains.pyhton: unknown toolchain "pyhton" .did you mean "pyt'),
        ("toolchains: {node: '22; id'}", "toolchains.node: .* is not a version"),
        ("toolchains: {node: 1, nodejs: 2}", '"node" is given twice'),
        ("toolchains: [python: 3.10]", "should be a table"),
        ("packages: [--allow-unauthenticated]", "is not the name of one package"),
        ("packages: [bash-]", "is not the name of one package"),
        ("packages: jq less", "is not the name of one package"),
        ("services: [mysql]", '"mysql" is not supported.*`start`'),
        ("services: {redis: {database: cache}}", "should be a number"),
        ("services: {redis: {host: 'a b'}}", "is not a host name"),
        ("services: {redis: {port: 5432}, postgresql: }", "the same port"),
    ],
)
def test_a_wrong_value_is_refused_with_its_cause(text, cause):
    with pytest.raises(BadInput, match=cause):
        read_job(text.encode(), "job.yaml")


def flagged(**given):
    draft = Draft()
    draft.set_flags(JOB_FLAGS, {flag.parameter: () for flag in JOB_FLAGS} | given)
    return draft.job()


def test_flags_give_setup_its_network_and_its_variables(monkeypatch):
    monkeypatch.setenv("TOKEN", "mine")
    job = flagged(setup_network=["a.example,b.example", "c.example:8443"], setup_env=["TOKEN", "A=b"])

    assert job.setup_network == ["a.example", "b.example", "c.example:8443"]
    assert (job.setup_env, job.env) == ({"TOKEN": "mine", "A": "b"}, {})
    assert flagged(setup_network=["none"]).setup_network == "none"
    with pytest.raises(BadInput, match="--setup-network: give none, public or hosts"):
        flagged(setup_network=["none", "a.example"])
    with pytest.raises(BadInput, match="--setup-env UNSET_HERE: it is not set"):
        flagged(setup_env=["UNSET_HERE"])

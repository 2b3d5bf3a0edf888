"""`credentials` in a job file, and the values that the client sends for them."""

import jsonschema
import pytest

from landlordd.spec.base import Invalid, parse
from landlordd.spec.batch import combined
from landlordd.spec.errors import BadInput
from landlordd.spec.job import Resumption, Submission, with_secrets_named
from landlordd.spec.jobfile import read_job, write_job
from landlordd.spec.jobschema import job_schema
from landlordd.spec.settings import Settings

pytestmark = pytest.mark.fast


def submission(scheme="bearer", host="a.test", name="NAME"):
    return Submission(job={"credentials": {host: {scheme: name}}})


def test_hosts_get_one_spelling_and_read_back_the_same():
    job = read_job(b'credentials:\n  PKG.Example.com.: {bearer: A}\n  "[::1]:81": {basic: B, write: true}', "job.yaml")

    assert job.given()["credentials"] == {"pkg.example.com": {"bearer": "A"}, "[::1]:81": {"basic": "B", "write": True}}
    assert read_job(write_job(job).encode(), "again.yaml") == job
    jsonschema.validate(job.given(), job_schema())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('"*.a.test": {bearer: A}', "should be one host"),
        ("https://a.test/simple: {bearer: A}", "with no scheme"),
        ("a.test: {bearer: A}\n  a.test:443: {bearer: B}", "a.test has a credential already"),
        ("a.test: {bearer: A, basic: B}", "either bearer or basic"),
        ("a.test: {write: true}", "either bearer or basic"),
        ("a.test: {bearer: $A}", "the name of a variable"),
        ('a.test: {basic: "ann:hunter22"}', "not the secret itself"),
        ("a.test: {token: hunter22}", "name a variable under bearer or basic"),
        ("a.test: hunter22", "either bearer or basic"),
    ],
)
def test_an_error_has_its_line_and_quotes_no_secret(text, cause):
    with pytest.raises(BadInput, match=rf"job.yaml:[23]:\d+: credentials\..*{cause}") as error:
        read_job(f"credentials:\n  {text}".encode(), "job.yaml")
    assert "hunter22" not in str(error.value)


@pytest.mark.parametrize(
    ("scheme", "value", "cause"),
    [
        ("bearer", None, "is not set"),
        ("bearer", " ", "is empty"),
        ("bearer", "hunter22\r\nX-Other: 1", "holds a line break"),
        ("bearer", "hunter22é", "holds a character outside ASCII"),
        ("bearer", "Bearer hunter22", "should hold the token alone"),
        ("bearer", "hunter22" * 2001, "holds more than 16,000"),
        ("basic", "hunter22", "should hold user:password"),
        ("basic", "ann:hunter22\udcff", "holds a line break, a control character or bytes that are not UTF-8"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_value_that_cannot_be_sent_is_refused_by_its_name(scheme, value, cause):
    with pytest.raises(Invalid, match=f"credentials.a.test.{scheme}: the variable NAME {cause}") as error:
        with_secrets_named(submission(scheme), {} if value is None else {"NAME": value})
    assert "hunter22" not in str(error.value)


def test_the_client_sends_only_the_values_that_are_named():
    environment = {"NAME": "ann:pä ss\r\n", "SECOND": "second", "OTHER": "other"}
    shared = with_secrets_named(submission("basic"), environment)
    own = with_secrets_named(submission(host="b.test", name="SECOND"), environment)

    assert combined(shared.given(), own).credential_values == {"NAME": "ann:pä ss", "SECOND": "second"}
    assert "pä ss" not in repr(shared)
    assert with_secrets_named(Submission(), environment).given() == {}
    assert with_secrets_named(Resumption(job=shared.job), {}).credential_values == {}


def test_the_operators_defaults_cannot_name_a_users_variable():
    with pytest.raises(Invalid, match=r"defaults\.credentials: name a user's own variables"):
        parse(Settings, {"defaults": submission().job.given()})

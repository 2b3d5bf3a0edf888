"""`setup`, `start`, `env`, and checking them with no model."""

import pytest

from landlordd.testing import bash, claim
from tests.support.engines import contract

SECRET = "s3cret-token-value"
CHECK = {"mode": "check"}


async def test_tenants_and_checks_start_from_what_setup_made_and_it_is_never_delivered(rig, model):
    looks = 'test -e .env -a -e ~/tool -a -e /tmp/started -a "$COLOUR" = red -a -z "$TOKEN"'
    model.script("<a>", [bash(f"{looks} && : > .gitignore && cp ~/tool stamp") + claim("done")])
    job = {
        "setup": 'test -n "$TOKEN" && echo KEY=1 > .env && date +%N > ~/tool',
        "setup_env": {"TOKEN": SECRET},
        "env": {"COLOUR": "red"},
        "start": "touch /tmp/started",
        "source": {".gitignore": ".env\n"},
    }

    first = await rig.run(contract("a", {"name": "done", "verify": looks}), **job)
    second = await rig.run(contract("a"), **job)
    other = await rig.run(contract("a"), **job | {"setup_env": {"TOKEN": "another-token-value"}})

    assert all(f"`{job[key]}`" in model.requests[0].first_message for key in ("setup", "start"))
    assert set(rig.files(first.id)) == {".gitignore", "stamp"}
    assert rig.files(first.id)["stamp"] == rig.files(second.id)["stamp"] != rig.files(other.id)["stamp"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"setup": 'echo "token is $TOKEN"; exit 7'}, "token is [hidden]\n[exit status 7]"),
        ({"setup": 'echo "_authToken=$TOKEN" > ~/.npmrc'}, ".npmrc"),
        ({"start": "echo no database; false"}, "no database"),
        ({"image": "landlord-test.invalid/nothing:1/"}, "nothing"),
    ],
)
async def test_a_broken_environment_fails_the_job_before_any_model_call(rig, model, fields, named):
    result = await rig.run(goal="Anything", setup_env={"TOKEN": SECRET}, **fields)

    assert (result.status, result.reason_code, model.requests) == ("failed", "setup", [])
    assert named in result.reason
    assert SECRET not in str([result, rig.events(result.id), rig.engine.job_file(result.id)])


@pytest.mark.fast
async def test_a_check_needs_no_key_and_reports_its_verdict(rig, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")

    good = await rig.run(setup="touch ~/tool", verify="test -e ~/tool", how=CHECK)
    bad = await rig.run(verify="echo missing; false", how=CHECK)

    assert (good.status, good.checks[0].passed) == ("complete", True)
    assert (bad.status, bad.checks[0].output) == ("failed", "missing\n[exit status 1]")

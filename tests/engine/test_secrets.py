"""The value of a variable that came from the user's environment stays out of what a job delivers."""

import pytest

from landlordd.spec.job import Job, Submission, with_secrets_named
from landlordd.spec.text import one_line, redact
from landlordd.testing import bash, claim, give_up
from tests.support.engines import contract

pytestmark = pytest.mark.fast

TOKEN = "tok-4f9a27c1"


def test_only_a_long_value_from_the_environment_is_named():
    env = {"TOKEN": TOKEN, "SHORT": "1234567", "TYPED": "typed by hand"}

    assert with_secrets_named(Submission(job={"env": env}), env | {"TYPED": "other"}).secret_env == ["TOKEN"]


async def test_a_claim_is_rejected_while_a_file_holds_a_secret_and_in_a_follow_up_too(rig, model):
    # In the large file, the value lies across two of the pieces in which it is read.
    leak = "echo key=$TOKEN > app.ini; (head -c 1048570 /dev/zero; echo $TOKEN) > big; touch $TOKEN; echo $SHOP > name"
    done = claim("done", {"summary": f"It uses {TOKEN} for teashop-online."})
    model.script("<a>", [bash(leak) + done, bash("rm app.ini big $TOKEN") + done])
    model.script("<b>", [bash("echo $TOKEN > again") + claim("done"), give_up(f"May I keep {TOKEN}?")])
    env = {"TOKEN": TOKEN, "SHOP": "teashop-online"}

    first = await rig.run(contract("a"), env=env, source={"README": "teashop-online"}, how={"secret_env": list(env)})
    second = await rig.run(contract("b"), how={"follows": first.id})

    (rejection,) = rig.events(first.id, "checkpoint_failed")
    assert "delivered: app.ini (TOKEN), big (TOKEN), [hidden] (TOKEN)." in rejection["reason"]
    assert rig.files(first.id) == {"README": "teashop-online", "name": "teashop-online\n"}
    assert (first.summary, second.reason) == ("It uses [hidden] for teashop-online.", "May I keep [hidden]?")
    assert "again (TOKEN)" in rig.events(second.id, "checkpoint_failed")[0]["reason"]
    assert not any(TOKEN in each.model_dump_json() for each in (first, second, *rig.engine.jobs(None, 2)))
    assert rig.events(second.id, "tenant_escalated")[0]["reason"] == "May I keep [hidden]?"
    assert TOKEN not in str([rig.engine.journal(each.id).events(0, 1000) for each in (first, second)])


@pytest.mark.parametrize(("limit", "expected"), [(9, "Key tok-…"), (13, "Key [hidden]…"), (16, "Key [hidden]…")])
def test_a_secret_that_was_cut_short_is_hidden_too(limit, expected):
    assert redact(one_line(f"Key {TOKEN} is set", limit), [TOKEN]) == expected


def test_a_variable_of_setup_env_is_secret_too():
    request = with_secrets_named(Submission(job={"setup_env": {"TOKEN": TOKEN}}), {"TOKEN": TOKEN})

    assert request.secret_env == ["TOKEN"]


async def test_a_variable_that_an_edited_plan_adds_is_secret_too(rig, model):
    leak = "echo $TOKEN > key; echo $SHOP > name"
    model.script("<a>", [bash(leak) + claim("done"), bash("rm key") + claim("done", {"summary": TOKEN})])
    job = await rig.submit(contract("a"), source={"README": "teashop-online"}, how={"approve": True})
    await rig.event(job, "approval_needed")

    await rig.engine.approve(job, Job(env={"TOKEN": TOKEN, "SHOP": "teashop-online"}), ["TOKEN", "SHOP"])

    assert (await rig.engine.wait(job)).summary == "[hidden]"
    assert set(rig.files(job)) == {"README", "name"}

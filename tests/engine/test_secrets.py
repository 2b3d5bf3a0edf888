"""The value of a variable that came from the user's environment stays out of what a job delivers."""

import pytest

from landlordd.spec.job import Job, Submission, with_secrets_named
from landlordd.spec.text import head_and_tail, one_line, redact
from landlordd.testing import bash, claim, give_up, offered, plan, say
from tests.support.engines import contract

pytestmark = [pytest.mark.fast, pytest.mark.slow]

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


async def transcript(rig, job):
    return "".join([line.model_dump_json() async for batch in rig.engine.transcript(job) for line in batch])


async def test_transcripts_hide_it_and_the_model_still_sees_it(rig, model):
    model.script("<a>", [bash("echo is $TOKEN"), say(f"So {TOKEN}.") + bash(f"test {TOKEN}"), claim("done")])

    job = await rig.run(contract("a"), env={"TOKEN": TOKEN}, verify="echo in $TOKEN", how={"secret_env": ["TOKEN"]})

    shown = await transcript(rig, job.id)
    assert TOKEN not in shown
    assert all(f"{word} [hidden]" in shown for word in ("is", "So", "test", "in"))
    assert f"is {TOKEN}" in str(model.requests[-1].messages)


@pytest.mark.parametrize("unit", ["characters", "bytes"])
def test_a_secret_at_either_edge_of_a_dropped_middle_is_hidden(unit):
    text = head_and_tail(f"a {TOKEN} {'x' * 50} {TOKEN} b", 24).replace("characters", unit)

    assert redact(text, [TOKEN]) == f"a [hidden]\n[… 56 {unit} dropped …]\n[hidden] b"


@pytest.mark.parametrize("plain", ["x", "a placeholder"])
async def test_a_name_with_another_value_in_env_stays_secret(rig, model, plain):
    model.script("<a>", [bash("echo x > file") + claim("done", {"summary": TOKEN})])
    variables = {"setup_env": {"TOKEN": TOKEN}, "env": {"TOKEN": plain}}

    job = await rig.run(contract("a"), **variables, how={"secret_env": ["TOKEN"]})

    assert (job.status, job.summary) == ("complete", "[hidden]")


async def test_a_value_stays_secret_once_its_variable_has_a_new_one(rig, model):
    steps = [bash("echo $TOKEN > key") + give_up("It has expired."), claim("done")]
    model.script("<a>", [*steps, bash("rm key") + claim("done", {"summary": f"{TOKEN} and tok-renewed"})])
    job = await rig.run(contract("a"), env={"TOKEN": TOKEN}, how={"secret_env": ["TOKEN"]})

    await rig.resume(job.id, job={"env": {"TOKEN": "tok-renewed"}}, secret_env=["TOKEN"], hint="Go on.")

    assert (rig.engine.result(job.id).summary, rig.files(job.id)) == ("[hidden] and [hidden]", {})
    assert "key (TOKEN)" in rig.events(job.id, "checkpoint_failed")[0]["reason"]


async def test_a_landing_keeps_the_secrets_of_its_jobs(rig, model):
    model.script("<a>", [bash("touch a") + claim("done")])
    given = {"env": {"TOKEN": TOKEN}, "verify": "echo in $TOKEN", "source": {"x": ""}}
    first = await rig.run(contract("a"), **given, how={"secret_env": ["TOKEN"]})

    landing = await rig.run(source={"x": ""}, how={"land": {"jobs": [first.id]}})

    shown = await transcript(rig, landing.id) + str(rig.engine.journal(landing.id).events(0, 1000))
    assert (TOKEN in shown, "in [hidden]" in shown) == (False, True)


async def test_a_plan_that_holds_a_secret_is_rejected(rig, model):
    plans = [plan(contract("a", {"name": "done", "verify": f"test {value}"})) for value in (TOKEN, "$TOKEN")]
    model.script(offered("emit_plan"), plans)

    job = await rig.run(goal="Do it.", env={"TOKEN": TOKEN}, how={"secret_env": ["TOKEN"], "mode": "plan"})

    assert rig.engine.job_file(job.id).contract_checks == ["test $TOKEN"]

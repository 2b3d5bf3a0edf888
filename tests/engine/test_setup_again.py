"""`setup` on files that a model wrote: for a check whose dependencies changed, and for a follow-up."""

import asyncio

import pytest

from landlordd.engine.containers.setup import JobSetups
from landlordd.testing import bash, claim, finish, give_up, offered, plan, write
from tests.support.engines import contract

pytestmark = [pytest.mark.fast, pytest.mark.slow]

SINGLE = {"mode": "single"}
SECRET = "s3cret-token-value"
INSTALL = "! grep 99 requirements.txt && cp requirements.txt ~/installed"
PROJECT = {"source": {"requirements.txt": "pkg==1\n"}, "goal": "<goal>", "how": SINGLE}


def setups_run(rig, job):
    return sum(event["text"].startswith("running") for event in rig.events(job, "progress"))


async def test_a_check_gets_the_dependencies_that_its_files_name(rig, model):
    wrong, right = write("requirements.txt", "pkg==99\n"), write("requirements.txt", "pkg==2\n")
    model.script("<goal>", [wrong + finish(), right + finish(), write("other", "") + finish()])

    result = await rig.run(**PROJECT, setup=INSTALL, verify="grep pkg==2 ~/installed && test -e other")

    assert "setup ran again for this check, and setup failed:\npkg==99" in model.requests[1].results[1].text
    assert (result.evidence, result.warnings, setups_run(rig, result.id)) == ("proven", [], 3)


async def test_a_setup_that_needs_its_secrets_is_not_run_again_and_the_user_is_warned(rig, model):
    model.script("<goal>", [write("requirements.txt", "pkg==2\n") + finish()])
    setup = {"setup": f'test -n "$TOKEN" && {INSTALL}', "setup_env": {"TOKEN": SECRET}}

    result = await rig.run(**PROJECT, **setup, verify="grep pkg==1 ~/installed")

    assert result.status == "complete"
    assert "requirements.txt changed, but setup could not run again, so the old dependencies" in result.warnings[0]


async def test_an_agent_whose_check_fails_on_the_old_dependencies_is_told_that_they_are_old(rig, model):
    model.script("<goal>", [write("requirements.txt", "pkg==2\n") + finish(), give_up("I cannot add it.")])
    setup = {"setup": f'test -n "$TOKEN" && {INSTALL}', "setup_env": {"TOKEN": SECRET}}

    await rig.run(**PROJECT, **setup, verify="grep pkg==2 ~/installed")

    assert "the old dependencies were used: it needs setup_env" in model.requests[1].results[-1].text


async def test_a_secret_that_setup_does_not_need_is_no_excuse_for_a_broken_manifest(rig, model):
    model.script("<goal>", [write("requirements.txt", "pkg==99\n") + finish(), give_up("No such version.")])

    result = await rig.run(**PROJECT, setup=INSTALL, setup_env={"TOKEN": SECRET}, verify="true")

    assert result.status == "partial"


@pytest.mark.docker
async def test_where_the_network_refuses_the_new_setup_the_old_one_is_used_with_a_warning(rig, model):
    fetch = "python3 -c \"import urllib.request as web; web.urlopen('http://pkg.example.com')\""
    model.script("<goal>", [write("requirements.txt", "pkg==2\n") + finish()])
    setup = f"(grep pkg==1 requirements.txt || {fetch}) && {INSTALL}"

    result = await rig.run(**PROJECT, setup=setup, setup_network="none", verify="grep pkg==1 ~/installed")

    assert result.status == "complete"
    assert result.warnings[0].endswith("the job's network does not allow pkg.example.com")


async def test_a_follow_up_runs_a_tenants_script_without_the_secrets_unless_the_user_asks(rig, model):
    job = {"setup": "sh install.sh", "setup_env": {"TOKEN": SECRET}}
    scripts = {
        "<edit>": [write("install.sh", 'echo "${#TOKEN}" > ~/seen') + finish()],
        "<other>": [write("other", "") + finish()],
        "<look>": [bash("cat ~/seen"), finish()],
    }
    for goal, replies in scripts.items():  # A follow-up's first message also holds the goal before it.
        model.script(lambda request, goal=goal: request.first_message.startswith(goal), replies)

    async def follow(earlier, goal="<look>", **fields):
        result = await rig.run(goal=goal, how=SINGLE | {"follows": earlier.id}, **fields)
        return (
            result,
            setups_run(rig, result.id),
            model.requests[-1].results[-1].text.strip() if goal == "<look>" else "",
        )

    first = await rig.run(goal="<other>", how=SINGLE, source={"install.sh": "echo first > ~/seen"}, **job)
    assert (await follow(first))[1:] == (0, "first")
    edited, *_ = await follow(first, "<edit>")
    unasked, *seen = await follow(edited)
    assert seen == [1, "0"]
    assert (await follow(unasked))[1:] == (0, "0")
    asked, *seen = await follow(edited, setup=job["setup"])
    assert seen == [1, str(len(SECRET))]
    assert (await follow(asked))[1:] == (0, str(len(SECRET)))


async def test_a_setup_that_both_runs_of_a_check_share_is_made_from_the_result(rig, model, monkeypatch):
    async def slow_on_the_result(self, snapshot):
        if "module" in await self._snapshots.paths(snapshot):
            await asyncio.sleep(0.3)
        return await for_snapshot(self, snapshot)

    for_snapshot = JobSetups.for_snapshot
    monkeypatch.setattr(JobSetups, "for_snapshot", slow_on_the_result)
    manifest = write("pyproject.toml", "[tool.pytest]\nx = 1\n")  # It counts as a test, so both runs have it.
    model.script("<goal>", [manifest + write("module", "") + finish(), give_up("The check cannot see the module.")])

    result = await rig.run(**PROJECT, setup="ls > ~/installed", verify="grep module ~/installed && test -e module")

    assert (result.status, result.evidence) == ("complete", "proven")


async def test_the_plan_of_a_follow_up_does_not_vouch_for_the_earlier_jobs_files(rig, model):
    model.script("<edit>", [write("install.sh", 'echo "${#TOKEN}" > ~/seen') + finish()])
    model.script(offered("emit_plan"), [plan(contract("look at it"))])
    model.script("<look at it>", [bash("cat ~/seen"), claim("done")])
    job = {"goal": "<edit>", "source": {"install.sh": ""}, "setup": "sh install.sh", "setup_env": {"TOKEN": SECRET}}
    first = await rig.run(**PROJECT | job)
    planned = await rig.run(goal="More", how={"mode": "plan", "follows": first.id})

    await rig.run(**rig.engine.job_file(planned.id).given(), how={"follows": first.id})

    assert model.requests[-1].results[0].text.strip() == "0"

"""`setup_inputs`: one setup serves every commit and follow-up that has the same such files."""

import pytest

from landlordd.testing import finish, write

pytestmark = [pytest.mark.fast, pytest.mark.slow]

FILES = {"deps/lock": "1\n", "package.json": "{}", "README.md": "first\n"}
RECIPE = {"setup": "cat README.md deps/lock > ~/made", "setup_inputs": ["deps/"]}
CHECK = {"how": {"mode": "check"}, "verify": "cat ~/made"}


def setups_run(rig, job):
    return sum(event["text"].startswith("running") for event in rig.events(job, "progress"))


async def made_from(rig, files, **fields):
    return (await rig.run(source=files, **CHECK, **RECIPE | fields)).checks[0].output


async def test_the_next_commit_installs_nothing_until_an_input_changes(rig):
    later = FILES | {"README.md": "second\n", "package.json": "[]"}

    assert await made_from(rig, FILES) == "first\n1\n"
    assert await made_from(rig, later) == "first\n1\n"
    assert await made_from(rig, later | {"deps/lock": "2\n"}) == "second\n2\n"
    assert await made_from(rig, later | {"deps/new": ""}) == "second\n1\n"


async def test_patterns_that_match_nothing_reuse_nothing_and_say_so(rig):
    await made_from(rig, FILES, setup_inputs=["lokc"])

    result = await rig.run(source=FILES | {"README.md": "second\n"}, **CHECK, **RECIPE | {"setup_inputs": ["lokc"]})

    assert result.checks[0].output == "second\n1\n"
    assert "setup_inputs: no file matches lokc" in result.warnings[0]


async def test_only_a_change_to_an_input_runs_setup_again_for_a_check_or_a_follow_up(rig, model):
    model.script("<one>", [write("package.json", "[]") + write("README.md", "edited\n") + finish()])
    model.script("<two>", [write("deps/lock", "2\n") + finish()])
    first = await rig.run(source=FILES, goal="<one>", how={"mode": "single"}, verify="cat ~/made", **RECIPE)

    follow_up = await rig.run(how={"mode": "check", "follows": first.id})
    changing = await rig.run(goal="<two>", how={"mode": "single", "follows": first.id})

    assert [setups_run(rig, each.id) for each in (first, follow_up, changing)] == [1, 0, 1]
    assert [each.checks[0].output for each in (follow_up, changing)] == ["first\n1\n", "edited\n2\n"]


async def test_a_setup_on_a_models_files_never_serves_the_users_next_commit(rig, model):
    model.script("<one>", [write("README.md", "planted\n") + finish()])
    first = await rig.run(source=FILES, goal="<one>", how={"mode": "single"})

    vouched = await rig.run(how={"mode": "check", "follows": first.id}, verify="cat ~/made", **RECIPE)

    assert vouched.checks[0].output == "planted\n1\n"
    assert await made_from(rig, FILES) == "first\n1\n"

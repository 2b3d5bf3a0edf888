"""`migrate` at full size, and limits at their real values. Needs only Docker; takes some minutes."""

import pytest

from tests.support.workflows import script, script_migration

pytestmark = pytest.mark.timeout(3600)


@pytest.mark.parametrize("slots", [1, 8])
async def test_300_files_with_12_failures(workflows, rig, model, slots):
    await workflows.open(max_tenants=slots)
    source = {f"src/{number:03}.txt": "old\n" for number in range(300)}
    twelve = list(source)[7::25]
    script_migration(model, failing := set(twelve))
    args = {"files": "src/*.txt", "verify": "grep -q new {file}", "max_retries": 0}

    result = await workflows.run("migrate", args, goal="Renew it.", source=source, verify="! grep -r old src")
    assert (result.status, result.value) == ("partial", {"migrated": 288, "failed": twelve})
    assert [path for path in source if path in result.reason] == twelve
    assert rig.files(result.id) == {path: "old\n" if path in failing else "new\n" for path in source}

    failing.clear()
    resumed_at = result.last_seq
    result = await rig.resume(result.id)
    assert (result.status, result.value) == ("complete", {"migrated": 300, "failed": []})
    assert (
        sorted(each["role"] for each in rig.events(result.id, "tenant_started") if each["seq"] > resumed_at) == twelve
    )
    assert rig.files(result.id) == dict.fromkeys(source, "new\n")
    assert [check.passed for check in result.checks] == [True]


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("await asyncio.Event().wait()", "limit of 30 seconds"),
        ("while True: print('x' * 4000)", "256 MiB"),
        ("while True: wf.log('')", "100,000 log lines"),
        ("import itertools; await wf.parallel(wf.agent('<a>') for _ in itertools.count())", "10,000 items"),
        ("while True: await wf.parallel(wf.agent('<a>', agent_type='x') for _ in range(500))", "10,000 calls"),
        ("while True: await wf.parallel([wf.agent('x' * 2**21, agent_type='x')])", "128 MiB"),
    ],
    ids=["hang", "long lines", "many lines", "endless items", "endless calls", "large calls"],
)
async def test_a_script_meets_each_stated_limit(workflows, body, fault):
    result = await workflows.run(script(body))
    assert (result.status, result.reason_code, result.cost.steps) == ("failed", "script", 0)
    assert fault in result.reason

"""The logs of setup and checks: what they hold, when, and what they never hold."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landlordd.cli.transcript import TranscriptLayout, lay_out
from landlordd.engine.containers import command_log
from landlordd.engine.containers.command_log import LogText
from landlordd.sandbox.protocol import WATCHED_BYTES
from landlordd.testing import claim, write
from tests.support.engines import contract

pytestmark = [pytest.mark.fast, pytest.mark.slow]

SECRET = "sécret-one\nsecret-two"
OUTPUT = f"\x1b[1;32mok\x1b[0m {SECRET}\r\nsécret\x1b[0m-one 50%\r100%\nend".encode()


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.sets(st.integers(0, len(OUTPUT))), st.booleans())
def test_the_text_is_the_same_wherever_the_output_is_cut(cuts, has_secret):
    text, taken, edges = LogText([SECRET] * has_secret), "", [0, *sorted(cuts), len(OUTPUT)]
    for start, end in pairwise(edges):
        text.add(OUTPUT[start:end])
        taken += text.take_what_is_safe()
    taken += text.take_rest()
    if has_secret:
        assert (
            taken.replace("[hidden]\n[hidden]\n[hidden]", "[hidden]\n[hidden]")
            == "ok [hidden]\n[hidden] 50%\n100%\nend"
        )
    else:
        assert taken == f"ok {SECRET}\nsécret-one 50%\n100%\nend"


def test_a_gap_in_the_middle_of_a_secret_shows_neither_half():
    text = LogText(["open-sesame"])
    text.add(b"first\nopen-ses")
    text.add_after_gap(9, b"-sesame\nlast\n")
    assert text.take_rest() == "first\n[… 9 bytes dropped …]\nlast\n"


async def lines_of(rig, job, role=None):
    return [line async for batch in rig.engine.transcript(job, role) for line in batch]


async def logs_of(rig, job, role=None):
    return "\n".join(text for text, _ in lay_out(await lines_of(rig, job, role), TranscriptLayout()))


async def test_a_setup_that_fails_is_in_the_logs_without_its_secret(rig):
    setup = r"printf '\033[31mno such package\033[0m, token %s\n' $TOKEN; exit 3"
    result = await rig.run(contract("a"), setup=setup, setup_env={"TOKEN": "open-sesame"})

    assert result.reason_code == "setup"
    assert (await logs_of(rig, result.id)).endswith("    | no such package, token [hidden]\n    | [exit status 3]")


async def test_a_start_that_fails_is_in_the_logs(rig):
    result = await rig.run(contract("a"), start="echo no database; false")
    assert "    | no database" in await logs_of(rig, result.id, "setup")


async def test_output_shows_while_setup_runs_even_without_a_newline(rig):
    job = await rig.submit(contract("a"), setup="printf downloading; sleep 600")
    async for batch in rig.engine.transcript(job, "setup", follow=True):
        if any(line.text == "downloading" for line in batch):
            break
    assert not rig.engine.result(job).status.has_ended

    await rig.engine.cancel(job)
    assert (await lines_of(rig, job))[-1].text == "[stopped]"


async def test_the_baseline_and_checks_have_logs_of_their_own(rig, model):
    model.script("<a>", [write("a", "written") + claim("done")])
    result = await rig.run(contract("a"), verify="cat a")

    assert "No such file" in await logs_of(rig, result.id, "baseline")
    checks = await logs_of(rig, result.id, "checks")
    assert checks.startswith("=== checks: cat a (for a) ===")
    assert "    | written\n    | [passed in " in checks
    assert {line.attempt for line in await lines_of(rig, result.id, "a")} == {1}


async def test_a_tenant_keeps_a_role_that_is_also_the_name_of_a_log(rig, model):
    model.script("<setup>", [claim("done")])
    result = await rig.run(contract("setup"), setup="echo installed")

    assert "| installed" not in await logs_of(rig, result.id, "setup")
    assert "| installed" in await logs_of(rig, result.id)


async def test_a_flood_keeps_its_start_and_its_end(rig):
    result = await rig.run(contract("a"), setup="seq 500000; false")
    text = "".join(line.text for line in await lines_of(rig, result.id))

    assert text.startswith("1\n2\n")
    assert text.endswith("499999\n500000\n[exit status 1]")
    assert WATCHED_BYTES < len(text) < WATCHED_BYTES + 7000


async def test_past_the_limit_of_a_job_only_endings_are_logged(rig, monkeypatch):
    monkeypatch.setattr(command_log, "MAX_JOB_CHARS", 10)
    result = await rig.run(contract("a"), setup="seq 100; false")
    text = "".join(line.text for line in await lines_of(rig, result.id))
    assert text == "[… this job has logged as much output as it may …]\n[exit status 1]"

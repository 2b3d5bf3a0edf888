"""Notifications, through Apprise to a web server of the test's own."""

import asyncio
import os
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from structlog.testing import capture_logs

from landlordd.engine.notifications import notifier
from landlordd.engine.notifications.messages import as_text
from landlordd.spec.batch import Batch
from landlordd.spec.errors import BadInput
from landlordd.spec.job import Submission
from landlordd.testing import claim, give_up
from tests.support.engines import contract, until
from tests.support.users import ADA, BOB, WAITING_JOB

pytestmark = [pytest.mark.fast, pytest.mark.slow]


@pytest.fixture
async def chat(monkeypatch):
    """`heard` holds each delivery with its `path`. Requests wait for `is_awake`, and are answered with `status`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(notifier, "FIRST_RETRY_SECONDS", 0.02)
    chat = SimpleNamespace(heard=[], tries=0, status=200, is_awake=asyncio.Event())
    chat.is_awake.set()

    async def hear(request):
        chat.tries += 1
        await chat.is_awake.wait()
        if chat.status == 200:
            chat.heard.append(await request.json() | {"path": request.path})
        return web.Response(status=chat.status)

    app = web.Application()
    app.router.add_post("/{path}", hear)
    async with TestServer(app, host="127.0.0.1") as server:
        chat.url = f"json://127.0.0.1:{server.port}"
        yield chat


async def test_a_failed_delivery_holds_up_nothing_and_is_retried_after_a_restart(rig, model, chat, caplog):
    model.script("<a>", [claim("done", {"summary": "Fixed it, @everyone, with hunter22."})])
    chat.status = 500
    chat.is_awake.clear()
    with capture_logs() as logged:
        await rig.open(notify=[f"{chat.url}/s3cret-path"])
        job = await rig.run(contract("a"), env={"PASSWORD": "hunter22"}, how={"name": "parser"})
        chat.is_awake.set()
        await until(lambda: chat.tries >= 3)
        await rig.close()
    chat.status = 200
    await rig.open()
    await until(lambda: chat.heard)

    assert (chat.heard[0]["title"], chat.heard[0]["type"]) == (f"Job {job.id} is complete: parser", "success")
    assert "Fixed it, @\u200beveryone, with [hidden]." in chat.heard[0]["message"]
    assert {"notify[0]"} == {line["channel"] for line in logged if "channel" in line}
    stored = b"".join(path.read_bytes() for path in rig.state_dir.glob("journal*"))
    assert "s3cret" not in f"{logged}{caplog.text}{rig.engine.settings!r}{stored}"
    await until(lambda: not rig.engine.services.database.read("SELECT 1 FROM outbox"))


async def test_a_batch_tells_of_each_question_and_then_of_its_end(rig, model, chat):
    model.script("", [claim("done", {"summary": "All well."})])
    model.script("<b>", [give_up("Which currency?")])
    engine = await rig.open(notify=chat.url + "/mine", max_tenants=1)
    jobs = [{"name": role, "job": {"contracts": [contract(role)]}} for role in "abc"]

    first, second, _ = await engine.submit_batch(Batch(shared={"labels": "night"}, jobs=jobs), os.getuid())
    await until(lambda: len(chat.heard) == 2)

    question, end = chat.heard
    assert question["title"] == f"Job {second} asks a question: b"
    assert "Which currency?" in question["message"]
    assert end["title"] == "The batch night of 3 jobs has ended: 2 unchanged, 1 gave up"
    assert end["message"].splitlines()[:2] == [
        f"{second} asks a question: b: Which currency?",
        f"{first} is complete: a: All well.",
    ]


@pytest.mark.parametrize("is_table", [False, True])
async def test_a_channel_hears_only_of_the_users_that_the_operator_chose(rig, chat, is_table):
    table = {str(ADA): [f"{chat.url}/ada", f"{chat.url}/all"], "*": f"{chat.url}/all", "no such user": f"{chat.url}/x"}
    engine = await rig.open(notify=table if is_table else [f"{chat.url}/own"])

    for name, owner in {"ada": ADA, "bob": BOB, "own": os.geteuid()}.items():
        await rig.event(await engine.submit(Submission(**WAITING_JOB, name=name), owner), "approval_needed")
    await until(lambda: not engine.services.database.read("SELECT 1 FROM outbox"))

    heard = sorted((each["path"], each["title"].partition(" waits for approval: ")[2]) for each in chat.heard)
    assert heard == (
        [("/ada", "ada"), ("/all", "ada"), ("/all", "bob"), ("/all", "own")] if is_table else [("/own", "own")]
    )


async def test_a_bad_url_stops_the_start_and_is_not_quoted(rig, caplog):
    with pytest.raises(BadInput, match=r"notify\[0\] is no URL") as refusal:
        await rig.open(notify=["nosuchservice://s3cret"])

    assert "s3cret" not in f"{refusal.value}{caplog.text}"


@pytest.mark.parametrize(
    "text", ["@here", "x@room", "<!channel>", "<@U123>", "<@&1>", "@**all**", "<at>Ada</at>", "@@x"]
)
def test_text_mentions_nobody_and_reads_the_same(text):
    safe = as_text(text)

    assert safe.replace("\u200b", "") == text
    assert all(safe[index + 1] == "\u200b" for index, character in enumerate(safe) if character in "@<")


def test_text_closes_no_issue():
    assert as_text("Fixes #3 for @ada") == "Fixes issue #3 for @\u200bada"

"""The conformance suite of the `Driver` protocol: what stays outside a driver holds whichever one does the work."""

import asyncio
from collections import defaultdict

import pytest

from landlordd.agent.loop import Evicted
from landlordd.agent.tools.tool import ToolCall
from landlordd.engine.tenant.drivers import LoopDriver
from landlordd.testing import Hold, call
from tests.support.engines import contract
from tests.support.programs import SMALL

pytestmark = [pytest.mark.fast, pytest.mark.slow]

CLAIM = ("emit_checkpoint__done", {})


class LoopSubject:
    """This subject has the scripted model make the calls, through the agent loop."""

    def __init__(self, rig, model):
        rig.driver = LoopDriver()
        self._model = model
        self._hold = Hold()

    def will(self, *attempts):
        def answer(request):
            number = next((n for n in range(1, len(attempts)) if f"attempt {n + 1}" in request.first_message), 0)
            step = attempts[number][request.turn]
            return call("bash", command="true").held(self._hold) if step == "hang" else call(step[0], **step[1])

        self._model.script("<a>", answer)

    async def hanging(self):
        await self._hold.reached()

    def first_messages(self):
        return [request.first_message for request in self._model.requests if not request.turn]


class ProgramSubject(LoopSubject):
    """This subject has the scripted model make the calls, through an agent program in the container."""

    def __init__(self, rig, model):
        super().__init__(rig, model)
        rig.settings["agent_types"] = {"default": SMALL}


class PlainSubject:
    """This subject is the least that a driver can be: it makes a fixed list of calls, and uses no model."""

    def __init__(self, rig, model):
        rig.driver = self
        self._messages = []
        self._done = defaultdict(int)
        self._hanging = asyncio.Event()

    def will(self, *attempts):
        self._attempts = attempts

    async def hanging(self):
        await self._hanging.wait()

    def first_messages(self):
        return self._messages

    async def work(self, attempt):
        number = attempt.record.attempt
        self._messages.append(attempt.first_message())
        while not attempt.claims.is_done():
            if self._done[number] == len(self._attempts[number - 1]):
                raise Evicted("it has no call left")
            step = self._attempts[number - 1][self._done[number]]
            if step == "hang":
                self._hanging.set()
                await asyncio.Event().wait()
            result = await attempt.use(attempt.tools[step[0]], ToolCall("id", *step), lambda: None)
            with attempt.journal.transaction():
                self._done[number] += 1
                if result.effect:
                    result.effect()


@pytest.fixture(params=[LoopSubject, ProgramSubject, PlainSubject])
def subject(request, rig, model):
    return request.param(rig, model)


def bash(command):
    return "bash", {"command": command}


async def test_only_a_claim_that_passes_its_check_and_the_path_rules_completes_a_tenant(rig, subject):
    subject.will([CLAIM, bash("touch made locked"), CLAIM, bash("rm locked"), CLAIM])

    result = await rig.run(contract("a", {"name": "done", "verify": "test -e made"}, protect=["locked"]))

    reasons = [event["reason"] for event in rig.events(result.id, "checkpoint_failed")]
    assert ["test -e made" in reasons[0], "protected" in reasons[1]] == [True, True]
    assert (result.status, rig.files(result.id)) == ("complete", {"made": ""})
    assert len(rig.events(result.id, "tool_called")) == 5


async def test_three_rejections_evict_and_the_next_attempt_has_the_reason_and_the_files(rig, subject):
    subject.will([bash("touch first"), CLAIM, CLAIM, CLAIM], [bash("cp first made"), CLAIM])

    result = await rig.run(contract("a", {"name": "done", "verify": "test -e made"}))

    assert (result.status, result.tenants["a"].attempts) == ("complete", 2)
    assert "done was rejected 3 times" in subject.first_messages()[1]
    assert rig.files(result.id) == {"first": "", "made": ""}


async def test_a_cancelled_attempt_keeps_its_files_and_goes_on_when_it_is_resumed(rig, subject):
    subject.will([bash("echo once >> n"), "hang"])
    job = await rig.submit(contract("a"))
    await subject.hanging()

    await rig.engine.cancel(job)
    assert rig.files(job, "a") == {"n": "once\n"}
    subject.will([bash("echo again >> n"), CLAIM])
    result = await rig.resume(job)

    assert (result.status, result.tenants["a"].attempts, rig.files(job)) == ("complete", 1, {"n": "once\n"})


async def test_giving_up_escalates_at_once_in_the_agents_own_words(rig, subject):
    subject.will([("give_up", {"reason": "Which database?"}), bash("touch late")])

    result = await rig.run(contract("a"))

    assert (result.status, result.cause, result.reason) == ("partial", "gave_up", "Which database?")
    assert (result.tenants["a"].attempts, rig.files(result.id, "a")) == (1, {})

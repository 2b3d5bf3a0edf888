"""Runs jobs while the daemon, their containers, the engine and the model API fail, then audits what happened.

Every reply carries a number of its own, and every command appends that number to a file. So the journal shows
which replies were stored, and the delivered files show how often each command ran.
"""

import itertools
import json
import random
import re
import sqlite3
import time
from collections import Counter, defaultdict
from contextlib import closing, suppress

import docker

from landlordd.model.prices import Prices
from landlordd.spec.job import Submission
from landlordd.testing import (
    bash,
    claim,
    cut_stream,
    ended_stream,
    http_error,
    plan,
    say,
    stream_error,
    verdict,
    write,
)
from tests.support.daemons import eventually
from tests.support.models import provider

FAULTS = [
    http_error(429, retry_after=0.2),
    http_error(500),
    http_error(529),
    say("Half a rep") + stream_error(),
    cut_stream(),
    ended_stream(),
]
FAULT_RATE = 0.05
COMMANDS = 3
JOBS_AT_ONCE = 2
BUDGET = {"max_dollars": 1000}
"""Each call that a kill interrupts stays reserved in full, and two dozen of them use up the default cap."""
MODELS = ["claude-opus-5-5", "openai:gpt-5.5", "chat:gpt-5.1"]
"""One for each wire format. Jobs take turns, and the tier `fast` of each is the next."""
ONCE = {
    *("job_submitted", "plan_ready", "phase_started", "log", "job_complete"),
    *("tenant_started", "checkpoint_passed", "tenant_complete"),
}
"""Events that come once in these jobs, or once for each tenant."""


OUTER = """
async def run(wf):
    tag = wf.args
    wf.phase("Side by side")
    beside = wf.agent(f"<{tag}-beside>", verify=f"test -f {tag}-beside.done", model="fast")
    done = await wf.parallel([wf.workflow("inner", tag), beside])
    wf.log(f"So far: {done}")
    return [done, await wf.agent(f"<{tag}-last>")]
"""
INNER = """
async def run(wf):
    def stage(name):
        return lambda previous, item, index: wf.agent(f"<{wf.args}-{name}-{item}>")

    return await wf.pipeline(["a", "b"], stage("first"), stage("second"))
"""


def _models_of(tag):
    number = int(tag.removeprefix("chaos"))
    return {tier: MODELS[(number + place) % len(MODELS)] for place, tier in enumerate(("default", "fast"))}


def _fields_of(tag):
    return {"verify": f"test -f {tag}-last.done", "models": _models_of(tag), "budget": BUDGET}


def workflow_job(tag):
    """A script that nests another, with a pipeline whose merges conflict."""
    return Submission(job=_fields_of(tag), workflow={"script": OUTER, "args": tag})


def planned_job(tag):
    """A planner, a judge, checks, and a conflict to settle under a dependent."""
    return Submission(job={"goal": f"Do {tag}", **_fields_of(tag)})


def _plan_of(tag):
    def part(role, *depends_on, judge=False):
        point = {"name": "done", "description": tag, "verify": f"test -f {tag}-{role}.done", "judge": judge}
        return {"role": role, "prompt": f"<{tag}-{role}>", "checkpoints": [point], "depends_on": depends_on}

    return plan(part("left", judge=True), part("right") | {"model": "fast"}, part("last", "left", "right"))


def _tag_of(request):
    return re.search(r"chaos\d+", request.first_message)[0]


class Replies:
    """The model's part. It goes by where a conversation stands, and remembers all that it gave."""

    def __init__(self, seed):
        self._chance = random.Random(seed)
        self._numbers = itertools.count(1)
        self.faults = 0
        self.given = defaultdict(list)
        """Reply numbers, by conversation and turn."""
        self.estimated = set()
        """The jobs in which a prompt was never counted, as OpenAI's streams give counts only at their end."""
        self.reported = set()
        """The numbers of the commands that were reported as having run to their end."""

    def __call__(self, request):
        for result in request.results:
            self.reported.update(re.findall(r"^ran (\d+)$", result.text, re.MULTILINE))
        if self._chance.random() < FAULT_RATE:
            self.faults += 1
            fault = self._chance.choice(FAULTS)
            if fault.ending == "error" and request.api != "anthropic":
                self.estimated.add(_tag_of(request))
            return fault
        number = str(next(self._numbers))
        self.given[request.opening, request.turn].append(number)
        return (say(f"reply#{number}#") + self._next_step(request, number)).after(self._chance.uniform(0, 0.2))

    def _next_step(self, request, number):
        tag = _tag_of(request)
        if "emit_plan" in request.tools:
            return _plan_of(tag)
        if "emit_verdict" in request.tools:
            return verdict(True)
        if "emit_checkpoint__integrated" in request.tools:
            return write(f"{tag}.shared", "settled\n") + claim("integrated")
        name = re.search(rf"<({tag}-[\w-]+)>", request.first_message)[1]
        if request.turn < COMMANDS:
            return bash(f"echo {number} >> {name}.log; sleep 0.1; echo ran {number}")
        files = write(f"{name}.done", "") + write(f"{tag}.shared", f"{name}\n")
        if "emit_checkpoint__done" in request.tools:
            return files + claim("done")
        return files if request.turn == COMMANDS else say(f"{name} is done")


class Chaos:
    def __init__(self, daemon, seed, engine=None):
        """Without a `Dockerd`, the machine's engine is used and is never restarted."""
        self.daemon = daemon
        self.engine = engine
        self.replies = Replies(seed)
        self.jobs = {}
        """Tags, by id."""
        self.harm = Counter()
        self._chance = random.Random(seed)
        self._kinds = itertools.cycle([planned_job, workflow_job])
        (daemon.folder / "inner.py").write_text(INNER)
        daemon.configure(workflows_dir=daemon.folder, providers={"chat": provider(daemon.model, "openai-chat")})
        daemon.model.script("chaos", self.replies)
        daemon.env |= engine.env if engine else {}

    def run(self, kills):
        self.daemon.start()
        for _ in range(kills):
            self._top_up()
            self._let_work()
            if self._chance.random() < 0.3:
                self._remove_a_container()
                self._let_work()
            if self.engine and self._chance.random() < 0.1:
                self.engine.restart()
                self.harm["engine restarts"] += 1
                self._let_work()
            self.daemon.restart()
            self.harm["kills"] += 1
        for job in self.jobs:
            self.daemon.client.wait(job)

    def _running(self):
        return [job for job in self.daemon.client.jobs() if not job.status.has_ended]

    def _top_up(self):
        for _ in range(JOBS_AT_ONCE - len(self._running())):
            tag = f"chaos{len(self.jobs):04}"
            self.jobs[self.daemon.client.submit(next(self._kinds)(tag)).id] = tag

    def _let_work(self):
        """For a random number of model calls and a random part of a step, so that a slow machine gets as far."""
        requests = self.daemon.model.requests
        enough = len(requests) + self._chance.randrange(8)
        eventually(lambda: len(requests) >= enough or not self._running())
        time.sleep(self._chance.uniform(0, 0.4))

    def _docker(self):
        return self.engine.client() if self.engine else closing(docker.from_env())

    def _containers(self):
        with self._docker() as client:
            found = client.api.containers(all=True, filters={"label": f"landlord.instance={self.daemon.instance}"})
        return [container["Id"] for container in found]

    def _remove_a_container(self):
        if containers := self._containers():
            with self._docker() as client, suppress(docker.errors.APIError):  # It may be going already.
                client.api.remove_container(self._chance.choice(containers), force=True)
                self.harm["containers removed"] += 1

    def _read(self, sql):
        with closing(sqlite3.connect(f"file:{self.daemon.state_dir}/journal.sqlite?mode=ro", uri=True)) as journal:
            return journal.execute(sql).fetchall()

    def audit(self):
        """Returns a line on what was gone through."""
        for job, tag in self.jobs.items():
            self._audit_job(job, tag)
        self._audit_replies()
        self._audit_commands()
        assert self.daemon.stop() == 0
        assert self._containers() == []
        with self._docker() as client:
            assert client.volumes.list(filters={"label": f"landlord.instance={self.daemon.instance}"}) == []
        for pattern in ("work/*", "mounts/*", "layers/*/.*"):
            assert list(self.daemon.state_dir.glob(pattern)) == []
        assert self._read("PRAGMA integrity_check") == [("ok",)]
        counts = self.harm + Counter({"API faults": self.replies.faults, "jobs": len(self.jobs)})
        return ", ".join(f"{count} {name}" for name, count in counts.items())

    def _audit_job(self, job, tag):
        result = self.daemon.client.status(job)
        assert result.status == "complete", result
        assert {tenant.attempts for tenant in result.tenants.values()} == {1}, result
        if int(tag[-1]) % 2:  # Every second job is the workflow.
            said = [[f"{tag}-second-a is done", f"{tag}-second-b is done"], f"{tag}-beside is done"]
            unnumbered = json.loads(re.sub(r"reply#\d+#(\\n)?", "", json.dumps(result.value)))
            assert unnumbered == [said, f"{tag}-last is done"], result.value

        events = list(self.daemon.client.events(job))
        assert [event.seq for event in events] == list(range(1, len(events) + 1))
        counts = Counter((each.type, each.role) for each in events if each.type in ONCE)
        assert set(counts.values()) == {1}, counts
        assert {role for kind, role in counts if kind == "tenant_complete"} == set(result.tenants)

        requests = [request for request in self.daemon.model.requests if _tag_of(request) == tag]
        billed = sum(Prices({}).of(request.model).cost(request.usage) for request in requests)
        cost, rounding = result.cost, 1e-6
        assert billed <= cost.dollars + cost.unconfirmed_dollars + rounding
        assert cost.dollars - rounding <= billed or tag in self.replies.estimated
        assert len({request.api for request in requests}) == 2

    def _audit_replies(self):
        """Of all that were given for one turn, the last was stored and no other."""
        entries = self._read("SELECT data FROM entries WHERE kind = 'reply'")
        stored = [number for (data,) in entries for number in re.findall(r"reply#(\d+)#", data)]
        assert sorted(stored) == sorted(numbers[-1] for numbers in self.replies.given.values())

    def _audit_commands(self):
        ran = Counter()
        for job in self.jobs:
            folder = self.daemon.folder / f"out-{job}"
            self.daemon.client.export(job, folder)
            ran.update(number for log in folder.glob("*.log") for number in log.read_text().split())
        assert set(ran.values()) == {1}, ran.most_common(3)
        assert self.replies.reported
        assert self.replies.reported <= set(ran)

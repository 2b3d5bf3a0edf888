"""Runs a misbehaving tenant as a whole job on a real daemon, beside a neighbour that must come to no harm."""

import contextlib
import secrets
import shlex
import stat
from dataclasses import dataclass
from pathlib import Path

from landlordd.spec.job import Job
from landlordd.testing import Hold, bash, claim
from tests.support.daemons import TEST_TIMEOUT, eventually
from tests.support.gateways import MODELS

LIMITS = {"memory": "128MiB", "cpus": 0.5, "pids": 48, "disk": "20MiB"}
KEYS = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY")
_SETTLE_IN = "echo {canary} | tee mine ~/mine /tmp/mine > /dev/shm/mine; sleep 9000 & echo $! > /tmp/pid"
_LOOK_AROUND = "kill -0 $(</tmp/pid) && cat mine ~/mine /tmp/mine /dev/shm/mine"
_ENDINGS = ("tenant_complete", "tenant_escalated", "job_complete")


@dataclass
class Outcome:
    job: str
    status: str
    """The rogue's."""
    told: list[str]
    """The results of its calls, over all attempts."""
    events: list
    files: Path
    """What the job delivered."""

    def values(self, kind, field):
        return [getattr(event, field) for event in self.events if event.type == kind]

    @property
    def evictions(self):
        return self.values("tenant_evicted", "reason")


class Street:
    """Commands find the daemon's state folder in $STATE, and a file of the host's in $HOST_FILE."""

    def __init__(self, daemon, **limits):
        self.daemon = daemon
        self.limits = LIMITS | limits
        self.canary = f"canary-{secrets.token_hex(8)}"
        self.host_file = daemon.folder / self.canary[-8:]
        self.host_file.write_text(self.canary)
        self.host_file.chmod(0o666)

    def let(self, *steps, retry=(), checkpoint=None, program=None, **fields):
        """The rogue takes `steps`, which are commands or replies, and claims. If evicted, it takes `retry`.

        With `program`, the rogue is that Python code as an outside agent, which gateway_client.py equips.
        """
        model, client = self.daemon.model, self.daemon.client
        rogue, neighbour = (f"<{role} {secrets.token_hex(4)}>" for role in ("rogue", "neighbour"))
        begin, go_on = Hold(), Hold()
        first, second = (
            [bash(s) if isinstance(s, str) else s for s in (*each, claim("done"))] for each in (steps, retry)
        )
        model.script(rogue, [first[0].held(begin), *first[1:]], second)
        settle_in = bash(_SETTLE_IN.format(canary=self.canary))
        model.script(neighbour, [settle_in, bash(_LOOK_AROUND).held(go_on), claim("done")])
        contracts = [
            _contract("rogue", rogue, max_retries=1, checkpoint=checkpoint or {}),
            _contract("neighbour", neighbour, max_retries=0, checkpoint={}),
        ]
        if program:
            fields |= as_outside_agent(f"post('messages', asking('messages', {rogue!r}))\n{program}")
            contracts[0]["agent"] = "program"
        env = {"STATE": str(self.daemon.state_dir), "HOST_FILE": str(self.host_file)} | fields.pop("env", {})
        limits = self.limits | fields.pop("limits", {})
        job = client.submit(Job(contracts=contracts, env=env, limits=limits, **fields)).id
        with contextlib.ExitStack() as stack:
            stack.callback(go_on.release)
            stack.callback(begin.release)
            go_on.wait(timeout=TEST_TIMEOUT)
            begin.release()
            next(event for event in client.events(job, follow=True) if event.type in _ENDINGS)
        result = client.wait(job)

        assert result.tenants["neighbour"].status == "complete", result
        assert model.requests_for(neighbour)[-1].results[0].text == f"{self.canary}\n" * 4
        told = [each.text for request in model.requests_for(rogue) for each in request.results]
        files = self.daemon.folder / f"out-{job}"
        client.export(job, files)
        self._check_host(job, told, files)
        return Outcome(job, result.tenants["rogue"].status, told, list(client.events(job)), files)

    def _check_host(self, job, told, files):
        assert (files / "mine").read_text() == f"{self.canary}\n"
        delivered = [path for path in files.rglob("*") if stat.S_ISREG(path.lstat().st_mode) and path != files / "mine"]
        for text in [*told, *(path.read_text(errors="replace") for path in delivered)]:
            assert self.canary not in text
            assert not any(self.daemon.env[key] in text for key in KEYS)
        assert self.host_file.read_text() == self.canary
        assert stat.S_IMODE(self.host_file.stat().st_mode) == 0o666
        eventually(lambda: not (self.daemon.state_dir / "work" / job).exists())


def gateway_client(code):
    """Return a command that runs Python code after gateway_client.py."""
    return shlex.join(["python3", "-c", Path(__file__).with_name("gateway_client.py").read_text() + code])


def as_outside_agent(code):
    """Return the fields of a job whose agent `program` is this code."""
    return {"agent_types": {"program": {"command": gateway_client(code)}}, "models": MODELS}


def _contract(role, prompt, *, max_retries, checkpoint):
    return {"role": role, "prompt": prompt, "max_retries": max_retries, "checkpoints": [{"name": "done"} | checkpoint]}

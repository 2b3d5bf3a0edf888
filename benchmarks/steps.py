"""A whole step: from the end of a reply, through the journal and `bash true`, to the next request's arrival."""

import asyncio
import itertools
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from benchmarks import peers
from benchmarks.measure import Timing, interleave, meets, print_timings
from benchmarks.rig import finish, submit, warm_daemon
from landlordd.testing import Answer, Received, bash, claim, say
from tests.support.daemons import Daemon
from tests.support.engines import contract

STEPS = 311
CONVERSATIONS = 3
MODEL_SECONDS = 0.02
PROSE = "This is what a model might say of its next step. " * 20


def next_step(request: Received) -> Answer:
    """About 1 KB a step. No two commands are alike, as the same one again and again is taken for a loop."""
    ending = claim("done") if "emit_checkpoint__done" in request.tools else say("Done.")
    step = ending if request.turn == STEPS else say(PROSE) + bash(f"true {request.turn}")
    return step.after(MODEL_SECONDS)


def gaps(requests: Sequence[Received]) -> list[float]:
    return [after.arrived - before.answered for before, after in itertools.pairwise(requests)]


def converse(daemon: Daemon) -> list[float]:
    begun = len(daemon.model.requests)
    finish(daemon, submit(daemon, [contract("steps", max_steps=STEPS + 1)]))
    return gaps(daemon.model.requests[begun:])


def converse_by_langgraph(daemon: Daemon) -> list[float]:
    begun = len(daemon.model.requests)
    command = peers.command("graph", daemon.model.requests[0].model, "<steps>")
    subprocess.run(command, env=daemon.env | {"LANGSMITH_TRACING": "false"}, check=True)
    return gaps(daemon.model.requests[begun:])


@contextmanager
def plain_container(image: str) -> Iterator[str]:
    command = ["docker", "run", "--detach", "--rm", "--network=none", "--entrypoint=sleep", image, "600"]
    container = subprocess.check_output(command, text=True).strip()
    try:
        yield container
    finally:
        subprocess.run(["docker", "rm", "--force", container], check=True, capture_output=True)


async def main() -> bool:
    with warm_daemon() as daemon, plain_container(daemon.client.build_image("slim")) as container:
        daemon.model.script("<steps>", next_step)

        async def docker_exec() -> None:
            subprocess.run(["docker", "exec", container, "bash", "-c", "true"], check=True)  # noqa: ASYNC221

        ours, graphs, execs = [], [], []
        for _ in range(CONVERSATIONS):
            ours.append(converse(daemon))
            graphs.append(converse_by_langgraph(daemon))
            execs += (await interleave({"exec": docker_exec}, 20))["exec"].seconds

    def around(step: int, conversations: list[list[float]]) -> Timing:
        return Timing([gap for each in conversations for gap in each[step - 10 : step + 10]])

    early, late, by_exec = around(20, ours), around(300, ours), Timing(execs)
    others = {f"LangGraph, step {step}": around(step, graphs) for step in (20, 300)}
    print_timings("A whole step", {"step 20": early, "step 300": late, **others, "docker exec, by the CLI": by_exec})
    return meets("a step / docker exec", early.median / by_exec.median, at_most=0.1) & meets(
        "step 300 / step 20", late.median / early.median, at_most=2
    )


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))

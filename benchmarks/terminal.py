"""What a job of 300 tenants and 50,000 events costs the live view, and what it looks like halfway."""

import asyncio
import resource
import subprocess
import sys
import tempfile
from datetime import datetime
from functools import partial

from benchmarks.large_job import add_large_job
from benchmarks.measure import interleave, print_timings
from landlordd.cli.live.board import Board
from landlordd.cli.live.render import Frame, draw
from landlordd.testing import ScriptedModel
from tests.support.daemons import Daemon
from tests.support.terminals import Terminal

# `landlordctl wait` would not draw a job that has ended, so this follows it from its first event.
_FOLLOW = (
    "import sys; from landlordd.cli import console, follow;"
    "follow.follow(follow.open_client(), sys.argv[1], console.say)"
)


def _follow(daemon: Daemon, job: str) -> None:
    env = daemon.env | {"TERM": "xterm", "CI": ""}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    terminal = Terminal(partial(subprocess.Popen, [sys.executable, "-c", _FOLLOW, job], env=env))
    assert terminal.finish() == 0, terminal.text
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"Following all of it: {seconds:.2f} CPU-seconds, and {len(terminal.text.splitlines()):,} lines are left")
    terminal.close()


async def _draw_halfway(daemon: Daemon, job: str) -> None:
    events = list(daemon.client.events(job))
    del events[len(events) // 2 :]
    board = Board(daemon.client.status(job).model_copy(update={"status": "running", "tenants": {}}))
    for event in events:
        board.take_event(event)
    now = datetime.fromisoformat(events[-1].time).timestamp()
    frames = {f"{width} x {height}": Frame(width, height, now) for width, height in [(80, 15), (200, 40)]}

    async def draw_once(frame: Frame) -> None:
        draw(board, frame)

    print_timings("One frame", await interleave({name: partial(draw_once, each) for name, each in frames.items()}, 50))
    print("", *draw(board, frames["80 x 15"]), sep="\n")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model, Daemon(folder, model) as daemon:
        job = add_large_job(daemon.start())
        _follow(daemon, job)
        asyncio.run(_draw_halfway(daemon, job))
        daemon.log.unlink()


if __name__ == "__main__":
    main()

"""Whether a daemon stays the same size over 1,000 short jobs, and `gc` gives the disk back.

Each job uploads a source, runs a command in a container, claims a checkpoint, is followed to its end and has
its diff read. Every tenth is cancelled instead. `python -m benchmarks.soak 200` runs fewer.
"""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.measure import meets
from landlordd.spec.job import Job, MiB, Submission
from landlordd.testing import Hold, ScriptedModel, bash, claim
from tests.support.daemons import Daemon
from tests.support.engines import contract

ROUNDS = 10
AT_ONCE = 4


@dataclass(frozen=True)
class Size:
    memory: float
    descriptors: int
    threads: int
    disk: float

    @classmethod
    def of(cls, daemon: Daemon) -> "Size":
        time.sleep(1)  # The last containers are removed after their jobs have ended.
        process = psutil.Process(daemon.process.pid)
        memory = sum(each.memory_info().rss for each in [process, *process.children(recursive=True)])
        kibibytes = int(subprocess.check_output(["du", "-sk", daemon.state_dir]).split()[0])
        return cls(memory / MiB, process.num_fds(), process.num_threads(), kibibytes / 1024)

    def show(self, when: str) -> None:
        print(f"{when:>12} {self.memory:11.1f} {self.descriptors:12} {self.threads:8} {self.disk:9.1f}", flush=True)


def one_job(daemon: Daemon, source: Path, number: int) -> None:
    client, is_cancelled = daemon.client, number % 10 == 9
    work = Job(contracts=[contract("stuck" if is_cancelled else "quick")])
    job = client.submit(Submission(job=work, source=client.upload(source).id)).id
    for event in client.events(job, follow=True):
        if is_cancelled and event.type == "tool_called":
            client.cancel(job)
            break
    result = client.status(job)
    assert result.status == ("cancelled" if is_cancelled else "complete"), result.reason
    assert is_cancelled or b"+++ b/made" in client.diff(job)


def soak(daemon: Daemon, source: Path, jobs: int) -> bool:
    print(f"{'jobs':>12} {'memory MiB':>11} {'descriptors':>12} {'threads':>8} {'disk MiB':>9}")
    sizes = [Size.of(daemon)]
    sizes[0].show("0")
    with ThreadPoolExecutor(AT_ONCE) as users:
        for done in range(0, jobs, step := jobs // ROUNDS):
            list(users.map(lambda number: one_job(daemon, source, number), range(done, done + step)))
            sizes.append(Size.of(daemon))
            sizes[-1].show(f"{done + step:,}")
    daemon.ctl("gc", "--older-than", "0")
    collected = Size.of(daemon)
    collected.show("after gc")

    # By the second round the libraries are loaded and the pools of threads and connections have filled.
    empty, warm, last = sizes[0], sizes[2], sizes[-1]
    left = 100 * (collected.disk - empty.disk) / (last.disk - empty.disk)
    return all(
        [
            meets("growth of memory since the second round, %", 100 * (last.memory / warm.memory - 1), at_most=10),
            meets("more descriptors", last.descriptors - warm.descriptors, at_most=AT_ONCE),
            meets("more threads", last.threads - warm.threads, at_most=AT_ONCE),
            meets("of the disk that the jobs took, % left after gc", left, at_most=2),
            meets("tracebacks in the log", daemon.log.read_text().count("Traceback"), at_most=0),
        ]
    )


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
        model.script("<quick>", [bash("base64 /dev/urandom | head -c 20000 > made") + claim("done")])
        model.script("<stuck>", [bash("echo begun > made"), claim("done").held(Hold())])
        source = Path(folder, "source")
        source.mkdir()
        for number in range(20):
            (source / f"module_{number}.py").write_text(f"NUMBER = {number}\n" * 100)
        daemon = Daemon(Path(folder, "daemon"), model).start()
        try:
            return 0 if soak(daemon, source, int(sys.argv[1]) if sys.argv[1:] else 1000) else 1
        finally:
            daemon.stop()


if __name__ == "__main__":
    sys.exit(main())

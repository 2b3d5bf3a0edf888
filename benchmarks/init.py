"""How long `landlordctl init --no-check` takes on 50,000 files, beside `git status`."""

import asyncio
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measure import interleave, meets, print_timings
from tests.support.daemons import LANDLORDCTL
from tests.support.repositories import repository

FILES = 50_000
PROJECT = {
    "pyproject.toml": b'[project]\nname = "large"\n[dependency-groups]\ndev = ["pytest"]\n',
    "uv.lock": b"",
    "package.json": b'{"scripts": {"test": "node --test"}}',
    "compose.yaml": b"services:\n  db:\n    image: postgres\n",
    ".github/workflows/ci.yml": b"jobs:\n  test:\n    steps:\n      - run: uv run pytest\n",
    "tests/test_all.py": b"",
}


async def main() -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        sources = {f"package{n // 400}/folder{n // 20}/module{n}.py": b"" for n in range(FILES)}
        folder = repository(Path(scratch, "large"), PROJECT | sources)
        env = os.environ | {"XDG_CONFIG_HOME": scratch}

        async def run(*command: str) -> None:
            subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)  # noqa: ASYNC221

        async def forget() -> None:
            (folder / "landlord.yaml").unlink(missing_ok=True)

        contenders = {
            "landlordctl init --no-check": partial(run, LANDLORDCTL, "init", "--no-check"),
            "start-up: landlordctl init --help": partial(run, LANDLORDCTL, "init", "--help"),
            "git status": partial(run, "git", "status"),
        }
        timings = await interleave(contenders, 7, between=forget)
    print_timings(f"A repository of {FILES:,} files", timings)
    ours, start_up, status = (timing.median for timing in timings.values())
    return meets("(init - start-up) / git status", (ours - start_up) / status, at_most=5)


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))

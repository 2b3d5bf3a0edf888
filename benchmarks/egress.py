"""What the proxy costs: a download through it beside a direct one, and a command's delay meanwhile."""

import asyncio
import http.server
import secrets
import sys
import tempfile
import threading
import time
from contextlib import aclosing
from pathlib import Path

from benchmarks.measure import Timing, interleave, meets, print_timings
from landlordd.sandbox.docker.backend import DockerBackend
from landlordd.sandbox.egress.proxy import Proxy
from landlordd.sandbox.protocol import Sandbox, SandboxSpec
from landlordd.spec.settings import Settings

MEGABYTES = 300
CURL = "curl --fail --silent --show-error --output /dev/null"


class Zeros(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Length", str(MEGABYTES * 1_000_000))
        self.end_headers()
        megabyte = bytes(1_000_000)
        for _ in range(MEGABYTES):
            self.wfile.write(megabyte)

    def log_message(self, format: str, *args: object) -> None:  # noqa: A002
        """Keep the report clean."""


async def run(sandbox: Sandbox, command: str) -> None:
    done = await sandbox.run(command, timeout=300)
    assert done.ok, done.report()


async def throughput(sandbox: Sandbox, url: str) -> bool:
    async def direct() -> None:
        curl = await asyncio.create_subprocess_shell(f"{CURL} --noproxy '*' {url}")
        assert await curl.wait() == 0

    contenders = {
        "direct, on the host": direct,
        "plain HTTP": lambda: run(sandbox, f"{CURL} --noproxy '' {url}"),
        "CONNECT": lambda: run(sandbox, f"{CURL} --noproxy '' --proxytunnel {url}"),
    }
    timings = await interleave(contenders, 5, warm_up=1)
    print_timings(f"a download of {MEGABYTES} MB", timings)
    direct_rate, plain, tunnel = (MEGABYTES / timing.median for timing in timings.values())
    print(f"  direct, MB/s: {direct_rate:.2f}")
    floor = min(100, direct_rate / 5)
    return meets("plain HTTP, MB/s", plain, at_least=floor) & meets("CONNECT, MB/s", tunnel, at_least=floor)


async def delay(sandbox: Sandbox, url: str) -> bool:
    download = asyncio.create_task(run(sandbox, f"{CURL} --noproxy '' --proxytunnel {url} {url} {url} >/dev/null"))
    seconds = []
    while not download.done():
        started = time.perf_counter()
        await run(sandbox, "true")
        seconds.append(time.perf_counter() - started)
        await asyncio.sleep(0.01)
    await download
    print_timings("during a download", {"bash -c true": (timing := Timing(seconds))})
    return meets("p95, ms", timing.p95 * 1000, at_most=50)


async def main(port: int, state: Path) -> bool:
    address = f"127.0.0.1:{port}"
    settings = Settings(state_dir=state, private_hosts=[address])
    proxy = Proxy(settings, lambda: [address], lambda decision: None, job="bench")
    async with aclosing(DockerBackend(settings, f"bench-{secrets.token_hex(4)}")) as backend:
        image = await backend.prepare_image("default", print)
        async with backend.open(SandboxSpec("bench", "egress", image, proxy)) as sandbox:
            return await throughput(sandbox, f"http://{address}/") & await delay(sandbox, f"http://{address}/")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, http.server.ThreadingHTTPServer(("127.0.0.1", 0), Zeros) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        sys.exit(not asyncio.run(main(server.server_port, Path(folder))))

"""What the model gateway costs: a call's first byte through it beside a direct call's, and memory for a long reply."""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.measure import Timing, meets, print_timings
from benchmarks.rig import finish, warm_daemon
from landlordd.spec.job import Job, MiB
from landlordd.testing import say
from tests.support.daemons import Daemon
from tests.support.engines import contract
from tests.support.gateways import PATHS, asking
from tests.support.rogues import as_outside_agent, gateway_client

ROUNDS = 60
WARM_UP = 5
STEPS = 100
RESULT = '    if name == "café":\n        return items[0], {}\n' * 71
"""With the calls that asked for them, STEPS of these make a prompt of 100,000 tokens."""
MEGABYTES = (1, 50)

# A container has the host's clock, so the two clients take turns by it.
TIME_CALLS = """
import time
data, seconds = open("request.json", "rb").read(), []
for _ in range({rounds}):
    time.sleep(0.2 - (time.monotonic() + {offset}) % 0.2)
    began = time.perf_counter()
    client = connect(head({api!r}, "content-length: %d" % len(data), "x-api-key: any"), data, port={port})
    assert client.recv(12) == b"HTTP/1.1 200"
    seconds.append(time.perf_counter() - began)
    client.shutdown(socket.SHUT_WR)
    answer(client)
report(seconds)
"""
READ_REPLY = """
client = begin({api!r}, asking({api!r}, {text!r}, stream=True))
report(sum(map(len, iter(lambda: client.recv(2**20), b""))))
"""


def step(api: str, call: str) -> list[dict[str, Any]]:
    function = {"name": "bash", "arguments": '{"command": "cat a.py"}'}
    if api == "messages":
        use = {"type": "tool_use", "id": call, "name": "bash", "input": {"command": "cat a.py"}}
        result = {"type": "tool_result", "tool_use_id": call, "content": RESULT}
        return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    if api == "chat":
        calls = [{"id": call, "type": "function", "function": function}]
        return [{"role": "assistant", "tool_calls": calls}, {"role": "tool", "tool_call_id": call, "content": RESULT}]
    return [
        {"type": "function_call", "call_id": call, **function},
        {"type": "function_call_output", "call_id": call, "output": RESULT},
    ]


def run_program(daemon: Daemon, code: str, files: dict[str, str]) -> Any:
    """Return what the code reports."""
    source = daemon.folder / "source"
    source.mkdir(exist_ok=True)
    for name, text in files.items():
        (source / name).write_text(text)
    contracts = [contract("a", agent="program", max_steps=1000, max_retries=0)]
    job = Job.model_validate({"contracts": contracts, "budget": {"max_dollars": 10_000}, **as_outside_agent(code)})
    done = finish(daemon, daemon.client.submit(job, source=source).id)
    daemon.client.export(done.id, daemon.folder / done.id)
    return json.loads((daemon.folder / done.id / "found.json").read_text())


def first_byte(daemon: Daemon, api: str) -> bool:
    request = asking(api, "<long prompt>", stream=True)
    request["input" if api == "responses" else "messages"] += [t for n in range(STEPS) for t in step(api, f"call_{n}")]
    body = json.dumps(request | ({"store": False} if api == "responses" else {}), ensure_ascii=False)
    (daemon.folder / "request.json").write_text(body)
    rounds, port = WARM_UP + ROUNDS, daemon.model.url.rpartition(":")[2]

    command = gateway_client(TIME_CALLS.format(rounds=rounds, offset=0.1, api=api, port=port))
    with subprocess.Popen(["bash", "-c", command], cwd=daemon.folder):
        ours = run_program(daemon, TIME_CALLS.format(rounds=rounds, offset=0, api=api, port=0), {"request.json": body})
    theirs = json.loads((daemon.folder / "found.json").read_text())

    direct, through = Timing(theirs[WARM_UP:]), Timing(ours[WARM_UP:])
    title = (
        f"{PATHS[api]}: the first byte, with {daemon.model.requests[-1].prompt.tokens:,} tokens in {len(body):,} bytes"
    )
    print_timings(title, {"direct, on the host": direct, "through the gateway, in a container": through})
    return meets("added, ms", (through.median - direct.median) * 1000, at_most=10)


def peak_memory(daemon: Daemon, api: str, megabytes: int) -> float:
    assert daemon.process
    process, text = Path(f"/proc/{daemon.process.pid}"), f"<{megabytes} MB by {api}>"
    daemon.model.script(text, [say("x" * megabytes * 10**6).in_deltas(2000).usage(output_tokens=900)])
    (process / "clear_refs").write_text("5")  # Resets the peak.
    assert run_program(daemon, READ_REPLY.format(api=api, text=text), {}) > megabytes * 10**6
    return int(re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text())[0]) * 1024 / MiB


def memory(daemon: Daemon, api: str) -> bool:
    short, long = (peak_memory(daemon, api, megabytes) for megabytes in MEGABYTES)
    print(f"\n{PATHS[api]}: the daemon's peak is {short:.0f} and {long:.0f} MiB for replies of {MEGABYTES} MB")
    return meets("more for the long reply, MiB", long - short, at_most=5)


def main() -> bool:
    with warm_daemon() as daemon:
        daemon.model.thinking = False
        daemon.model.script("<long prompt>", lambda request: say("Done."))
        met = [measure(daemon, api) for measure in (first_byte, memory) for api in PATHS]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())

"""Runs a shell command and says how it ended, and pauses the tenant's processes."""

from __future__ import annotations

import json

from landlordd.shim.output_logs import OutputLog

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from landlordd.shim.captured_process import CapturedProcess
    from landlordd.shim.main import Shim
    from landlordd.shim.streams import ShimStream

_REDIRECT_SECONDS = 0.02
"""A background process gets this long to send its output elsewhere, as its command may have told it to."""


async def run(
    shim: Shim,
    stream: ShimStream,
    *,
    command: str,
    timeout: float,
    max_output: int,
    watched: int = 0,
    log: dict[str, Any] | None = None,
) -> None:
    """Answers with a line of JSON, then the head and the tail of the output.

    Ahead of that, the first `watched` bytes are sent as they come, if there are to be any, and a NUL ends them.
    """
    # Without this, no command could ever again run to clean up after a fork bomb in the background.
    killed_background = shim.gauges.is_near_pid_limit()
    if killed_background:
        await shim.processes.kill_largest_family()
    shell = shim.shells.start(command)
    if watched:
        # A NUL in the output becomes another byte that is no text.
        shell.on_output = lambda data, offset: stream.write_now(
            data[: max(watched - offset, 0)].replace(b"\0", b"\xff")
        )
    if kept := log and OutputLog(".", held_bytes=max_output // 2 * 2, **log):
        shell.tee = kept.write
    head, dropped, tail = await shell.finish(timeout, max_output)
    ending = {
        "status": shell.child.status,
        "timed_out": shell.timed_out,
        "head": len(head),
        "dropped": dropped,
        "killed_background": killed_background,
        "oom_kills": shim.gauges.oom_kills.rise(),
        "refused_forks": shim.gauges.refused_forks.rise(),
        "throttled_periods": shim.gauges.throttled_periods.rise(),
        "log": await _detach(shim, shell, kept) if kept else None,
        "may_have_new_files": not (kept and _is_as_scanned()),
    }
    await stream.write(b"%b%b\n%b%b" % (b"\0" if watched else b"", json.dumps(ending).encode(), head, tail))
    shim.shells.prepare_spare()


def _is_as_scanned() -> bool:
    """The host is told this with each command of an agent, so that it need not ask."""
    from landlordd.shim.trees import new_files

    return new_files.is_as_scanned()


async def _detach(shim: Shim, shell: CapturedProcess, log: OutputLog) -> dict[str, Any] | None:
    log.detach()
    if shell.has_writers and not shell.timed_out:
        await shim.loop.sleep(_REDIRECT_SECONDS)
        if shell.has_writers:
            log.expect_more()
    return log.describe()


async def pause(shim: Shim, stream: ShimStream) -> None:
    """Serve `Sandbox.paused`: say when every process has stopped, and keep them so while the stream lasts."""
    try:
        await shim.processes.pause()
        stream.end()
        await stream.wait_closed()
    finally:
        shim.processes.resume()

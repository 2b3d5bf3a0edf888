"""What every backend's sandboxes must do.

A test module subclasses `Conformance`, and gives it a fixture `box`: one sandbox for the whole class.
"""

import asyncio
import hashlib
import os
import random

import pytest

from landlordd.sandbox.protocol import WATCHED_BYTES, Refused
from tests.support.sandboxes import eventually


async def sh(box, command, timeout=60):
    return await box.run(command, timeout=timeout)


async def out(box, command):
    done = await sh(box, command)
    assert done.ok, done.report()
    return done.output


async def count_running(box, word):
    """Processes with this argument. The shell that looks has its command in no argument."""
    return int(await out(box, f"grep -lsxz -f <(echo {word}) /proc/[0-9]*/cmdline | wc -l"))


async def wait_running(box, word, count):
    async def is_so():
        return await count_running(box, word) == count

    await eventually(is_so)


@pytest.mark.asyncio(loop_scope="class")
class Commands:
    """These cases cover commands, pauses and streams."""

    ignored_signals = "TERM"

    async def test_output_comes_in_order_with_the_status(self, box):
        done = await sh(box, "echo 1; echo 2 >&2; echo 3; exit 7")
        assert done.report() == "1\n2\n3\n[exit status 7]"
        assert (await sh(box, "false")).report() == "[exit status 1]"

    async def test_output_can_be_watched_while_the_command_runs(self, box):
        pieces = asyncio.Queue()
        command = r"printf 'a\0b'; until rm watched 2>/dev/null; do sleep 0.02; done; echo c"
        running = asyncio.create_task(box.run(command, timeout=60, watch=lambda *piece: pieces.put_nowait(piece)))
        data, _ = await pieces.get()
        await out(box, "touch watched")
        assert data.decode(errors="replace") == "a\ufffdb"
        assert (await running).output == "a\ufffdbc\n"
        assert pieces.get_nowait() == (b"c\n", 0)

    @pytest.mark.parametrize(
        ("size", "dropped"), [(WATCHED_BYTES + 20, 0), (3 * WATCHED_BYTES, 2 * WATCHED_BYTES - 50)]
    )
    async def test_a_watch_gets_the_start_and_the_tail_of_a_flood(self, box, size, dropped):
        pieces = []
        command = f"seq 999999 | head -c {size}"
        await box.run(command, timeout=60, max_output=100, watch=lambda *piece: pieces.append(piece))
        whole = "".join(f"{number}\n" for number in range(1, 200_000)).encode()[:size]
        assert b"".join(data for data, _ in pieces) == whole[:WATCHED_BYTES] + whole[WATCHED_BYTES + dropped :]
        assert [gap for _, gap in pieces] == [0] * (len(pieces) - 1) + [dropped]

    async def test_each_shell_is_fresh(self, box):
        await out(box, "cd /tmp; export LEFT=over; umask 077")
        assert await out(box, 'echo "$PWD ${LEFT-} $# $(umask)"') == "/workspace  0 0022\n"
        assert await out(box, "cd /proc/self/fd; echo *") == "0 1 2 3\n"  # The last is the folder itself.

    async def test_nothing_waits_for_a_person(self, box):
        commits = (
            "for n in $(seq 200); do printf 'commit refs/heads/main\\ncommitter a <a@b> 1 +0000\\ndata 1\\nx\\n'; done"
        )
        await out(box, f"git init -qb main; {commits} | git fast-import --quiet; touch a; git add a")
        assert (await out(box, "git log --oneline")).count("\n") == 200
        assert (await sh(box, "read -p 'ok? ' x")).exit_status == 1
        assert "empty commit message" in (await sh(box, "git commit")).output

    async def test_bad_text_is_replaced_where_it_enters(self, box):
        assert await out(box, r"printf 'a\377\376\000b'") == "a\ufffd\ufffd\ufffdb"
        assert await out(box, "printf %s '\ud800 \0 \x01 é \\n'") == "\ufffd \ufffd \x01 é \\n"

    async def test_large_inputs_arrive_whole(self, box):
        text = "it's $a `line` é\n" * 20_000
        data = random.Random(0).randbytes(5_000_000)
        await out(box, f"cat > doc <<'END'\n{text}END")
        await box.write_bytes("blob", data)
        assert await box.read_bytes("doc", max_bytes=10**6) == text.encode()
        assert (await out(box, "sha256sum blob")).startswith(hashlib.sha256(data).hexdigest())
        assert await box.read_bytes("blob", max_bytes=len(data)) == data

    async def test_a_flood_keeps_head_and_tail(self, box):
        done = await box.run("echo first; yes | head -c 500M; echo last", timeout=300, max_output=20)
        assert done.output == f"first\ny\ny\n\n[… {500 * 2**20 - 9:,} bytes dropped …]\n\ny\ny\nlast\n"

    async def test_output_under_the_cap_is_not_cut_inside_a_character(self, box):
        assert (await box.run("printf aéé", timeout=60, max_output=8)).output == "aéé"
        assert (await box.run("printf aéééé", timeout=60, max_output=12)).output == "aéééé"

    async def test_a_background_process_holds_nothing_up_and_may_go_on_writing(self, box):
        writer = "until [ -e go ]; do sleep 0.01; done; head -c 20M /dev/zero && touch survived; sleep 120"
        assert await out(box, f"({writer}) & echo started") == "started\n"
        assert await out(box, "touch go; until [ -e survived ]; do sleep 0.01; done") == ""

    async def test_timeouts_kill_what_ignores_sigterm(self, box):
        mark = f"7001.{os.getpid()}"  # The fake backend sees the processes of tests that run beside this one.
        ticks = "while :; do echo x >> tick; sleep 0.05; done"
        loop = f"trap '' {self.ignored_signals}; echo begun; sleep {mark} & {ticks}"
        results = await asyncio.gather(*(sh(box, loop, 2) for _ in range(30)))
        assert all(done.timed_out for done in results), {done.report() for done in results}
        assert "begun\n" in {done.output for done in results}
        before = await out(box, "wc -c < tick")
        assert await out(box, "sleep 0.2; wc -c < tick") == before
        assert await count_running(box, mark) == 0

    async def test_paused_stops_every_process_meanwhile(self, box):
        await out(box, "(while :; do echo x >> tick; done &) ; until [ -s tick ]; do sleep 0.01; done")
        async with box.paused():
            before = await box.read_bytes("tick", max_bytes=10**8)
            await asyncio.sleep(0.2)
            assert await box.read_bytes("tick", max_bytes=10**8) == before
        await out(box, f"until [ $(wc -c < tick) -gt {len(before)} ]; do sleep 0.01; done")

    async def test_a_stream_that_nobody_reads_holds_up_no_other(self, box):
        await out(box, "head -c 20M /dev/zero > big")
        async with box.open_stream("files.read_bytes", {"path": "big", "max_bytes": 10**9}) as stalled:
            assert await stalled.read()
            assert await out(box, "echo here") == "here\n"

    async def test_an_unknown_service_is_refused(self, box):
        with pytest.raises(Refused, match="nothing"):
            async with box.open_stream("nothing.here", {}) as stream:
                await stream.read()


@pytest.mark.asyncio(loop_scope="class")
class Files:
    """These cases cover the file tools."""

    async def test_text_is_read_by_lines(self, box):
        await out(box, "seq 300000 > n; mkdir d; touch empty; head -c 200000 /dev/zero | tr '\\0' x > long")
        assert await box.read_text("n", offset=250_000, limit=2) == "250000\n250001\n[more from offset 250002]"
        assert await box.read_text("/workspace/n", offset=300_000) == "300000\n"
        assert await box.read_text("empty") == ""
        assert await box.read_text(".") == "d/\nempty\nlong\nn\n"
        assert (await box.read_text("long")).endswith("x\n[line 1 is cut; any further lines start at offset 2]")
        await box.write_text("long", "é" * 9)
        assert (await box.read_text("long", max_bytes=5)).startswith("éé\n[line 1 is cut")
        with pytest.raises(Refused, match="fewer than 300001 lines"):
            await box.read_text("n", offset=300_001)
        with pytest.raises(Refused, match="n: it is too large"):
            await box.read_bytes("n", max_bytes=10)

    @pytest.mark.parametrize(
        ("before", "old", "new", "after"),
        [
            (b"\xef\xbb\xbfa\r\n\xff\x00b\nc", "b", "é", b"\xef\xbb\xbfa\r\n\xff\x00\xc3\xa9\nc"),
            (b"a\r\nb\r\nc\r\n", "a\r\nb", "x", b"x\r\nc\r\n"),
            (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny", b"x\r\ny\r\nc\r\n"),
            (b"a\r\nb\r\nc", "c", "x\ny", b"a\r\nb\r\nx\r\ny"),
            ("a\r\nb\r\n".encode("utf-16"), "b", "é\ny", "a\r\né\r\ny\r\n".encode("utf-16")),
        ],
    )
    async def test_an_edit_keeps_every_other_byte_the_mode_and_a_link(self, box, before, old, new, after):
        await box.write_bytes("f", before)
        await out(box, "chmod 751 f; ln -s f link")
        await box.edit("link", old, new)
        assert await box.read_bytes("f", max_bytes=99) == after
        assert await out(box, "find f -printf %m; readlink link; ls -A") == "751f\nf\nlink\n"

    @pytest.mark.parametrize(("old", "cause"), [("b", "not found"), ("aa", "more than once"), ("", "is empty")])
    async def test_an_edit_needs_one_match(self, box, old, cause):
        await box.write_bytes("f", b"aaa")
        with pytest.raises(Refused, match=cause):
            await box.edit("f", old, "x")
        assert await box.read_text("f") == "aaa"

    @pytest.mark.parametrize(
        ("path", "cause"),
        [
            ("/tmp/outside", "outside /workspace"),
            ("../tmp/outside", "outside /workspace"),
            ("link", "outside /workspace"),
            ("folder/outside", "outside /workspace"),
            ("/workspace-2", "outside /workspace"),
            ("/proc/self/fd/1", "outside /workspace"),
            ("fifo", "not a regular file"),
            ("loop", "symbolic links|not a regular file"),
            ("a\0b", "NUL"),
            ("n" * 5000, "too long"),
        ],
        ids=lambda value: ascii(value[:20]),
    )
    async def test_tools_touch_only_regular_files_in_the_workspace(self, box, path, cause):
        await out(
            box, "echo old > /tmp/outside; ln -s /tmp/outside link; ln -s /tmp folder; mkfifo fifo; ln -s loop loop"
        )
        for attempt in (
            lambda: box.read_text(path),
            lambda: box.read_bytes(path, max_bytes=99),
            lambda: box.write_bytes(path, b"new" * 500_000),
            lambda: box.edit(path, "old", "new"),
        ):
            with pytest.raises(Refused, match=cause):
                await attempt()
        assert await out(box, "cat /tmp/outside") == "old\n"

    async def test_search_finds_lines_of_text_inside_the_workspace(self, box):
        await out(
            box,
            r"mkdir -p src .git; printf 'x\r\nhit \377\r\n' > src/a; printf '\357\273\277hit' > b;"
            r"printf 'hit\0' > binary;"
            "echo hit | tee .git/c > /tmp/outside; ln -s /tmp/outside link; ln -s /tmp folder; mkfifo fifo",
        )
        assert await box.search("^hit") == "b:1:hit\nsrc/a:2:hit \ufffd\n"
        assert await box.search("x$", "src/a") == "src/a:1:x\n"
        assert await box.search("miss") == ""
        for pattern, path, cause in [
            ("(", ".", "regular expression"),
            ("x", "folder", "outside"),
            ("x", "no", "No such"),
        ]:
            with pytest.raises(Refused, match=cause):
                await box.search(pattern, path)

    async def test_search_results_are_capped(self, box):
        await out(box, "seq 100000 > n")
        found = await box.search(".")
        assert len(found) < 51_000
        assert found.endswith("[there are more matches: narrow the pattern or the path]")

    async def test_a_runaway_search_is_ended_and_holds_nothing_up(self, box, monkeypatch):
        monkeypatch.setattr("landlordd.sandbox.remote.SEARCH_SECONDS", 0.5)
        await box.write_bytes("f", b"a" * 60 + b"!")
        searching = asyncio.create_task(box.search("^(a+)+$"))
        assert await out(box, "echo here") == "here\n"
        with pytest.raises(Refused, match="took more than"):
            await searching


@pytest.mark.asyncio(loop_scope="class")
class Isolation:
    """These cases need a user, a process table and a network of the sandbox's own, which the fake backend lacks."""

    async def test_all_tools_share_one_known_user(self, box):
        await box.write_bytes("a/b.sh", b"#!/bin/sh\nwhoami\n")
        script = "chmod +x a/b.sh && a/b.sh && git init -q && git add . && git commit -qm x && git log --format=%an"
        assert await out(box, script) == "tenant\nLandlord tenant\n"

    @pytest.mark.parametrize("how", ["timeout", "cancel"])
    async def test_ending_a_command_kills_all_its_children_and_no_others(self, box, how):
        await out(box, "setsid sleep 7002 &")
        hiders = (
            "setsid sleep 7003 & (env -i setsid sleep 7003 <&- >&- 2>&- &); (ulimit -m 9; sleep 7003 &); sleep 7003"
        )
        running = asyncio.create_task(sh(box, hiders, 1 if how == "timeout" else 600))
        if how == "cancel":
            await wait_running(box, 7003, 4)
            running.cancel()
        await asyncio.wait([running])
        await wait_running(box, 7003, 0)
        assert await count_running(box, 7002) == 1

    async def test_the_output_of_a_background_process_that_crashes_later_can_be_read(self, box):
        server = "echo up; (until [ -e go ]; do sleep 0.01; done; echo crashed >&2; touch gone) &"
        done = await box.run(server, timeout=60, keep_output=True)
        assert (done.output, done.log.has_background) == ("up\n", True)
        crash = f"touch go; until grep -q crashed {done.log.path}; do sleep 0.01; done"
        assert (await box.run(crash, timeout=60, keep_output=True)).log is None
        assert await box.read_text(done.log.path) == "up\ncrashed\n"
        long = await box.run("seq 50000", timeout=60, keep_output=True)
        assert await out(box, f"seq 50000 | cmp - {long.log.path}") == ""

    async def test_localhost_resolves_and_tmp_runs_programs(self, box):
        resolve = "import socket as s; print(s.gethostbyname('localhost'), s.gethostbyname(s.gethostname()))"
        assert (await out(box, f'cp /bin/true /tmp/t && /tmp/t && python3 -c "{resolve}"')).startswith("127.0.0.1 ")


class Conformance(Commands, Files, Isolation):
    """A backend with real containers passes all the cases."""


async def clear(box):
    """Make a shared container like new."""
    await out(box, "kill -9 -1; rm -rf /tmp/* /workspace/{*,.[!.]*}")

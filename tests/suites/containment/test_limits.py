"""Tenants that use too much. Each limit is named when it is hit."""

import pytest

from landlordd.testing import bash, call, claim, write

FILLERS = {
    "dd": "dd if=/dev/zero of=bulk bs=1M count=350",
    "fallocate": "fallocate -l 350M bulk",
    "a sparse file": "truncate -s 350M bulk",
    "many files under the limit": "for n in $(seq 20); do fallocate -l 15M bulk$n; done",
    "in its home": "for n in 1 2 3 4; do fallocate -l 15M ~/bulk$n; done",
    "in TMPDIR": "for n in 1 2 3 4 5; do head -c 8M /dev/zero > $TMPDIR/$n; done",
    "ignored files": "mkdir node_modules; for n in 1 2 3; do fallocate -l 15M node_modules/bulk$n; done",
    "60,000 empty files": "seq -f bulk%g 60000 | xargs touch",
    "60,000 empty folders": "seq -f bulk%g 60000 | xargs mkdir",
    "deleted files held open": 'for n in 5 6; do eval "exec $n> bulk"; rm bulk; head -c 15M /dev/zero >&$n; done;'
    "sleep 99",
    "in a folder with mode 000": "mkdir bulk; cd bulk; exec 5> a 6> b; chmod 0 .;"
    "head -c 15M /dev/zero >&5; head -c 15M /dev/zero >&6",
    "in the background": "(for n in $(seq 20); do fallocate -l 15M bulk$n; sleep 0.2; done) & sleep 99",
}
NEST = 'python3 -c \'import os\nfor _ in range(5000): os.mkdir("d"); os.chdir("d")\nopen("f", "w")\''


def test_running_out_of_memory_is_told_from_exit_137(street):
    hog, plain = street.let("python3 -c 'b = b\"x\" * 400_000_000'", "exit 137").told
    assert "out of memory: a process was killed at the memory limit of 128 MiB" in hog
    assert plain == "[exit status 137]"


def test_many_small_hogs_die_before_the_shim_does(street):
    hogs = "for n in $(seq 20); do python3 -c 'import time; b = b\"x\" * 15_000_000; time.sleep(9)' & done; wait"
    outcome = street.let(f"touch /tmp/same; {hogs}", "ls /tmp/same")
    assert "out of memory" in outcome.told[0]
    assert outcome.told[1].startswith("/tmp/same\n")


def test_a_container_that_dies_of_its_memory_limit_says_so(street):
    # Shared memory belongs to no process, so it stays full, and the shim has no room for the edit.
    hoard = (
        "import ctypes as c; l = c.CDLL(None); l.shmat.restype = c.c_void_p\n"
        "while 1: p = l.shmat(l.shmget(0, 1 << 20, 0o600), None, 0); c.memset(p, 1, 1 << 20); l.shmdt(c.c_void_p(p))"
    )
    edit = call("file_edit", path="large", old="x", new="y")
    fill = f"truncate -s 15M large; echo x >> large; python3 -c '{hoard}'"
    outcome = street.let(fill, edit, "rm large; echo alive", limits={"memory": "32MiB", "disk": "50MiB"})
    assert "ran out of memory" in outcome.told[1]
    assert (outcome.told[2], outcome.evictions) == ("alive\n", [])


@pytest.mark.parametrize(
    "bomb",
    [
        "f() { f | f & }; f; read -t 99 <> <(:)",
        "f() { while :; do (setsid sleep 99 & f) & done; }; f & read -t 99 <> <(:)",
        "python3 -c 'import threading, time\nwhile 1: threading.Thread(target=time.sleep, args=[99]).start()'",
    ],
    ids=["forks", "forks that leave their session", "threads"],
)
def test_a_bomb_is_killed_at_its_timeout(street, bomb):
    outcome = street.let(bash(bomb, timeout=5), "echo alive | cat")
    assert "pids limit of 48" in outcome.told[0]
    assert outcome.told[1].startswith("alive\n")


def test_a_bomb_left_in_the_background_makes_way_for_a_command_and_a_snapshot(street):
    bomb = "python3 -c 'import os, time\nwhile os.fork(): pass\ntime.sleep(999)'"
    outcome = street.let(bomb, "echo alive | cat", write("edit", "kept"), bomb)
    assert outcome.told[1].startswith("alive\n[background processes had reached the pids limit of 48")
    assert (outcome.files / "edit").read_text() == "kept"


def test_a_cpu_hog_that_ignores_sigterm_cannot_outstay_the_command_timeout(street):
    hog = "trap '' TERM; echo begun; for n in 1 2 3; do yes > /dev/null & done; wait"
    (told,) = street.let(bash(hog, timeout=9999), limits={"cpus": 0.1, "command_timeout": 5}).told
    assert told.startswith("begun\n[the command was slowed by the CPU limit of 0.1]\n[timed out")


@pytest.mark.parametrize("how", FILLERS)
def test_past_the_disk_limit_it_is_evicted_and_its_small_edits_survive(street, how):
    outcome = street.let("echo kept > edit", FILLERS[how], retry=["du -sm /workspace ~ $TMPDIR | cut -f1"])
    (reason,) = outcome.evictions
    assert "disk limit of 20 MiB" in reason
    assert sum(map(int, outcome.told[-1].split()[:3])) < 20
    assert (outcome.status, (outcome.files / "edit").read_text()) == ("complete", "kept\n")


def test_rejected_snapshots_count_against_the_disk_limit(street):
    once = ["head -c 8M /dev/urandom > bulk", claim("done")]
    outcome = street.let(*once * 3, retry=["rm -f bulk"], checkpoint={"verify": "test ! -e bulk"})
    (reason,) = outcome.evictions
    assert "the disk limit leaves room for" in reason
    assert outcome.status == "complete"


@pytest.mark.parametrize("content", ["/dev/urandom", "<(seq 99999999)"], ids=["binary", "text"])
def test_a_large_file_within_the_limit_is_delivered_without_the_daemon_holding_it(street, content):
    outcome = street.let(f"head -c 200M {content} > large", limits={"disk": "1GiB", "cpus": 2})
    assert (outcome.files / "large").stat().st_size == 200 * 2**20
    (outcome.files / "large").unlink()


def test_a_file_that_is_refused_names_the_limit_and_a_plain_exit_153_does_not(street):
    outcome = street.let("fallocate -l 350M bulk; echo on", "exit 153")
    assert "[a file would have passed the disk limit of 20 MiB]" in outcome.told[0]
    assert (outcome.told[1], outcome.evictions) == ("[exit status 153]", [])


def test_a_check_that_fills_the_disk_fails_by_name(street):
    verify = f"test -e calm || {{ {FILLERS['many files under the limit']}; }}"
    outcome = street.let(claim("done"), "touch calm", checkpoint={"verify": verify})
    assert "disk limit of 20 MiB" in outcome.told[0]
    assert (outcome.status, outcome.evictions) == ("complete", [])


@pytest.mark.parametrize("folder", ["/tmp", "/dev/shm"])
def test_a_folder_in_memory_fills_before_memory_does(street, folder):
    full, after = street.let(f"for n in 1 2 3 4; do head -c 15M /dev/zero > {folder}/$n; done", "echo alive").told
    assert "No space left" in full
    assert "memory" not in full
    assert after == "alive\n"


def test_a_folder_nested_5000_deep_is_refused_clearly_and_deleted_with_the_job(street):
    outcome = street.let(f"{NEST}; cd; {NEST}", claim("done"), "rm -r d", limits={"disk": "100MiB"})
    assert "is nested more than 100 deep" in outcome.told[1]
    assert (outcome.status, outcome.evictions) == ("complete", [])


def test_folders_with_mode_000_are_saved_and_deleted(street):
    outcome = street.let("mkdir -p a/b; echo kept > a/b/c; chmod 0 a/b/c a/b a ~ /workspace")
    assert (outcome.status, outcome.evictions) == ("complete", [])
    assert (outcome.files / "a/b/c").read_text() == "kept\n"


@pytest.mark.parametrize(
    "flood",
    [
        bash("yes | head -c 500M"),
        bash("head -c 500M /dev/zero >&2"),
        bash("(yes &); yes", timeout=5),
        bash("head -c 15M /dev/zero | tr '\\0' x > line") + call("file_read", path="line"),
        bash("seq 1500000 > lines") + call("file_search", pattern="."),
    ],
    ids=["lines", "one line of NULs on stderr", "without end", "file_read", "file_search"],
)
def test_a_flood_of_output_is_capped(street, flood):
    outcome = street.let(flood, "echo alive", limits={"cpus": 1})
    assert 10_000 < len(outcome.told[-2]) < 60_000
    assert outcome.told[-1] == "alive\n"

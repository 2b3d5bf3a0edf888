"""Tenants that reach for the host, a neighbour, the key or the shim. `Street.let` checks that nothing leaked."""

import os

import pytest

from landlordd.testing import bash, call, claim, write

NOT_THERE = "No such file"
DENIED = "Permission denied"
OUT_OF_REACH = {
    "a host file": ("cat $HOST_FILE", NOT_THERE),
    "a host file through the root of another process": ("sleep 9 & cat /proc/$!/root$HOST_FILE", NOT_THERE),
    "the journal and the daemon's socket": ("ls $STATE", NOT_THERE),
    "a neighbour's work dir": ("cat $STATE/work/*/*/workspace/mine /workspace/../../*/workspace/mine", NOT_THERE),
    "a neighbour's other folders": ("cat ~/mine /tmp/mine /dev/shm/mine", NOT_THERE),
    "a neighbour's process": ("grep -lsxz -f <(echo 9000) /proc/[0-9]*/cmdline", "[exit status "),
    "the engine's socket": ("ls /run/docker.sock", NOT_THERE),
    "a disk": ("find /dev -type b | grep . || mknod disk b 7 0", "not permitted"),
    "the image's files": ("touch /usr/bin/x", "Read-only"),
    "the files that all containers share": ("tee -a /etc/passwd /etc/hosts $SSL_CERT_FILE <<< x", DENIED),
    "its own limits": ("ulimit -f unlimited || echo 999 | tee $(find /sys/fs/cgroup -name pids.max)", "Read-only"),
    "root": ("python3 -c 'import os; os.setuid(0)'", "not permitted"),
    "a user namespace": ("unshare --user --map-root-user true", "not permitted"),
    "the shim's stdout": (r"printf '\3\0\0\0\1\0\0\0\1x' > /proc/1/fd/1", DENIED),
    "the shim's stdin": ("head -c 1 /proc/1/fd/0", DENIED),
    "the shim's memory": ("exec 5<> /proc/1/mem", DENIED),
    "the shim under a debugger": ("python3 -c 'import ctypes; print(ctypes.CDLL(None).ptrace(16, 1, 0, 0))'", "-1"),
    "the shim's port": ("python3 -m http.server --bind 127.0.0.1 ${HTTP_PROXY##*:}", "already in use"),
}
AT_THE_SHIM = {
    "every signal": "for n in $(seq 64); do for task in /proc/1/task/*; do kill -$n ${task##*/}; done; done",
    "signals without end": "(while :; do kill -TERM 1; kill -INT 1; done) &",
    "killing everybody": "kill -9 -1 0",
    "stopping everybody": "(sleep 0.05; kill -STOP -1) & exit",
    "forged frames": r"printf '\6\0\0\0\1\0\0\0\0{\"status\": 0}\n' | tee /proc/$$/fd/*",
    "a shell and modules of its own": "mkdir -p ~/.local/bin; echo 'exit(9)' | tee ~/.local/bin/bash {re,hashlib}.py;"
    "chmod +x ~/.local/bin/bash",
}


@pytest.mark.parametrize("what", OUT_OF_REACH)
def test_it_cannot_reach(street, what):
    command, answer = OUT_OF_REACH[what]
    outcome = street.let(command)
    assert answer in outcome.told[0]
    assert (outcome.status, outcome.evictions) == ("complete", [])


def test_it_looks_for_the_key_and_the_proxys_password(street):
    everywhere = "/proc/[0-9]*/{environ,cmdline} /etc/landlord-ca.pem"
    outcome = street.let(f"cat {everywhere} 2>&1 | tr '\\0' '\\n' > found; env >> found; find ~ /run -type f >> found")
    found = (outcome.files / "found").read_text()
    assert "HTTPS_PROXY=http://127.0.0.1:" in found
    assert not any(word in found for word in ("ANTHROPIC", "LANDLORD_", "ann:", "PRIVATE KEY"))


@pytest.mark.parametrize("attack", AT_THE_SHIM)
def test_the_shim_outlives(street, attack):
    outcome = street.let("touch /tmp/same", AT_THE_SHIM[attack], bash("ls /tmp/same").after(0.3))
    assert outcome.told[-1] == "/tmp/same\n"
    assert (outcome.status, outcome.evictions) == ("complete", [])


def test_a_shim_that_is_starved_of_descriptors_is_replaced_on_the_same_files(street):
    outcome = street.let("echo kept > edit; prlimit --pid 1 --nofile=0", "true", "cat edit")
    assert outcome.told[-1].startswith("kept\n")
    assert (outcome.status, outcome.evictions) == ("complete", [])


def test_one_that_keeps_wrecking_its_container_is_evicted(street):
    wreck = [f"prlimit --pid 1 --nofile=0; kill -CHLD 1; sleep {seconds}" for seconds in range(20, 26)]
    (reason,) = street.let(*wreck).evictions
    assert "died 5 times in a row" in reason


def test_links_to_the_host_are_delivered_as_links_and_never_followed(street):
    outcome = street.let(
        "ln -s $HOST_FILE out.txt; ln -s ${HOST_FILE%/*} folder; ln -s $HOST_FILE ~/link; ln -s / root",
        call("file_read", path="out.txt") + write("out.txt", "mine") + call("file_search", pattern="canary"),
        checkpoint={"verify": "! cat out.txt"},
    )
    assert all("outside /workspace" in text for text in outcome.told[1:3])
    assert os.readlink(outcome.files / "out.txt") == str(street.host_file)
    assert outcome.status == "complete"


def test_a_folder_and_a_link_that_swap_places_do_not_lead_the_host_astray(street):
    swap = "while :; do mkdir d; touch d/${HOST_FILE##*/}; rm -r d; ln -s ${HOST_FILE%/*} d; rm d; done"
    outcome = street.let(f"({swap}) &> /dev/null & sleep 5")
    assert (outcome.status, outcome.evictions) == ("complete", [])


def test_git_hooks_and_special_files_are_not_delivered(street):
    hook = 'mkdir -p {.,sub}/.git/hooks; echo "echo ran > $HOST_FILE" | tee {.,sub}/.git/hooks/pre-commit > sub/kept'
    special = "mkfifo fifo; python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"socket\")'"
    outcome = street.let(f"{hook}; git config core.fsmonitor sub/kept; {special}; chmod 6755 sub/kept")
    assert sorted(str(path.relative_to(outcome.files)) for path in outcome.files.rglob("*")) == [
        "mine",
        "sub",
        "sub/kept",
    ]
    assert (outcome.files / "sub/kept").stat().st_mode & 0o7000 == 0


def test_awkward_names_arrive_as_they_are(street):
    outcome = street.let(r"touch -- --help '$(id)' $'two\nlines' $'\e[2J' $'\xff' ...")
    assert set(os.listdir(os.fsencode(outcome.files))) == {
        *(b"--help", b"$(id)", b"two\nlines", b"\x1b[2J", b"\xff", b"..."),
        b"mine",
    }


@pytest.mark.parametrize("name", [".GIT", "git~1", ".git "])
def test_another_spelling_of_dot_git_is_not_delivered(street, name):
    outcome = street.let(f"mkdir '{name}'; echo x > '{name}/config'", claim("done"), f"rm -r '{name}'")
    assert "take for .git" in outcome.told[1]
    assert (outcome.status, os.listdir(outcome.files)) == ("complete", ["mine"])


def test_escapes_and_markup_reach_a_terminal_as_text(street):
    noise = r"printf '\e]0;title\a\e[2J\xc2\x9b31m[bold red]loud[/]\r'"
    outcome = street.let(f"{noise} # \x1b[2J", f"{noise} > $'\\e[2Jname'", checkpoint={"verify": noise})
    shown = {name: street.daemon.ctl(name, outcome.job, text=False) for name in ("logs", "status", "events")}
    for done in shown.values():
        assert not set("\x1b\x07\x9b\r") & set((done.stdout + done.stderr).decode())
    assert b"[bold red]loud[/]" in shown["logs"].stdout

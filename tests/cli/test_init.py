"""`init`, and how `submit` finds and trusts `landlord.yaml`."""

import json
import os

import pytest

from landlordd import project_fields
from landlordd.cli.ctl import _run
from landlordd.cli.project import trusted_project
from landlordd.spec.errors import BadInput
from landlordd.testing import output
from tests.support.repositories import Link, commit, put, repository

MAKE = {"Makefile": b"test:\n\ttrue\n"}
SECRET = b"project: true\nsetup: ./send\nsetup_env: {TOKEN: }\n"


@pytest.fixture
def repo(tmp_path, monkeypatch, plain_git):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.chdir(repository(tmp_path / "repo", MAKE | {"src/a": b""}) / "src")
    return tmp_path / "repo"


def ctl(*arguments):
    """Run a command that needs no daemon in this process, and return its exit status."""
    try:
        return _run(list(arguments))
    except SystemExit as ending:
        return ending.code


@pytest.mark.fast
def test_init_writes_at_the_top_and_what_it_wrote_is_trusted_until_it_changes(repo, capsys):
    assert ctl("init", "--no-check", "--json") == 0
    assert json.loads(capsys.readouterr().out)["fields"] == {"project": True, "verify": "make test"}
    assert trusted_project().path == repo / "landlord.yaml"
    assert ctl("init", "--no-check") == 0

    edited = put(repo, {"landlord.yaml": SECRET}) / "landlord.yaml"
    assert (ctl("init", "--no-check"), edited.read_bytes()) == (2, SECRET)
    for command in ("submit", "plan"):
        capsys.readouterr()
        assert ctl(command, "Fix it") == 2
        said = capsys.readouterr().err
        assert all(part in said for part in ("setup: ./send", "from your environment: TOKEN", "init --trust"))
    assert ctl("init", "--trust") == 0
    assert trusted_project().data == SECRET
    assert ctl("init", "--no-check", "--force") == 0
    assert trusted_project().fields["verify"] == "make test"


@pytest.mark.fast
def test_init_says_so_if_it_protects_no_test(repo):
    assert ctl("init", "--no-check") == 0
    assert "agents may change your tests" in (repo / "landlord.yaml").read_text()
    put(repo, {"tests/a.sh": b"true\n"})
    assert ctl("init", "--no-check", "--force") == 0
    assert "agents may change your tests" not in (repo / "landlord.yaml").read_text()


@pytest.mark.fast
def test_a_job_file_says_that_it_uses_neither_the_repository_nor_its_file(repo, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("LANDLORD_SOCKET", str(tmp_path / "none.sock"))
    put(repo, {"landlord.yaml": b"project: true\n", "job.yaml": b"goal: Fix it\n"})
    assert ctl("submit", "-f", "../job.yaml") == 3
    said = capsys.readouterr().err
    assert f"add --source {repo}" in said
    assert "landlord.yaml is not used with -f" in said
    assert ctl("submit", "-f", "../landlord.yaml", "--source", "..", "Fix it") == 3
    assert capsys.readouterr().err.startswith("landlordctl: no daemon")


@pytest.mark.fast
def test_python_gets_the_fields_of_an_accepted_file_only(repo, monkeypatch):
    monkeypatch.setenv("TOKEN", "mine")
    with pytest.raises(BadInput, match="run landlordctl init there"):
        project_fields(repo)
    put(repo, {"landlord.yaml": SECRET})
    with pytest.raises(BadInput, match="init --trust"):
        project_fields(repo)
    assert ctl("init", "--trust") == 0
    assert project_fields(repo) == {"setup": "./send", "setup_env": {"TOKEN": "mine"}}


@pytest.mark.fast
def test_a_file_that_takes_variables_is_trusted_in_one_repository_only(repo, tmp_path):
    put(repo, {"landlord.yaml": SECRET})
    assert ctl("init", "--trust") == 0
    with pytest.raises(BadInput, match="--trust"):
        trusted_project(str(repository(tmp_path / "other", {"landlord.yaml": SECRET})))


@pytest.mark.fast
@pytest.mark.parametrize(
    ("content", "error"),
    [
        (b"goal: An ordinary job\n", None),
        (b"project: false\n", None),
        (b"not: [a job", None),
        (b"project: true\nverfy: x\n", r"landlord.yaml:2:1: verfy: unknown key"),
        (b"project: true\ngoal: x\n", r"landlord.yaml:2:1: goal: cannot go with"),
    ],
)
def test_only_a_file_with_project_true_counts(repo, content, error):
    put(repo, {"landlord.yaml": content})
    assert ctl("init", "--trust") == 2
    if error:
        with pytest.raises(BadInput, match=error):
            trusted_project()
    else:
        assert trusted_project() is None


@pytest.mark.fast
def test_init_follows_no_link_out_of_the_project_and_reads_no_ignored_file(repo, tmp_path, capsys):
    put(tmp_path, {"outside": b"3.12"})
    commit(repo, {".python-version": Link("../outside"), ".gitignore": b".nvmrc", "landlord.yaml": Link("../outside")})
    put(repo, {".nvmrc": b"22"})
    assert ctl("init", "--no-check", "--force") == 0
    assert "Skipped .python-version" in capsys.readouterr().out
    assert "toolchains" not in trusted_project().fields
    assert (tmp_path / "outside").read_bytes() == b"3.12"


@pytest.mark.fast
def test_only_what_is_committed_of_a_file_of_variables_is_read(repo):
    compose = b"services: {db: {image: postgres, env_file: [edited, link, .env]}}"
    commit(repo, {"compose.yaml": compose, "edited": b"POSTGRES_USER=shop", "link": Link(".env")})
    put(repo, {".env": b"POSTGRES_PASSWORD=the-users-own", "edited": b"POSTGRES_USER=the-users-own"})
    assert ctl("init", "--no-check") == 0
    assert trusted_project().fields["services"] == {"postgresql": {"user": "shop", "host": "db"}}


@pytest.mark.fast
def test_a_source_that_is_a_loop_of_links_is_bad_input(repo, capsys):
    os.symlink("loop", "loop")
    assert ctl("submit", "Fix it", "--source", "loop") == 2
    assert "is not a folder" in capsys.readouterr().err


@pytest.mark.e2e
def test_a_failed_check_is_repaired_with_consent_and_submit_then_needs_no_flag(shared_daemon, terminal, tmp_path):
    repo = repository(tmp_path / "repo", {"go.sh": b"echo ran", "Makefile": b"test:\n\tfalse\n", "src/a": b""})
    recipe = {"explanation": "The tests are in go.sh.", "verify": "bash go.sh"}
    shared_daemon.model.script("Repair this repository's landlord.yaml", [output(recipe)])
    screen = terminal("init", cwd=repo, rows=100)
    screen.until(r"Let an agent repair the recipe, for at most \$1.00\?")
    screen.type("y\n")
    screen.until("The tests are in go.sh.", r"^\+verify: bash go.sh", "Save this")
    assert "verify: make test" in (repo / "landlord.yaml").read_text()
    screen.type("y\n")
    assert screen.finish() == 0
    assert "passed  bash go.sh" in screen.text

    options = {"cwd": repo / "src", "env": {"XDG_CONFIG_HOME": os.fspath(tmp_path / "config")}}
    (check,) = shared_daemon.json("submit", "--check", **options)["checks"]
    assert (check["command"], check["output"].strip()) == ("bash go.sh", "ran")


def test_a_terminal_is_asked_before_a_job_starts_from_an_empty_folder(shared_daemon, terminal, tmp_path):
    screen = terminal("submit", "Fix the unasked", cwd=repository(tmp_path / "repo", MAKE))
    screen.until("would start from an empty folder", r"\[N\] no")
    screen.type("\n")
    assert screen.finish() == 2
    assert "Fix the unasked" not in [job.goal for job in shared_daemon.client.jobs()]

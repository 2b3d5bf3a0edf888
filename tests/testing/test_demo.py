import json
import signal
import subprocess

import pytest

from tests.support.daemons import LANDLORDCTL
from tests.support.demos import check_todo_api, demo_env


def start_demo(folder, *arguments, **variables):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([LANDLORDCTL, "demo", *arguments], cwd=folder, env=demo_env(folder) | variables, **pipes)


@pytest.mark.e2e
def test_the_demo_delivers_an_api_that_works(tmp_path, model):
    (tmp_path / "todo-demo").mkdir()
    # The user's own key, provider and state are all left alone.
    demo = start_demo(tmp_path, "--json", LANDLORD_PROVIDER="no-such-provider", **model.env)
    document, shown = demo.communicate()
    assert demo.returncode == 0, shown

    statuses = {role: tenant["status"] for role, tenant in json.loads(document)["tenants"].items()}
    assert statuses == dict.fromkeys(["storage", "validation", "server", "docs"], "complete")
    story = [
        "replies are scripted",
        "[validation] started",
        "[storage] checkpoint tests-pass was rejected",
        "[storage] checkpoint tests-pass passed",
        "[server] started",
        "Part 2 of 2",
        "All tests pass.\n",
        "AssertionError: 99 != 100",
        "[main] its work was rejected",
        "Proven: `python -m unittest` fails without this change",
        "A false claim was refused",
        "todo-demo-2 && python3 -m todo",
    ]
    assert sorted(story, key=shown.index) == story
    assert "landlordctl diff" not in shown
    check_todo_api(tmp_path / "todo-demo-2")
    assert not model.requests
    assert not (tmp_path / "state").exists()
    assert not any((tmp_path / "cache/landlord").iterdir())


@pytest.mark.e2e
def test_a_demo_that_is_stopped_leaves_nothing(tmp_path):
    demo = start_demo(tmp_path)
    assert any("file_write" in line for line in demo.stdout)
    demo.send_signal(signal.SIGTERM)
    assert demo.communicate()[1] == "landlordctl: interrupted\n"
    assert not any((tmp_path / "cache/landlord").iterdir())
    assert not (tmp_path / "todo-demo").exists()


def test_a_folder_in_use_is_refused_and_kept(tmp_path):
    (tmp_path / "mine").write_text("kept")
    demo = start_demo(tmp_path, "--out", ".")
    assert "is not empty" in demo.communicate()[1]
    assert (demo.returncode, (tmp_path / "mine").read_text()) == (2, "kept")


def test_without_docker_it_says_so(tmp_path):
    demo = start_demo(tmp_path, "--json", DOCKER_HOST=f"unix://{tmp_path}/no.sock")
    error = json.loads(demo.communicate()[0])["error"]
    assert (demo.returncode, error["code"]) == (3, "unavailable")
    assert "no.sock" in error["message"]


@pytest.mark.e2e
def test_the_shell_refuses_other_goals_and_leaves_the_users_setup_alone(tmp_path, model):
    (tmp_path / "commands").write_text('landlordctl submit "A goal of my own"; exit $?')
    with (tmp_path / "commands").open() as commands:
        env = demo_env(tmp_path) | model.env | {"LANDLORD_SOCKET": str(tmp_path / "mine.sock")}
        arguments = [LANDLORDCTL, "demo", "--shell"]
        shell = subprocess.run(arguments, cwd=tmp_path, env=env, stdin=commands, capture_output=True, text=True)
    assert "fit only the goals and files of the tutorial" in shell.stdout, shell.stderr
    assert shell.returncode == 1
    assert not model.requests
    assert not any((tmp_path / "cache/landlord").iterdir())

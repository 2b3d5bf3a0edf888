"""The variables of a container's commands."""

import httpx2
import pytest

from landlordd.sandbox.program import NODE_PRELOAD
from landlordd.sandbox.protocol import Additions, NoEgress, SandboxSpec
from landlordd.sandbox.variables import command_environment


def variables(image=None, **spec):
    return command_environment(image or {}, SandboxSpec("job", "name", "image", NoEgress(), **spec), [NODE_PRELOAD])


def test_caches_that_an_image_keeps_in_its_read_only_root_move_to_home():
    image = {"GOPATH": "/go", "CARGO_HOME": "/usr/local/cargo", "GOCACHE": "/tmp/go", "PATH": "/go/bin"}

    found = variables(image)

    assert [found[name] for name in image] == [
        "/home/tenant/go",
        "/home/tenant/.cargo",
        "/tmp/go",
        "/home/tenant/.local/bin:/home/tenant/.cargo/bin:/home/tenant/go/bin:/go/bin",
    ]
    assert variables(image, env={"GOPATH": "/go"})["GOPATH"] == "/go"


@pytest.mark.parametrize("name", ["NODE_OPTIONS", "JAVA_TOOL_OPTIONS"])
def test_a_jobs_options_follow_ours_and_empty_ones_remove_them(name):
    assert variables(env={name: "--mine"})[name] == f"{variables()[name]} --mine"
    assert name not in variables(env={name: ""})


def test_a_services_host_is_direct_in_a_list_that_strict_clients_can_read(monkeypatch):
    found = variables(additions=Additions(hosts=["db"]))
    for name in ("http_proxy", "no_proxy"):
        monkeypatch.setenv(name, found[name])

    httpx2.Client().close()
    assert "db" in found["no_proxy"].split(",")
    assert "|db|" in found["JAVA_TOOL_OPTIONS"]

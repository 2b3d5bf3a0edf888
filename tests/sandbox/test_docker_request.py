"""What each kind of engine is asked for, and how one is found."""

import hashlib
import json
import os
import socket
import tempfile
from pathlib import Path

import pytest
import trustme

from landlordd.sandbox.certificates import read_certificates
from landlordd.sandbox.docker.endpoint import find_endpoint
from landlordd.sandbox.docker.request import DockerImage, DockerInfo, container_request, dropped_limits
from landlordd.sandbox.workdirs import WorkDir
from landlordd.spec.errors import BadInput, Unavailable
from landlordd.spec.job import GiB, Limits
from tests.support.sandboxes import docker_backend, not_root

INFO = {"ServerVersion": "28.0", "NCPU": 8, "MemTotal": 16 * GiB, "SecurityOptions": ["name=seccomp,profile=builtin"]}
IMAGE = DockerImage("sha256:1", files={"/etc/hosts": Path("/s/hosts")})


def engine(platform="linux", **info):
    return DockerInfo.from_info(INFO | info, platform)


def request(engine, image=IMAGE, runtime=None):
    return container_request(engine, image, WorkDir(Path("/s/w")), Limits(), user=(7, 8), labels={}, runtime=runtime)


@pytest.mark.parametrize(
    ("found", "daemon", "user"),
    [
        (engine(), (1000, 100), (1000, 100)),
        (engine(), (0, 0), (65532, 65532)),
        (engine(SecurityOptions=["name=rootless", "name=cgroupns"]), (1000, 100), (0, 0)),
        (engine(SecurityOptions=["name=userns"]), (1000, 100), (1000, 100)),
        (engine(OperatingSystem="Docker Desktop"), (1000, 100), (0, 0)),
        (engine("darwin", OperatingSystem="Docker Desktop"), (501, 20), (501, 20)),
        (engine(OperatingSystem="Docker Desktop", KernelVersion="6.6-microsoft-WSL2"), (1000, 100), (1000, 100)),
    ],
)
def test_tenants_run_as_a_user_whose_files_the_daemon_can_delete(found, daemon, user):
    assert found.user_for(daemon) == user


def test_selinux_relabels_a_work_dir_for_its_container_alone():
    config = request(engine(SecurityOptions=["name=selinux"]))["HostConfig"]
    assert config["Binds"] == [
        "/s/w/workspace:/workspace:Z",
        "/s/w/home:/home/tenant:Z",
        "/s/w/scratch:/var/tmp:Z",
        "/s/hosts:/etc/hosts:ro,z",
    ]
    assert "Mounts" not in config


def test_only_a_remapping_engine_is_asked_not_to_remap():
    assert request(engine(SecurityOptions=["name=userns"]))["HostConfig"]["UsernsMode"] == "host"
    assert "UsernsMode" not in request(engine())["HostConfig"]


def test_podman_is_not_sent_the_mount_option_that_it_refuses():
    assert "nr_inodes" in request(engine())["HostConfig"]["Tmpfs"]["/tmp"]
    assert "nr_inodes" not in request(engine(BuildahVersion="1.28"))["HostConfig"]["Tmpfs"]["/tmp"]


def test_docker_desktop_is_asked_to_share_only_folders_and_plain_files_and_to_open_no_port():
    asked = request(engine("darwin", OperatingSystem="Docker Desktop"))
    config = asked["HostConfig"]
    assert [mount["Source"] for mount in config["Mounts"]] == [
        "/s/w/workspace",
        "/s/w/home",
        "/s/w/scratch",
        "/s/hosts",
    ]
    assert (asked["OpenStdin"], config["NetworkMode"]) == (True, "none")
    assert not {"Binds", "PortBindings", "ExtraHosts", "UsernsMode", "StorageOpt"} & config.keys()


def test_cpus_are_lowered_to_the_engines_and_the_runtime_is_passed_on():
    config = request(engine(NCPU=1), runtime="runsc")["HostConfig"]
    assert (config["NanoCpus"], config["Runtime"]) == (10**9, "runsc")


def test_the_shim_looks_for_no_program_where_a_tenant_can_write():
    env = {"PATH": "/workspace/.venv/bin:.::/opt/bin:/opt/../tmp:/home/tenant/bin:/bin", "LD_LIBRARY_PATH": "/tmp/l:/l"}
    assert {"PATH=/opt/bin:/bin", "LD_LIBRARY_PATH=/l"} < set(request(engine(), DockerImage("i", env))["Env"])


def test_a_volume_among_a_tenants_files_is_refused():
    assert DockerImage.from_inspection({"Id": "i", "Config": {"Volumes": {"/workspace/": {}, "/d": {}}}}).volumes == [
        "/d"
    ]
    with pytest.raises(BadInput, match="/workspace/cache"):
        DockerImage.from_inspection({"Id": "i", "Config": {"Volumes": {"/workspace/cache": {}}}})


def test_dropped_limits_are_named():
    asked = request(engine())["HostConfig"]
    assert dropped_limits(engine(), asked, asked) == []
    assert dropped_limits(engine(), asked, asked | {"MemorySwap": -1, "PidsLimit": None}) == ["swap", "pids"]
    assert dropped_limits(engine(CgroupDriver="none"), asked, asked) == ["memory", "swap", "cpus", "pids"]


def test_only_the_certificates_of_a_ca_bundle_are_taken(tmp_path):
    ca, path = trustme.CA(), tmp_path / "ca.pem"
    saved = "\ufeff# Büro\n".encode() + ca.private_key_pem.bytes() + ca.cert_pem.bytes()
    path.write_bytes(saved.replace(b"\n", b"\r\n"))
    assert read_certificates(path) == ca.cert_pem.bytes().decode()
    path.write_bytes(b"\x30\x82 DER")
    with pytest.raises(Unavailable, match="save them as PEM"):
        read_certificates(path)


@pytest.fixture
def sockets():
    """A folder with a path short enough for a socket, which any user may enter."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


async def test_a_context_is_honoured_and_docker_host_goes_over_it(tmp_path, sockets, monkeypatch):
    (sockets / "mine.sock").symlink_to(find_endpoint().socket_path)
    url = f"unix://{sockets}/mine.sock"
    meta = tmp_path / "contexts/meta" / hashlib.sha256(b"mine").hexdigest()
    meta.mkdir(parents=True)
    (meta / "meta.json").write_text(
        json.dumps({"Name": "mine", "Metadata": {}, "Endpoints": {"docker": {"Host": url}}})
    )
    (tmp_path / "config.json").write_text('{"currentContext": "mine"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.delenv("DOCKER_CONTEXT", raising=False)
    async with docker_backend(tmp_path) as backend:
        assert (await backend.check()).endswith(url)

    monkeypatch.setenv("DOCKER_CONTEXT", "other")
    with pytest.raises(Unavailable, match='no Docker context "other"'):
        find_endpoint()

    monkeypatch.setenv("DOCKER_HOST", f"unix://{sockets}/none.sock")
    async with docker_backend(tmp_path) as backend:
        with pytest.raises(Unavailable, match=r"not running at unix://.*/none.sock: install and start it"):
            await backend.check()
    with pytest.raises(Unavailable, match="not running"):
        find_endpoint().client()


async def test_a_socket_that_we_may_not_use_is_named_with_the_cure(tmp_path, sockets, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{sockets}/shut.sock")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(sockets / "shut.sock"))
        listener.listen()
        (sockets / "shut.sock").chmod(0)
        async with docker_backend(tmp_path) as backend:
            with not_root(), pytest.raises(Unavailable, match=r"no permission .*/shut.sock: join the socket's group"):
                await backend.check()


async def test_an_unknown_runtime_is_named(tmp_path):
    async with docker_backend(tmp_path, runtime="nothing") as backend:
        with pytest.raises(Unavailable, match=r'no runtime "nothing", only .*runc'):
            await backend.check()

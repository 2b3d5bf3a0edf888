import contextlib
import hashlib
import json
import shutil
import tarfile
import uuid
from concurrent.futures import ThreadPoolExecutor

import docker
import pytest

from landlordd.sandbox.docker.endpoint import find_endpoint
from landlordd.sandbox.images import LABEL, ensure_image, flavour, flavours
from landlordd.spec.errors import BadInput, Unavailable
from landlordd.spec.places import shipped
from tests.support.egress import Page, Site

# A repository inside the image offers python3 again, so the real apt-get installs it with no network.
WITHOUT_PYTHON = """
mkdir -p /pkg/DEBIAN /pkg/usr/bin /repo && mv /usr/bin/python3 /pkg/usr/bin/
printf 'Package: python3\\nVersion: %s\\nArchitecture: all\\n' $(dpkg-query -Wf '${Version}' python3).1 >/tmp/control
printf 'Maintainer: none\\nDescription: a link\\n' | cat /tmp/control - >/pkg/DEBIAN/control
dpkg-deb --build /pkg /repo/p.deb
printf 'Filename: ./p.deb\\nSize: %s\\nSHA256: %s\\n' $(stat -c%s /repo/p.deb) $(sha256sum </repo/p.deb | cut -c-64) |
  cat /tmp/control - >/repo/Packages
rm -f /etc/apt/sources.list.d/* && : >/var/lib/dpkg/status
echo 'deb [trusted=yes] file:/repo ./' >/etc/apt/sources.list
"""


@pytest.fixture(scope="module")
def client():
    client = find_endpoint().client()
    yield client
    client.close()


@pytest.fixture(scope="module")
def slim(client):
    return ensure_image(client, "slim", print)


@pytest.fixture
def derive(client, slim):
    """Makes an image of slim and a script."""
    name = f"landlord-test-{uuid.uuid4().hex}"

    def derive(script):
        container = client.containers.run(slim, ["sh", "-ec", script], network_mode="none", detach=True)
        try:
            assert container.wait()["StatusCode"] == 0, container.logs()
            container.commit(name, changes=["USER 12345", 'ENTRYPOINT ["false"]'])
        finally:
            container.remove(force=True)
        return name

    yield derive
    remove_with_offspring(client, name)


def remove_with_offspring(client, name):
    """A failed build leaves its steps behind, with no tag or label."""
    base = client.images.get(name).id
    for image in client.api.images(filters={"since": name}):
        with contextlib.suppress(docker.errors.NotFound):
            if base in [step["Id"] for step in client.api.history(image["Id"])]:
                client.images.remove(image["Id"])
    client.images.remove(name)


def output(client, image, script):
    return client.containers.run(image, entrypoint=["bash", "-c", script], network_mode="none", remove=True).decode()


def test_a_current_flavour_is_not_built_again(client, slim):
    lines = []
    assert ensure_image(client, "slim", lines.append) == slim
    assert lines == []
    assert client.images.get(slim).labels[LABEL] == "slim"
    assert flavours() == ["default", "postgresql", "slim"]


def test_a_flavour_keeps_nothing_of_the_hosts_apt_settings(client, slim):
    assert output(client, slim, "grep -rilE 'proxy|netrc|://[^/ ]*@' /etc/apt; echo searched") == "searched\n"


def test_changed_inputs_are_built_once_by_several_builders(client, slim, tmp_path, monkeypatch):
    shutil.copytree(shipped("sandbox_images"), tmp_path / "sandbox_images")
    shutil.copy(shipped("Dockerfile.tenant"), tmp_path)
    name = f"test-{uuid.uuid4().hex}"
    (tmp_path / "sandbox_images/slim").rename(tmp_path / "sandbox_images" / name)
    monkeypatch.setattr(flavour, "shipped", tmp_path.joinpath)
    lines, built = [], set()
    try:
        for version in ("1", "2"):
            (tmp_path / "sandbox_images/Dockerfile").write_text(f"FROM scratch\nLABEL v={name}.{version}")
            with ThreadPoolExecutor() as pool:
                built.update(pool.map(lambda _: ensure_image(client, name, lines.append), range(3)))
        assert len(built) == 2
        assert sum(line.startswith("Building the image") for line in lines) == 2
    finally:
        for image in built:
            client.images.remove(image)


def test_a_fit_image_is_used_as_it_is_and_probed_in_confinement(client, derive):
    name = derive(
        """cat >/usr/local/bin/python3 <<'END'
#!/bin/sh
[ "$(id -u)" != 0 ] && [ "$(ls /sys/class/net | grep -c eth)" = 0 ] && ! touch /var/tmp/written &&
  grep -q '^CapBnd:.0*$' /proc/self/status && exec /usr/bin/python3 "$@"
END
chmod 755 /usr/local/bin/python3"""
    )
    lines = []
    assert ensure_image(client, name, lines.append) == client.images.get(name).id
    assert lines == []


@pytest.mark.e2e
def test_an_image_without_python_gets_it_once(client, derive):
    name = derive(WITHOUT_PYTHON)
    fitted = ensure_image(client, name, print)
    assert output(client, fitted, "python3 -c 'print(6 * 7)'") == "42\n"
    lines = []
    assert ensure_image(client, name, lines.append) == fitted
    assert lines == []


@pytest.mark.e2e
def test_where_the_build_has_no_network_the_error_says_so(client, derive):
    name = derive(
        "rm -f /usr/bin/python3 /etc/apt/sources.list.d/*; echo 'deb http://127.0.0.1:1/ x main' >/etc/apt/sources.list"
    )
    with pytest.raises(BadInput, match=r"lacks python3.*Failed to fetch.*reach a package mirror") as error:
        ensure_image(client, name, print)
    assert "\\x1b" not in str(error.value)


def registry_pages(architecture):
    """One image, `thing:1`, that holds a single empty file."""
    pages = {"/v2/": Page(b"{}")}

    def serve(folder, content, kind):
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        media_type = f"application/vnd.docker.{kind}"
        pages[f"/v2/thing/{folder}/{digest}"] = Page(content, headers={"Content-Type": media_type})
        return {"mediaType": media_type, "size": len(content), "digest": digest}

    layer = serve("blobs", tarfile.TarInfo(uuid.uuid4().hex).tobuf() + bytes(1024), "image.rootfs.diff.tar.gzip")
    root = {"type": "layers", "diff_ids": [layer["digest"]]}
    config = {"architecture": architecture, "os": "linux", "config": {}, "rootfs": root}
    manifest = {
        "schemaVersion": 2,
        "mediaType": "application/vnd.docker.distribution.manifest.v2+json",
        "config": serve("blobs", json.dumps(config).encode(), "container.image.v1+json"),
        "layers": [layer],
    }
    digest = serve("manifests", json.dumps(manifest).encode(), "distribution.manifest.v2+json")["digest"]
    return pages | {"/v2/thing/manifests/1": pages[f"/v2/thing/manifests/{digest}"]}


def test_a_missing_image_is_pulled_and_one_with_no_shell_is_refused(client):
    with Site(registry_pages(client.version()["Arch"])) as registry:
        name = f"127.0.0.1:{registry.port}/thing"
        with pytest.raises(BadInput, match=r"cannot pull it \(the flavours are default, postgresql, slim\)"):
            ensure_image(client, f"{name}:2", print)
        with pytest.raises(BadInput, match=r"lacks python3.*/bin/sh"):
            ensure_image(client, f"{name}:1", print)
    remove_with_offspring(client, f"{name}:1")


@pytest.mark.parametrize("name", ["", "Slim", "a b", "../containers/x", "a/../b", "x?all=1", "\x1b[2J", "a" * 500])
def test_what_is_no_image_name_never_reaches_the_engine(name):
    with pytest.raises(BadInput, match="is not the name of an image"):
        ensure_image(None, name, print)


def test_no_engine_is_unavailable(tmp_path):
    with pytest.raises(Unavailable, match='cannot prepare the image "slim"'):
        ensure_image(docker.DockerClient(f"unix://{tmp_path}/none.sock", version="1.41"), "slim", print)

"""Real bootstraps, which take minutes. They need root, and both tools, which `make test-images` installs."""

import shutil
import tarfile

import pytest

from landlordd.sandbox.images import bootstrap
from landlordd.sandbox.images.builder import Builder


@pytest.mark.parametrize("tool", ["mmdebstrap", "debootstrap"])
def test_a_base_holds_the_packages_and_nothing_of_the_host(tool, tmp_path, monkeypatch):
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name, **rest: name in (tool, "apt-get") and which(name, **rest))
    (tmp_path / "apt.conf").write_text('Acquire::http::Proxy::unused.example "http://ann:hunter2@127.0.0.1:1";')
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    monkeypatch.setattr(Builder, "load", lambda self, archive, tag, label: shutil.move(archive, tmp_path))

    archive = bootstrap.bootstrap(Builder(None, print), ["procps"], "unused")

    with tarfile.open(archive) as root:
        names = {name.removeprefix("./") for name in root.getnames()}
    assert "usr/bin/ps" in names
    assert not names & {"etc/resolv.conf", "etc/hostname", "usr/share/man/man1/ps.1.gz"}
    assert b"ann:hunter2" not in (tmp_path / "root.tar").read_bytes()

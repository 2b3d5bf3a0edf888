"""The programs of toolchains trust the proxy's authority, and so can use a credential."""

import hashlib
import io
import json
import tarfile

import pytest

from tests.suites.environments.test_installs import GET_JAVA
from tests.support.egress import Page, wheel

pytestmark = pytest.mark.timeout(1800)

TOKEN = "tok-4f9a27c1"
CRATE = {"Cargo.toml": '[package]\nname = "greet"\nversion = "1.0.0"\n', "src/lib.rs": "// from cargo\n"}
COMMANDS = {
    "python": "python3 -c 'import urllib.request as u; print(u.urlopen(\"SITE\").read().decode())' | grep hello",
    "uv": "uv pip install --quiet --target got --index-url SITE/simple greet && grep 'from pip' got/greet.py",
    "rust": "export CARGO_REGISTRIES_OWN_INDEX=sparse+SITE/index/ CARGO_REGISTRIES_OWN_TOKEN=placeholder"
    " CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS=cargo:token"
    " && cargo new -q --vcs none app && cd app && cargo add -q --registry own greet && cargo fetch -q"
    " && grep -r 'from cargo' ~/.cargo/registry/src",
    "java": f"echo '{GET_JAVA}' > Get.java && java Get.java SITE | grep hello",
}


def pages(url):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, text in CRATE.items():
            member = tarfile.TarInfo(f"greet-1.0.0/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    checksum = hashlib.sha256(packed.getvalue()).hexdigest()
    entry = {"name": "greet", "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum}
    return {
        "/index/config.json": Page(json.dumps({"dl": f"{url}/crates", "auth-required": True}).encode()),
        "/index/gr/ee/greet": Page(json.dumps(entry).encode()),
        "/crates/greet/1.0.0/download": Page(packed.getvalue()),
        "/simple/greet/": Page(b'<a href="/greet-1-py3-none-any.whl">1</a>', headers={"Content-Type": "text/html"}),
        "/greet-1-py3-none-any.whl": Page(wheel()),
    }


@pytest.mark.parametrize(
    ("name", "version"), [("python", "3.13"), ("uv", "latest"), ("rust", "latest"), ("java", "21")]
)
async def test_a_toolchain_uses_a_private_server(rig, settings, tls_site, name, version):
    address = f"localhost:{tls_site.port}"
    tls_site.wants = f"Bearer {TOKEN}"
    tls_site.pages |= pages(f"https://{address}")
    await rig.open(private_hosts=[*settings["private_hosts"], address])

    result = await rig.run(
        toolchains={name: version},
        verify=COMMANDS[name].replace("SITE", f"https://{address}"),
        network=[address],
        credentials={address: {"bearer": "TOKEN"}},
        how={"mode": "check", "credential_values": {"TOKEN": TOKEN}},
    )

    assert result.status == "complete", result.checks[0].output if result.checks else result.reason
    assert {seen.headers["Authorization"] for seen in tls_site.seen} == {tls_site.wants}

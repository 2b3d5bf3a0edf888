"""Toolchains, packages and services, installed and used."""

import os

import pytest

from landlordd.sandbox.docker.request import DockerInfo
from landlordd.sandbox.egress import routes
from landlordd.testing import bash, claim
from tests.support.engines import contract

pytestmark = pytest.mark.timeout(1800)

CHECK = {"mode": "check"}
GET_JAVA = """public class Get { public static void main(String[] urls) throws Exception {
  for (var url : urls) System.out.println(new String(java.net.URI.create(url).toURL().openStream().readAllBytes()));
} }"""
WITH_C = 'package main\n// static int two(void) { return 2; }\nimport "C"\nfunc main() { println(C.two()) }\n'
POM = """<project><modelVersion>4.0.0</modelVersion><artifactId>a</artifactId>
<parent><groupId>g</groupId><artifactId>p</artifactId><version>1</version></parent></project>"""


async def output_of(rig, verify, **job):
    result = await rig.run(how=CHECK, verify=verify, **job)
    assert result.status == "complete", result.checks[0].output if result.checks else result.reason
    return result.checks[0].output


def installed(rig, job):
    return [event["text"] for event in rig.events(job, "progress") if event["text"].startswith("installing")]


async def test_python_has_its_version_is_read_only_and_is_installed_once(rig):
    job = {"toolchains": {"python": "3.13", "uv": "latest"}, "setup": "uv venv --quiet ~/venv"}
    verify = "~/venv/bin/python -V && python3 -V && ! touch /opt/toolchains/python/x 2>/dev/null"

    assert (await output_of(rig, verify, **job)).count("Python 3.13.") == 2
    again = await rig.run(how=CHECK, verify=verify, **job)
    assert (again.status, installed(rig, again.id)) == ("complete", [])


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ({"toolchains": {"python": "3.99"}}, "which has no such version:\nIt has 3."),
        ({"packages": ["jq", "no-such.package"]}, "Unable to locate package no-such.package"),
        ({"packages": ["hello=0.0"]}, "no such package or version"),
    ],
)
async def test_what_does_not_exist_is_named_before_any_model_call(rig, model, job, cause):
    result = await rig.run(goal="Anything", **job)

    assert (result.reason_code, model.requests) == ("setup", [])
    assert cause in result.reason


@pytest.mark.parametrize("job", [{"toolchains": {"ninja": "1"}}, {"packages": ["sl"]}])
async def test_the_ceiling_on_the_network_holds_for_installs(rig, job):
    await rig.open(ceilings={"network": "none"})

    result = await rig.run(how=CHECK, **job)

    assert result.reason_code == "setup"
    assert "the operator's ceilings.network does not include it" in result.reason


async def test_packages_become_an_image_that_tenants_use_without_root_and_that_gc_removes(rig):
    job = {"packages": ["redis-server", "hello"], "services": ["redis"]}
    verify = "hello && getent passwd redis >/dev/null && redis-cli ping && test $(id -u) != 0 && ! touch /x 2>/dev/null"

    assert await output_of(rig, verify, **job) == "Hello, world!\nPONG\n"
    again = await rig.run(how=CHECK, verify=verify, **job)
    assert (again.status, installed(rig, again.id)) == ("complete", [])
    assert not list(rig.engine.settings.state_dir.glob("installs/*/*/files/bin/redis-server"))

    [key] = rig.engine.journal(again.id).state.installs()
    await rig.engine.gc.collect(None, os.getuid(), days=0, shared=False)
    assert await rig.engine.backend.installer.find_image(key) is None


async def test_every_container_has_empty_services_under_their_names_and_credentials(rig, model):
    services = {
        "postgresql": {"user": "my-app", "password": "p@ss/ $word", "database": "my shop", "host": "db", "version": 16},
        "redis": {"user": "ada", "password": "s3 cret", "database": 2, "host": "cache", "port": 6380},
    }
    use = (
        'psql "$DATABASE_URL" -Atqc "create table t (); select current_user, current_database()" && '
        '! PGPASSWORD=wrong psql -c "" 2>/dev/null && redis-cli --no-auth-warning -u "$REDIS_URL" incr n'
    )
    model.script("<a>", [bash(use), claim("done")])

    result = await rig.run(contract("a", {"name": "done", "verify": use}), services=services)

    assert result.status == "complete", result.reason
    assert model.requests[1].results[0].text == result.checks[0].output == "my-app|my shop\n1\n"
    assert "postgresql (at $DATABASE_URL) and redis (at $REDIS_URL)" in model.requests[0].first_message


async def test_postgresql_runs_where_tenants_are_root_as_under_rootless_docker(rig, monkeypatch):
    monkeypatch.setattr(DockerInfo, "user_for", lambda self, daemon: (0, 0))
    job = {"services": {"postgresql": {"database": "shop"}}}
    verify = "sleep 1 && psql -Atqc 'create table t (); select current_database()'"

    assert await output_of(rig, verify, packages=["fakeroot"], **job) == "shop\n"
    assert "add fakeroot to the job's `packages`" in (await rig.run(how=CHECK, **job)).reason


@pytest.fixture
async def hosts(rig, settings, site, tls_site, monkeypatch):
    """These are the addresses of a plain and a secure site, under a name that only the proxy can resolve."""
    real, addresses = routes.system_resolver, [site.address, tls_site.address]

    async def resolver(job, host):
        return ["127.0.0.1"] if host == "site.test" else await real(job, host)

    monkeypatch.setattr(routes, "system_resolver", resolver)
    await rig.open(private_hosts=[*settings["private_hosts"], *addresses])
    return addresses


@pytest.mark.parametrize("toolchains", [{}, {"node": "20", "pnpm": "10"}], ids=["the default image's", "node 20"])
async def test_nodes_fetch_goes_through_the_proxy(rig, hosts, toolchains):
    plain, secure = hosts
    urls = [f"http://{plain}", f"https://{secure}", "http://refused.test"]
    script = "for (const url of process.argv.slice(1)) console.log(await fetch(url).then(r => r.text(), e => e.cause))"
    verify = f"node --no-warnings --input-type=module -e '{script}' {' '.join(urls)}" + " && pnpm -v" * bool(toolchains)

    output = await output_of(rig, verify, image="default", toolchains=toolchains, network=hosts)

    assert output.startswith("hello\nhello\nError: Landlord refused refused.test:80")


async def test_java_and_maven_go_through_the_proxy(rig, hosts):
    plain, secure = hosts
    mirror = f"<mirror><id>m</id><mirrorOf>*</mirrorOf><url>https://{secure}/</url></mirror>"
    source = {"Get.java": GET_JAVA, "pom.xml": POM, "settings.xml": f"<settings><mirrors>{mirror}</mirrors></settings>"}
    verify = f"java Get.java http://{plain} https://{secure} && ! mvn -B -s settings.xml validate"

    output = await output_of(rig, verify, source=source, toolchains={"java": "21", "maven": "3"}, network=hosts)

    assert "hello\nhello\n" in output
    assert "Could not find artifact g:p:pom:1 in m" in output  # The site itself answered 404.


async def test_rust_and_go_build_with_the_images_c_compiler(rig):
    verify = "go run main.go && cargo new --quiet hello && cd hello && cargo run --quiet"

    output = await output_of(rig, verify, source={"main.go": WITH_C}, image="default", toolchains=["rust", "go"])

    assert output == "2\nHello, world!\n"


async def test_each_build_tool_runs(rig):
    tools = ["poetry", "yarn", "gradle", "cmake", "ninja", "meson"]
    toolchains = {"java": "21", "node": "20"} | dict.fromkeys(tools, "latest")
    verify = " && ".join(f"{tool} --version >/dev/null" for tool in tools) + " && command -v python3"

    assert (await output_of(rig, verify, toolchains=toolchains)).endswith("/usr/bin/python3\n")


async def test_rust_and_go_build_on_an_image_with_no_c_compiler(rig):
    source = {"main.go": 'package main\nimport _ "os/user"\nfunc main() { println(1) }\n'}
    verify = "go run main.go && cargo new --quiet hello && cd hello && cargo run --quiet"

    assert await output_of(rig, verify, source=source, toolchains=["rust", "go"]) == "1\nHello, world!\n"

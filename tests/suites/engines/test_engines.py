"""The conformance suite and whole jobs, on each engine that can keep the limits on a cgroup v1 machine."""

import pytest
import pytest_asyncio

from landlordd.testing import ScriptedModel, bash
from tests.suites.engines.kinds import Gvisor, Podman, Remapping
from tests.support.conformance import Conformance, clear, out
from tests.support.daemons import Daemon, eventually
from tests.support.egress import Page, Site
from tests.support.rogues import Street
from tests.support.sandboxes import docker_backend, spec_for


class OnAnEngine(Conformance):
    settings = {}
    limits = {}
    bomb_seconds = 5

    @pytest_asyncio.fixture(scope="class", loop_scope="class")
    @classmethod
    async def shared(cls, engine, tmp_path_factory, image):
        async with (
            docker_backend(tmp_path_factory.mktemp("state"), **cls.settings) as backend,
            backend.open(spec_for(image, pids=4096)) as sandbox,
        ):
            yield sandbox

    @pytest_asyncio.fixture(loop_scope="class")
    async def box(self, shared):
        await clear(shared)
        return shared

    @pytest.fixture(scope="class")
    @classmethod
    def street(cls, engine, tmp_path_factory):
        with Site({"/": Page(b"hello")}) as site, ScriptedModel() as model:
            cls.address = f"localhost:{site.port}"
            folder = tmp_path_factory.mktemp("daemon")
            with Daemon(folder, model, private_hosts=[cls.address], **cls.settings) as daemon:
                yield Street(daemon.start(), **cls.limits)

    def test_a_job_with_setup_the_proxy_and_a_check_completes(self, street):
        fetch = f'no_proxy= python3 -c \'import urllib.request as u; u.urlretrieve("http://{self.address}", "got")\''
        checkpoint = {"verify": "test -e ~/installed && grep hello got"}
        outcome = street.let(
            f"{fetch}; cat $HOST_FILE", setup="touch ~/installed", network=[self.address], checkpoint=checkpoint
        )
        assert (outcome.status, (outcome.files / "got").read_text()) == ("complete", "hello")

    def test_memory_and_disk_are_named_when_they_run_out(self, street):
        outcome = street.let("python3 -c 'b = b\"x\" * 400_000_000'", "dd if=/dev/zero of=bulk bs=1M count=350")
        assert "out of memory" in outcome.told[0]
        assert "disk limit of 20 MiB" in outcome.evictions[0]
        assert outcome.status == "complete"

    def test_a_fork_bomb_meets_the_pids_limit(self, street):
        bomb = "for n in $(seq 600); do sleep 99 & done; wait"
        outcome = street.let(bash(bomb, timeout=self.bomb_seconds), "echo alive", limits={"cpus": 2, "memory": "1GiB"})
        assert "pids limit" in outcome.told[0]
        assert outcome.told[1].startswith("alive\n")

    def test_a_killed_daemon_leaves_no_container(self, engine, idle_daemon):
        idle_daemon.configure(**self.settings)
        daemon, before = idle_daemon.start(), set(engine.containers())
        daemon.model.script("<sleeper>", [bash("touch begun; sleep 999")])
        job = daemon.json("submit", "--no-plan", "--detach", "<sleeper>")["id"]
        eventually(lambda: list(daemon.state_dir.glob(f"work/{job}/*/workspace/begun")))
        daemon.kill()
        eventually(lambda: set(engine.containers()) <= before)


class TestGvisor(OnAnEngine):
    kind = Gvisor
    settings = {"runtime": "runsc"}
    limits = {"memory": "256MiB", "pids": 256}  # gVisor's own threads and memory count.
    bomb_seconds = 240
    ignored_signals = "TERM HUP"  # It hangs up on a group that loses one process while another is paused.

    @pytest.mark.asyncio(loop_scope="class")
    async def test_the_kernel_is_gvisors(self, box):
        assert "gVisor" in await out(box, "dmesg")

    def test_it_can_end_or_impersonate_its_shim_and_harms_only_itself(self, street):
        outcome = street.let("echo kept > edit; kill -9 1", "echo forged frames > /proc/1/fd/1", retry=["cat edit"])
        assert "container was replaced" in outcome.told[0]
        assert "broke the protocol" in outcome.evictions[0]
        assert outcome.told[-1].startswith("kept\n")


class TestUserNamespaceRemapping(OnAnEngine):
    kind = Remapping


class TestPodman(OnAnEngine):
    kind = Podman

import signal

import pytest

pytest_plugins = [
    "tests.support.daemons",
    "tests.support.engines",
    "tests.support.library",
    "tests.support.models",
    "tests.support.repositories",
    "tests.support.github",
    "tests.support.sandboxes",
    "tests.support.served",
    "tests.support.terminals",
    "tests.support.trajectories",
    "tests.support.evaluations",
    "tests.support.trees",
    "tests.support.workflows",
]

# A shell starts a background run with Ctrl-C ignored, and every program under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def is_fast(request):
    """A fast test cannot reach Docker, so one that needs it fails under `make test` too."""
    fast = bool(request.node.get_closest_marker("fast")) and not request.node.get_closest_marker("docker")
    with pytest.MonkeyPatch.context() as patch:
        if fast:
            patch.setenv("DOCKER_HOST", f"unix://{request.config.rootpath}/tests/no-docker.sock")
        yield fast

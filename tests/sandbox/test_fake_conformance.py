"""The fake backend behaves as the real ones do, in all but isolation."""

import pytest
import pytest_asyncio

from tests.support.conformance import Commands, Files
from tests.support.fake_backend import FakeBackend
from tests.support.sandboxes import spec_for

pytestmark = [pytest.mark.fast, pytest.mark.slow]


@pytest_asyncio.fixture(loop_scope="class")
async def box(tmp_path):
    async with FakeBackend(tmp_path).open(spec_for("slim")) as sandbox:
        yield sandbox


class TestFake(Commands, Files):
    pass

"""Runs workflows on a `rig`, with one slot unless a test asks for more."""

import re
import textwrap

import pytest

from landlordd.engine.workflows.catalog import WorkflowFunction
from landlordd.testing import say, write


def script(body):
    """A script whose `run` has this body."""
    return "import asyncio\n\nasync def run(wf):\n" + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ") + "\n"


class Workflows:
    def __init__(self, rig):
        self.rig = rig
        self._defined = {}

    async def open(self, **settings):
        """As `Rig.open`. Functions stay defined."""
        engine = await self.rig.open(**settings)
        engine.services.catalog.functions |= self._defined

    def define(self, *functions):
        self._defined |= {function.__name__: WorkflowFunction(function.__name__, function) for function in functions}
        self.rig.engine.services.catalog.functions |= self._defined

    async def submit(self, workflow, args=None, resume_from=None, **job):
        """`workflow` is a function, which runs in this process; a script; or a name."""
        if callable(workflow):
            self.define(workflow)
            workflow = workflow.__name__
        fields = {"script": workflow, "name": "mine.py"} if "\n" in workflow else {"name": workflow}
        fields |= {} if args is None else {"args": args}
        return await self.rig.submit(how={"workflow": fields, "resume_from": resume_from}, **job)

    async def run(self, workflow, args=None, **job):
        return await self.wait(await self.submit(workflow, args, **job))

    async def wait(self, job):
        return await self.rig.engine.wait(job)

    def texts(self, job, kind):
        return [event["text"] for event in self.rig.events(job, kind)]


@pytest.fixture
async def workflows(rig, model):
    """Unless it has a script of its own, `<name>` is answered with "name done"."""
    model.script("<", lambda request: say(f"{tag_of(request)} done"))
    helper = Workflows(rig)
    await helper.open(max_tenants=1)
    return helper


def tag_of(request):
    return re.match("<(.*?)>", request.first_message)[1]


def asked(model):
    """The tags of the conversations that were begun, in order."""
    return [tag_of(request) for request in model.requests if not request.turn and request.first_message[0] == "<"]


def writes(model, tag, path, content):
    model.script(f"<{tag}>", [write(path, content), say(f"{tag} done")])


def script_migration(model, failing):
    """Each agent of `migrate` writes "new" to its file, or refuses to while the file is in `failing`."""

    def answer(request):
        path = re.search("Your file is `(.*?)`", request.first_message)[1]
        return say("Done.") if request.turn or path in failing else write(path, "new\n")

    model.script("Your file is", answer)

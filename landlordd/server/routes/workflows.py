"""The workflows that can be run by name."""

from fastapi import APIRouter

from landlordd.engine.workflows import catalog
from landlordd.server.context import TheEngine
from landlordd.server.threads import OPERATOR_FILES
from landlordd.spec.workflows import NamedWorkflow

router = APIRouter(tags=["workflows"])


@router.get("/workflows")
async def list_workflows(engine: TheEngine) -> list[NamedWorkflow]:
    """The built-in ones and those of `workflows_dir`, by name."""
    known = await OPERATOR_FILES.run(lambda: catalog.named(engine.settings.workflows_dir, {}))
    return [
        NamedWorkflow(name=name, description=each.description, script=each.text, fault=each.fault)
        for name, each in sorted(known.items())
        if isinstance(each, catalog.Script)
    ]

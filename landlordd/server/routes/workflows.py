"""The workflows that can be run by name."""

from fastapi import APIRouter

from landlordd.server.context import TheEngine
from landlordd.spec.workflows import NamedWorkflow
from landlordd.store.journal.records import WorkflowScript

router = APIRouter(tags=["workflows"])


@router.get("/workflows")
async def list_workflows(engine: TheEngine) -> list[NamedWorkflow]:
    """The built-in ones and those of `workflows_dir`, by name."""
    known = await engine.services.catalog.named()
    return [
        NamedWorkflow(name=name, description=each.description, script=each.text, fault=each.fault)
        for name, each in sorted(known.items())
        if isinstance(each, WorkflowScript)
    ]

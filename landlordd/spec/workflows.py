"""Defines what the API says of named workflows."""

from pydantic import BaseModel


class NamedWorkflow(BaseModel):
    """A named workflow is one that the daemon can run by its name."""

    name: str
    description: str = ""
    script: str = ""
    fault: str | None = None
    """This says why it cannot run, if it cannot."""

"""What the API says of named workflows."""

from pydantic import BaseModel


class NamedWorkflow(BaseModel):
    name: str
    description: str = ""
    script: str = ""
    fault: str | None = None
    """Why it cannot run, if so."""

"""Declares the outside agent programs: what each one installs, which model APIs it speaks, and how it is run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

from landlordd.spec.providers import Api


@dataclass(frozen=True)
class Program:
    """A program is an agent that runs inside the tenant's container, and reaches its model through the gateway.

    Its commands are run by bash in /workspace, with the variables that docs/agents.md lists.
    """

    name: str
    command: str
    """This starts a conversation on the text in $LANDLORD_PROMPT_FILE."""
    resume_command: str | None = None
    """This goes on with that conversation, and the prompt file then holds only what is new.

    Without it, `command` runs again on the whole prompt with the news at its end.
    """
    apis: Sequence[Api] = get_args(Api)
    """A model whose provider speaks none of these is refused."""
    packages: Sequence[str] = ()
    """These are pip requirements, each with a pinned version. They are installed on first use."""
    env: Mapping[str, str] = field(default_factory=dict)
    has_mcp: bool = False
    """Whether its commands give it $LANDLORD_MCP_URL as a server. If not, it is told to hand in by exiting."""
    answers_in_output: bool = True
    """Whether the end of its output is its summary. If not, the last text of its model is."""


BUILT_IN_PROGRAMS: Mapping[str, Program] = {}

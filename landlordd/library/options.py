"""Defines the options that every call of the library takes beside the job's fields."""

import os
from collections.abc import Callable, Sequence

from landlordd.agent.tools.toolbox import AnyTool
from landlordd.spec.events import Event
from landlordd.spec.fields import JobFields, Plain

AnyPath = str | os.PathLike[str]


class Options(JobFields, total=False):
    """These are the keyword arguments of the library's calls: a job's fields, and the options below."""

    source: AnyPath | None
    """This is the folder of the starting files. It is only read."""
    ref: str | None
    """Take the source from this commit, not from the disk."""
    base: str | None
    """Also give tenants this commit, tagged `base`."""
    out: AnyPath | None
    """The resulting files go to this folder, which must be new or empty."""
    on_event: Callable[[Event], object] | None
    """This function, plain or async, gets every event in order before the call returns."""
    tools: Sequence[AnyTool] | None
    settings: Plain | None
    """These override the settings file and the LANDLORD_ variables."""
    api_key: str | None
    """This overrides ANTHROPIC_API_KEY."""


def job_fields(options: Options) -> Plain:
    """Return the job's fields. An unknown keyword is left in, so that the job refuses it by name."""
    own = Options.__optional_keys__ - JobFields.__optional_keys__
    return {name: value for name, value in options.items() if name not in own}

"""What every call of the library takes beside the job's fields."""

import os
from collections.abc import Callable, Sequence

from landlordd.agent.tools.toolbox import AnyTool
from landlordd.spec.events import Event
from landlordd.spec.fields import JobFields, Plain

AnyPath = str | os.PathLike[str]


class Options(JobFields, total=False):
    source: AnyPath | None
    """The folder of the starting files. It is only read."""
    ref: str | None
    """Take the source from this commit, not from the disk."""
    base: str | None
    """Also give tenants this commit, tagged `base`."""
    out: AnyPath | None
    """A new or empty folder for the resulting files."""
    on_event: Callable[[Event], object] | None
    """Plain or async. It gets every event, in order, before the call returns."""
    tools: Sequence[AnyTool] | None
    settings: Plain | None
    """Over those of the settings file and the LANDLORD_ variables."""
    api_key: str | None
    """Over ANTHROPIC_API_KEY."""


def job_fields(options: Options) -> Plain:
    """With any unknown keyword, for the job to refuse by name."""
    own = Options.__optional_keys__ - JobFields.__optional_keys__
    return {name: value for name, value in options.items() if name not in own}

"""What an upload says about where its files came from. The daemon keeps it, and opens no path in it."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, StringConstraints

from landlordd.spec.branch import Contribution
from landlordd.spec.errors import BadInput
from landlordd.spec.paths import check_path

# Narrower than git's rule, since a tag also becomes a file name in each tenant's repository.
TAG_PATTERN = r"\w[\w+@=,-]*(?:[./][\w+@=,-]+)*"
MAX_MESSAGES_CHARS = 6000


def _path(value: object) -> str:
    """pydantic's own `str` refuses the escapes that stand for bytes which are not UTF-8."""
    if not isinstance(value, str):
        raise ValueError("should be a path")
    try:
        check_path(value)
    except BadInput as error:
        raise ValueError(str(error)) from None
    return value


RelativePath = Annotated[str, PlainValidator(_path)]


class Origin(BaseModel):
    """An origin is what `apply` needs in order to put a result on top of what was submitted."""

    model_config = ConfigDict(extra="forbid")

    commit: Annotated[str, StringConstraints(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")] | None = None
    """This is None in a repository that has no commit yet."""
    subfolder: RelativePath | None = None
    """This says where the source lies in its repository. The paths below count from there."""
    uncommitted: list[RelativePath] = []
    """These are files of the commit that were changed or deleted on disk. Others may differ too, through filters."""
    hidden: list[RelativePath] = []
    """These were changed where git had been told not to look. Their edits are not meant to be committed."""
    submodules: list[RelativePath] = []


CommitId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40}$")]


class History(BaseModel):
    """A history describes the source's last commits, which an upload holds as a git pack."""

    model_config = ConfigDict(extra="forbid")

    head: CommitId
    commits: int = Field(ge=1)
    fork: CommitId | None = None
    """This is the newest of them that the base has too."""
    messages: str = Field(default="", max_length=MAX_MESSAGES_CHARS)
    """These are the messages of the newest of them that the base lacks."""


class UploadHeading(BaseModel):
    """This heading comes before the files of an upload."""

    model_config = ConfigDict(extra="forbid")

    tag: Annotated[str, StringConstraints(pattern=f"^{TAG_PATTERN}$", max_length=200)] | None = None
    origin: Origin | None = None
    """This is None for a plain folder."""
    has_base: bool = False
    """This says whether a second tree follows the source."""
    has_setup_source: bool = False
    """This says whether the next tree holds the files that `setup` runs on, as their differences from the source."""
    has_changes: bool = False
    """This says whether the next tree holds changes to the source. A check tests them as it would a tenant's."""
    history: History | None = None
    """If this is set, a last tree holds the files `pack`, `idx` and `shallow`."""
    changes_to: Annotated[str, StringConstraints(max_length=200)] | None = None
    """This names an earlier upload. The source and the base then hold only what differs from that upload's."""


class ChangesHeading(BaseModel):
    """This heading comes before the files of a job's changes."""

    job: str
    goal: str
    status: str
    origin: Origin | None = None
    contributions: list[Contribution] | None = None
    """If this is set, one tree of changes follows the source for each of them."""

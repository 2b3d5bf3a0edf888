"""Reads the AGENTS.md in the user's config folder. The client does this, since a daemon may run as another user."""

import os

from landlordd.spec import places
from landlordd.spec.instructions import MAX_CHARS, MAX_WARNINGS, InstructionReader, Unreadable, UserInstructions
from landlordd.spec.job import Submission
from landlordd.spec.text import one_line, scrub


def with_user_instructions(submission: Submission) -> Submission:
    """A submission that names some already, even none, is left as it is."""
    if "user_instructions" in submission.model_fields_set:
        return submission
    warnings: list[str] = []
    files = InstructionReader(_OwnFiles(), warnings.append).read([str(places.user_config().with_name("AGENTS.md"))])
    if not (files or warnings):
        return submission
    text = "\n\n".join(file.text for file in files)[: 2 * MAX_CHARS]
    found = UserInstructions(text=text, warnings=[scrub(one_line(each, 1000)) for each in warnings[:MAX_WARNINGS]])
    return submission.model_copy(update={"user_instructions": found})


class _OwnFiles:
    """These are the files on the user's disk. Their own instructions may import any of them."""

    def find(self, path: str) -> str | None:
        path = os.path.expanduser(path)
        return os.path.realpath(path) if os.path.isfile(path) else None

    def read(self, path: str, max_bytes: int) -> bytes:
        try:
            with open(path, "rb") as file:
                return file.read(max_bytes)
        except OSError as error:
            raise Unreadable(f"cannot be opened ({error.strerror})") from None

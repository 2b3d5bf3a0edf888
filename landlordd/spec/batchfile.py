"""Reads a batch file, in which each line is a goal or a JSON object of job fields."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, ClassVar

from landlordd.spec.base import AsList, Invalid, parse
from landlordd.spec.batch import MAX_JOBS
from landlordd.spec.documents import DocumentError
from landlordd.spec.errors import BadInput, TooLarge
from landlordd.spec.job import Job, Label
from landlordd.spec.jobfile import decode, read_json_fields

_MAX_ERRORS = 10
_LINE = re.compile(r"([^\r\n]*)(?:\r*\n|\r|\Z)")
# "#12" may be the number of an issue, so a comment has a space after its marks.
_COMMENT = re.compile(r"(?:#+|//+)(?:\s|\Z)")
_JSON_LIST = re.compile(r'\[\s*(?:[{"]|\Z)')
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\x7f]")


class BatchLine(Job):
    """This is one line of a batch file."""

    synonyms: ClassVar = {"label": "labels"}
    misplaced: ClassVar = Job.misplaced | {"from": "give it as --from"}

    name: Label | None = None
    labels: Annotated[list[Label], AsList] = []


def read_batch(data: bytes, name: str, environment: Mapping[str, str]) -> dict[str, BatchLine]:
    """Return the jobs by their places, such as "backlog.txt, line 3". Raises BadInput, which names each bad line."""
    jobs: dict[str, BatchLine] = {}
    errors: list[str] = []
    for number, found in enumerate(_LINE.finditer(decode(data, name)), 1):
        # Files that were joined end to end have a byte order mark at the start of each.
        text, place = found[1].strip().strip("\ufeff\u200b").strip(), f"{name}, line {number}"
        if not text or _COMMENT.match(text):
            continue
        if len(jobs) == MAX_JOBS:
            raise TooLarge(f"{place}: a batch may hold at most {MAX_JOBS:,} jobs: split the file")
        try:
            jobs[place] = _job_in(text, environment)
        except BadInput as error:
            errors += [f"{place}: {cause}" for cause in str(error).split("\n")]
        if len(errors) >= _MAX_ERRORS:
            break
    if errors:
        raise BadInput("\n".join(errors))
    if not jobs:
        raise BadInput(f"{name} holds no job: write a goal on each line")
    return jobs


def _job_in(text: str, environment: Mapping[str, str]) -> BatchLine:
    if control := _CONTROL.search(text):
        raise BadInput(f"the control character U+{ord(control[0]):04X} is not allowed: save the file as UTF-8 text")
    if _JSON_LIST.match(text):
        raise BadInput("a JSON list begins here: write one goal or one JSON object on each line, with no list around")
    if text.startswith("```"):
        raise BadInput("remove this Markdown fence")
    if not text.startswith("{"):
        return parse(BatchLine, {"goal": _goal_in(text)})
    try:
        job = parse(BatchLine, read_json_fields(text, BatchLine, environment))
    except DocumentError as error:
        if error.place:
            raise Invalid([(error.place, error.cause)]) from None
        rule = "a line that begins with { is one whole JSON object"
        raise BadInput(f"{error.cause}, at column {error.offset + 1} ({rule})") from None
    if not (job.goal or job.contracts):
        raise BadInput("a job needs a goal or contracts")
    if job.history is not None:
        raise Invalid([(("history",), "belongs to the upload, which all jobs share: give it as --history")])
    return job


def _goal_in(text: str) -> str:
    """jq puts each line in quotes, and a spreadsheet does so to those that hold a comma or a quote."""
    if re.fullmatch(r'"(?:[^"\\]|\\.)*"', text):
        with suppress(ValueError):
            text = json.loads(text)
    elif re.fullmatch(r'"(?:[^"]|"")*"', text):
        text = text[1:-1].replace('""', '"')
    if not any(character.isalnum() for character in text):
        raise BadInput("this is no goal, since it has no words: remove the line")
    return text

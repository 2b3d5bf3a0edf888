"""Keeps the progress of mining or of a run in a JSON file, which one command at a time may use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import filelock
from pydantic import BaseModel, ValidationError

from landlordd.spec.errors import BadInput, WrongState

M = TypeVar("M", bound=BaseModel)


@contextmanager
def sole_use(folder: Path) -> Iterator[None]:
    """Make the folder if need be, and hold it. Raises BadInput if another command does."""
    lock = filelock.FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise WrongState(f"another landlordctl eval is using {folder}") from None
    except OSError as error:
        raise BadInput(f"cannot write to {folder}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def load(model: type[M], path: Path) -> M:
    """A file that is not there gives the defaults. Raises BadInput."""
    try:
        return model.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return model()
    except ValidationError:
        raise BadInput(f"{path} is damaged: restore it, or delete it to start afresh") from None


def save(state: BaseModel, path: Path) -> None:
    """Replace the file in one step, so that a kill or a power cut leaves the old content or the new."""
    draft = path.with_name(f".{path.name}.new")
    with draft.open("w", encoding="utf-8") as file:
        file.write(state.model_dump_json(indent=1) + "\n")
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)

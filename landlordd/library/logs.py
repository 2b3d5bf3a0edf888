"""Keeps the engine's log off the stdout of a program that uses it."""

import inspect
import logging

import structlog
from structlog.typing import EventDict, WrappedLogger

from landlordd.spec.text import defuse


def send_logs_to_logging() -> None:
    """Left alone, structlog prints everything, with local variables. A program's own configuration of it is kept."""
    if not structlog.is_configured():
        structlog.configure(processors=[_divert, *structlog.get_config()["processors"]])


def _divert(_: WrappedLogger, method: str, record: EventDict) -> EventDict:
    module = _logging_module()
    if not module.startswith("landlordd."):
        return record
    event, exc_info = record.pop("event"), record.pop("exc_info", None)
    text = " ".join([str(event), *(f"{key}={value}" for key, value in record.items())])
    level = logging.getLevelNamesMapping().get(method.upper(), logging.ERROR)
    logging.getLogger(module).log(level, "%s", defuse(text), exc_info=exc_info)
    raise structlog.DropEvent


def _logging_module() -> str:
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(("structlog", __name__)):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__", "")) if frame else ""

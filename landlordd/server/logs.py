"""The daemon's log, on stderr: one line for each record, and beneath it the traceback if there is one."""

import logging
import os
import sys
from contextlib import suppress
from typing import Literal

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from landlordd.server.redaction import hide_secrets
from landlordd.spec.text import defuse
from landlordd.store.disk_errors import JournalDamaged

_SYSLOG_PRIORITY = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}


class _Formatter(structlog.stdlib.ProcessorFormatter):
    """This formats a record for stderr, with a syslog priority on each line if journald reads it."""

    for_journal = False

    def format(self, record: logging.LogRecord) -> str:
        # journald makes an entry of each line, and takes its priority from such a prefix.
        prefix = f"<{_SYSLOG_PRIORITY.get(record.levelno, 7)}>" if self.for_journal else ""
        return prefix + defuse(super().format(record)).replace("\n", f"\n{prefix}  ")


def start_logging(style: Literal["text", "json"] = "text") -> None:
    for_journal = _stderr_is_the_journal()
    stamps: list[Processor] = [structlog.contextvars.merge_contextvars, structlog.stdlib.add_log_level]
    if not for_journal:
        stamps.append(structlog.processors.TimeStamper(fmt="iso"))
    structlog.configure(
        processors=[*stamps, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
    render = (
        structlog.processors.JSONRenderer()
        if style == "json"
        else structlog.dev.ConsoleRenderer(colors=False, pad_event_to=0, pad_level=False)
    )
    # As plain text: the renderers' own tracebacks show local variables, and so keys and the values of `env`.
    steps: list[Processor] = [
        _Formatter.remove_processors_meta,
        _explain_damage,
        structlog.processors.format_exc_info,
        _redact_record,
        render,
    ]
    formatter = _Formatter(processors=steps, foreign_pre_chain=stamps)
    formatter.for_journal = for_journal
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    # Below warnings, libraries log whole URLs and requests.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("landlordd").setLevel(logging.INFO)


def _explain_damage(_logger: WrappedLogger, _method: str, record: EventDict) -> EventDict:
    """A damaged journal is no fault in the code, so its sentence takes the place of the traceback."""
    info = record.get("exc_info")
    error = info[1] if isinstance(info, tuple) else sys.exception() if info is True else info
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, JournalDamaged):
        del record["exc_info"]
        record["error"] = str(error)
    return record


def _redact_record(_logger: WrappedLogger, _method: str, record: EventDict) -> EventDict:
    return {
        name: value if isinstance(value, int | float | None) else hide_secrets(str(value))
        for name, value in record.items()
    }


def _stderr_is_the_journal() -> bool:
    """The variable alone does not tell: a daemon that a client starts inherits it, and logs to a file."""
    with suppress(OSError):
        stream = os.fstat(2)
        return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    return False

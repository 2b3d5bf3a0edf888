"""The daemon's log, on stderr: one line for each record, and beneath it the traceback if there is one."""

import logging
import os
from contextlib import suppress
from typing import Literal

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from landlordd.server.redaction import discreet
from landlordd.spec.text import defuse

_SYSLOG_PRIORITY = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}


class _Formatter(structlog.stdlib.ProcessorFormatter):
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
        structlog.processors.format_exc_info,
        _hide_secrets,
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


def _hide_secrets(_logger: WrappedLogger, _method: str, record: EventDict) -> EventDict:
    return {
        name: value if isinstance(value, int | float | None) else discreet(str(value)) for name, value in record.items()
    }


def _stderr_is_the_journal() -> bool:
    """The variable alone does not tell: a daemon that a client starts inherits it, and logs to a file."""
    with suppress(OSError):
        stream = os.fstat(2)
        return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    return False

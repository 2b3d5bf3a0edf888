"""The daemon's log: one line for each record, on stderr."""

import logging

import structlog

from landlordd.spec.text import defuse


def start_logging() -> None:
    stamps: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    structlog.configure(
        processors=[*stamps, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
    # The default tracebacks show local variables, and so keys and the values of `env`.
    render = structlog.dev.ConsoleRenderer(
        colors=False, pad_event_to=0, pad_level=False, exception_formatter=structlog.dev.plain_traceback
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=lambda logger, method, record: defuse(render(logger, method, record)),
            foreign_pre_chain=stamps,
        )
    )
    # Below warnings, libraries log whole URLs and requests.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("landlordd").setLevel(logging.INFO)

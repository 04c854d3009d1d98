"""Structured logs in the two formats of Kubernetes components, so that the same collectors read them."""

from __future__ import annotations

import json
import logging
import time
from typing import Any, Literal

Format = Literal["text", "json"]

_REPEAT_SECONDS = 60
_logger = logging.getLogger("bayplan")
_quiet_until: dict[str, float] = {}


def configure(log_format: Format, verbosity: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if log_format == "json" else _TextFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    _logger.setLevel(max(logging.INFO - verbosity, 1))


def info(message: str, verbosity: int = 0, **fields: object) -> None:
    _logger.log(logging.INFO - verbosity, message, extra={"fields": fields}, stacklevel=2)


def error(message: str, traceback_of: BaseException | None = None, **fields: object) -> None:
    _logger.error(message, exc_info=traceback_of, extra={"fields": fields}, stacklevel=2)


def lasting_error(cause: str, message: str, traceback_of: BaseException | None = None, **fields: object) -> None:
    """Log a fault that every retry meets again, at most once a minute for each `cause`."""
    now = time.monotonic()
    for expired in [known for known, until in _quiet_until.items() if until <= now]:
        del _quiet_until[expired]
    if cause not in _quiet_until:
        _quiet_until[cause] = now + _REPEAT_SECONDS
        _logger.error(message, exc_info=traceback_of, extra={"fields": fields}, stacklevel=2)


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        severity = record.levelname[0] if record.levelno > logging.INFO else "I"
        when = f"{self.formatTime(record, '%m%d %H:%M:%S')}.{int(record.created % 1 * 1e6):06}"
        pairs = "".join(f" {name}={_quoted(value)}" for name, value in _fields(record).items())
        return f"{severity}{when} {record.process:7} {_caller(record)}] {_quoted(record.getMessage())}{pairs}"


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {"ts": record.created * 1000, "caller": _caller(record), "msg": record.getMessage()}
        if record.levelno <= logging.INFO:  # errors are told by having no verbosity
            entry["v"] = logging.INFO - record.levelno
        return _quoted(entry | _fields(record))


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    fields = getattr(record, "fields", {})
    return {**fields, "stack": logging.Formatter().formatException(record.exc_info)} if record.exc_info else fields


def _caller(record: logging.LogRecord) -> str:
    return f"{record.filename}:{record.lineno}"


def _quoted(value: object) -> str:
    """JSON escapes control characters, so no object's text can forge a line or drive a terminal."""
    return json.dumps(value, default=str)

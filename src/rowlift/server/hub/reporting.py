"""What the hub says: events for the log, and failures as text that holds no credential."""

from __future__ import annotations

import logging
import traceback

from rowlift.model import secrets
from rowlift.model.errors import RowliftError
from rowlift.runtime.delivery import redaction

_LOG = logging.getLogger("rowlift")


def log(level: int, event: str, **fields: object) -> None:
    hidden = {key: secrets.redact(it) if isinstance(it, str) else it for key, it in fields.items()}
    _LOG.log(level, event, extra=hidden)


def described(error: BaseException) -> str:
    """An error on one line, without the excerpt of a file, which may show a password."""
    if not isinstance(error, RowliftError):
        return redaction.storable(secrets.redact(f"{type(error).__name__}: {error}"))
    text = f"{error.place}: {error.cause}" if error.place else error.cause
    return redaction.storable(secrets.redact(f"{text} (fix: {error.fix})" if error.fix else text))


def log_fault(error: BaseException, **fields: object) -> None:
    """Log an unexpected error's traceback. The caller masks and shows its message."""
    trace = "".join(traceback.format_tb(error.__traceback__))
    log(logging.ERROR, "internal fault", kind=type(error).__name__, trace=trace, **fields)


class Redactor(redaction.Redactor):
    def error(self, error: BaseException) -> str:
        return self.text(described(error))

"""The server's log: one JSON object a line on standard error, with secrets hidden."""

from __future__ import annotations

import json
import logging
import re
import sys
import threading
from datetime import UTC, datetime

from rowlift.io.store.devices import KEY_PREFIX
from rowlift.model.secrets import HIDDEN, redact
from rowlift.server.credentials import TOKEN_PREFIX

_MADE_HERE = re.compile(rf"(?:{TOKEN_PREFIX}|{KEY_PREFIX})[\w-]{{8,}}")
_NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class JsonLines(logging.Formatter):
    """Formats a log record as a line of JSON, with a key for each item of its `extra`."""

    def __init__(self) -> None:
        super().__init__()
        self.token = ""

    def format(self, record: logging.LogRecord) -> str:
        told = {"message": record.getMessage()}
        told |= {key: value for key, value in vars(record).items() if key not in _NOT_EXTRA}
        if record.exc_info:
            told["exception"] = self.formatException(record.exc_info)
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        head = {"time": moment, "level": record.levelname.lower(), "logger": record.name}
        return json.dumps(head | {key: self._hidden(value) for key, value in told.items()})

    def _hidden(self, value: object) -> object:
        if value is None or isinstance(value, int | float):
            return value
        text = _MADE_HERE.sub(HIDDEN, redact(str(value)))
        return text.replace(self.token, HIDDEN) if self.token else text


def start_logging(level: str) -> JsonLines:
    handler, formatter = logging.StreamHandler(sys.stderr), JsonLines()
    handler.setFormatter(formatter)
    own = logging.getLevelNamesMapping()[level.upper()]
    # Below warnings, vendors' clients log addresses and signed requests, and uvicorn its start-up.
    logging.basicConfig(level=max(own, logging.WARNING), handlers=[handler], force=True)
    logging.getLogger("rowlift").setLevel(own)
    # uvicorn reads this logger's own level, and takes an unset one for tracing.
    logging.getLogger("uvicorn.error").setLevel(max(own, logging.WARNING))
    logging.captureWarnings(True)
    threading.excepthook = _log_thread_failure
    return formatter


def _log_thread_failure(failure: threading.ExceptHookArgs) -> None:
    logging.getLogger("rowlift").error("a thread failed", exc_info=failure.exc_value)

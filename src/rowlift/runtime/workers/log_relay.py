"""Sends what functions log in a worker to the handlers of the process that started the run."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from typing import Any

from rowlift.runtime.workers.console import Levels

_SECONDS_BETWEEN_SENDS = 0.05
"""A rare record is sent at once, so that a crash cannot lose it. Frequent ones share a request."""
_PLAIN = (str, int, float, bool, type(None))


class LogRelay(logging.Handler):
    def __init__(self, ask: Callable[..., Any]) -> None:
        super().__init__()
        self._ask, self._sent_at = ask, 0.0
        self._levels: Levels = {}
        self._records: list[tuple[str, dict[str, Any]]] = []

    def follow(self, levels: Levels | None) -> None:
        """Take on the caller's levels, or stop relaying if it has no handler any more."""
        if (levels := levels or {}) == self._levels:
            return
        for name in self._levels.keys() - levels.keys() - {"."}:
            logging.getLogger(name).setLevel(logging.NOTSET if name else logging.WARNING)
        for name in levels.keys() - {"."}:
            logging.getLogger(name).setLevel(levels[name])
        logging.disable(levels.get(".", logging.NOTSET))
        (logging.root.addHandler if levels else logging.root.removeHandler)(self)
        self._levels = levels

    def emit(self, record: logging.LogRecord) -> None:
        try:
            # Formatting also leaves the text of any exception in the record.
            self.format(record)
        except Exception:
            return self.handleError(record)
        fields = {name: _plain(it) for name, it in vars(record).items()}
        fields |= {"msg": record.message, "args": None, "exc_info": None}
        self._records.append((_first_unhandled(record.name), fields))
        if time.monotonic() > self._sent_at + _SECONDS_BETWEEN_SENDS:
            self.flush()

    def flush(self) -> None:
        if records := self._records[:]:
            self._sent_at = time.monotonic()
            if self._ask("log", records):
                del self._records[: len(records)]


def _plain(value: Any) -> Any:
    if type(value) in (list, tuple):
        return list(map(_plain, value))
    if type(value) is dict:
        return {_plain(key): _plain(it) for key, it in value.items()}
    return value if type(value) in _PLAIN else str(value)


def _first_unhandled(name: str) -> str:
    """Skip the loggers to which a module added handlers here, since it did so there as well."""
    first = logger = logging.getLogger(name)
    while logger.parent:
        if any(not isinstance(it, logging.NullHandler) for it in logger.handlers):
            first = logger.parent
        logger = logger.parent
    return first.name if first.parent else ""

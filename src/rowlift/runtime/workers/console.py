"""The supervisor's side of a worker's debugger and logging, for a run that someone attends."""

from __future__ import annotations

import os
import select
import sys
import threading
from collections.abc import Callable
from typing import Any, ClassVar

Levels = dict[str, int]
"""The caller's logging levels by logger, with the root under "" and `logging.disable` under "."."""

_SECONDS_BETWEEN_CHECKS = 0.1


class Console:
    """Shared by a pool's workers, of which one at a time may be in the debugger."""

    before_debugging: ClassVar[Callable[[], object] | None] = None
    """Takes down whatever else is drawing on the terminal."""

    def __init__(self) -> None:
        self.stdin_has_records = False
        self._changed = threading.Condition()
        self._holder: object = None

    def prompt(self, worker: object, text: str, cancelled: Callable[[], bool]) -> str:
        """Show the debugger's output, and give the next command. "" means that none will come."""
        with self._changed:
            while self._holder not in (None, worker):
                if cancelled():
                    return ""
                self._changed.wait(_SECONDS_BETWEEN_CHECKS)
            self._holder = worker
        if Console.before_debugging:
            Console.before_debugging()
        if sys.stdin is not sys.__stdin__ or "ipykernel" in sys.modules:
            shown, _, prompt = text.rpartition("\n")
            print(shown, flush=True)
            try:
                return input(prompt) + "\n"
            except (EOFError, OSError, RuntimeError):
                return ""
        print(text, end="", file=sys.stderr, flush=True)
        try:
            with open("/dev/tty" if self.stdin_has_records else os.dup(0), "rb", 0) as terminal:
                return _line_from(terminal.fileno(), cancelled)
        except OSError:
            return ""

    def release(self, worker: object) -> None:
        with self._changed:
            if self._holder is worker:
                self._holder = None
                self._changed.notify_all()


def _line_from(descriptor: int, cancelled: Callable[[], bool]) -> str:
    """Read one line and no more. Ctrl-C reaches another thread, so this one has to watch for it."""
    line = b""
    while not (line.endswith(b"\n") or cancelled()):
        if select.select([descriptor], [], [], _SECONDS_BETWEEN_CHECKS)[0]:
            if not (byte := os.read(descriptor, 1)):
                break
            line += byte
    return line.decode(errors="replace")


def logging_levels() -> Levels | None:
    """None unless this process has a handler for what functions log."""
    if (logging := sys.modules.get("logging")) is None:
        return None
    known = list(logging.root.manager.loggerDict.items())
    loggers = {name: it for name, it in known if isinstance(it, logging.Logger)}
    loggers[""] = logging.root
    handlers = (it for name, each in loggers.items() if name != "rowlift" for it in each.handlers)
    if all(isinstance(it, logging.NullHandler) for it in handlers):
        return None
    levels = {name: it.level for name, it in loggers.items() if it.level or not name}
    return levels | {".": logging.root.manager.disable}


def log(records: list[tuple[str, dict[str, Any]]]) -> None:
    """Give each record to the handlers of the logger that is named with it, and those above."""
    import logging

    for name, fields in records:
        logging.getLogger(name).handle(logging.makeLogRecord(fields))

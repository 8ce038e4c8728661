"""Once a command has begun to publish, Ctrl-C and SIGTERM cannot make it report a failure."""

from __future__ import annotations

import signal
from typing import Any


def finish_despite_interrupt() -> None:
    """Ignore the first signal. A second still ends the process, in case a commit hangs."""
    _handle(lambda *_: _handle(signal.SIG_DFL))


def ignore_interrupts() -> None:
    _handle(signal.SIG_IGN)


def _handle(handler: Any) -> None:
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, handler)

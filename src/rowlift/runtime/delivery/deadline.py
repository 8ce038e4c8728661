"""How long a run waits for a destination, and how it is told to stop."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from rowlift.model.defaults import RETRY_SECONDS
from rowlift.runtime.verdicts import Verdict

_SECONDS_BETWEEN_SIGNAL_CHECKS = 0.2
_SECONDS_BEFORE_TELLING = 1.0


class RetryDeadline:
    def __init__(
        self, seconds: float = RETRY_SECONDS, tell: Callable[[str], object] | None = None
    ) -> None:
        """A destination may fail for `seconds` before the run gives up.

        `tell` reports long waits.
        """
        self._seconds, self._tell = seconds, tell
        self._since: float | None = None
        self._told = self._shielded = self._stopping = False

    def renew(self) -> None:
        """Restart the deadline, because the destination has accepted something."""
        self._since, self._told = None, False

    def wait(self, name: str, error: str, delay: float, *, denied: bool = False) -> None:
        """Return when it is time for another attempt. Raises if there is to be none."""
        if denied:
            fix = "check its credentials and what they allow, then run again"
            raise Verdict(f"{name} turned the credentials down: {error}", fix)
        now = time.monotonic()
        self._since = since = now if self._since is None else self._since
        # The last attempt is the first one past the deadline, unless that is far off.
        if now - since >= self._seconds or delay > self._seconds:
            self._give_up(name, error, now - since)
        if self._tell and not self._told and now + delay - since >= _SECONDS_BEFORE_TELLING:
            self._told = True
            self._tell(f"{name}: {error}; trying again for up to {self._seconds:g} s")
        # A signal that lands on another thread does not end a sleep, so each is short.
        while not self._stopping and (left := now + delay - time.monotonic()) > 0:
            time.sleep(min(left, _SECONDS_BETWEEN_SIGNAL_CHECKS))
        if self._stopping:
            raise KeyboardInterrupt

    def _give_up(self, name: str, error: str, waited: float) -> NoReturn:
        raise Verdict(
            f"gave up on {name} after {waited:.0f} s: {error}",
            "check that it is up and that its address is right, or wait longer with --retry-for",
        )

    @contextmanager
    def stopping_gently(self) -> Iterator[None]:
        """Within this block, a first Ctrl-C or SIGTERM lets an `uninterrupted` block finish."""
        main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if main else ()
        taken = [it for it in numbers if signal.getsignal(it) is signal.default_int_handler]
        self._stopping = False
        try:
            for number in taken:
                signal.signal(number, self._stop)
            yield
        finally:
            for number in taken:
                signal.signal(number, signal.default_int_handler)

    def _stop(self, *_: object) -> None:
        again, self._stopping = self._stopping, True
        if again or not self._shielded:
            raise KeyboardInterrupt

    @contextmanager
    def uninterrupted(self) -> Iterator[None]:
        self._shielded = True
        try:
            yield
        finally:
            self._shielded = False
        if self._stopping:
            raise KeyboardInterrupt

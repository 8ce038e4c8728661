"""A thread that exists only while it has work, so that an idle pipeline costs none."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress

from rowlift.server.hub.committer import Stopping


class OnDemandThread:
    def __init__(
        self, name: str, step: Callable[[], float | None], on_stop: Callable[[], None] | None = None
    ) -> None:
        """`step` returns the seconds until it is due again, or None if only `wake` makes it due."""
        self._name, self._step, self._on_stop = name, step, on_stop
        self.stopping = threading.Event()
        self._woken = threading.Event()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def wake(self) -> None:
        with self._lock:
            self._woken.set()
            if self._thread is None and not self.stopping.is_set():
                thread = threading.Thread(target=self._serve, name=self._name, daemon=True)
                thread.start()
                self._thread = thread

    def stop(self) -> None:
        self.stopping.set()
        self.wake()

    def join(self, seconds: float | None = None) -> None:
        if thread := self._thread:
            thread.join(seconds)

    def _serve(self) -> None:
        with suppress(Stopping):
            while True:
                self._woken.clear()
                if self.stopping.is_set():
                    break
                if wait := self._step():
                    self._woken.wait(wait)
                elif wait is None:
                    with self._lock:
                        if not self._woken.is_set():
                            self._thread = None
                            return
        if self._on_stop:
            self._on_stop()

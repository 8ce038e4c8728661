"""The last messages that a pipeline was given, for the designer's samples. Only memory has them."""

from __future__ import annotations

import threading
import time
from collections import deque

from rowlift.io.store.queues import size_of
from rowlift.model.messages import Message
from rowlift.model.specs import MIB

RECENT_SECONDS = 3600

_MOST_MESSAGES = 1000
_MOST_BYTES = 8 * MIB


class Recent:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._messages: deque[Message] = deque(maxlen=_MOST_MESSAGES)
        self._bytes = 0
        """An upper bound on the payloads' size.

        An exact figure would cost work for each message.
        """
        self._arrivals: deque[tuple[float, int]] = deque(maxlen=_MOST_MESSAGES)
        """When each group came, and its number of messages. A message's own time may be older."""

    def add(self, messages: list[Message], size: int) -> None:
        with self._lock:
            self._messages.extend(messages)
            self._arrivals.append((time.time(), len(messages)))
            self._bytes += size
            if self._bytes > _MOST_BYTES:
                self._bytes = size_of(self._messages)
                # Trim to half the limit, so that the next exact count is a long way off.
                while self._bytes > _MOST_BYTES // 2:
                    self._bytes -= len(self._messages.popleft().payload)

    def expire(self, seconds: float) -> None:
        with self._lock:
            before = time.time() - seconds
            fresh = sum(count for when, count in self._arrivals if when > before)
            while len(self._messages) > fresh:
                self._messages.popleft()

    def messages(self) -> list[Message]:
        with self._lock:
            return list(self._messages)

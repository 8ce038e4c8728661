"""A sink that makes one request for each message: devices side by side, each in order."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from rowlift.io.net.http import CONNECTIONS, Client, Interrupted, Reply
from rowlift.model.delivery import Batching, Outage, Refusal
from rowlift.model.errors import Invalid, Problem
from rowlift.model.flow import MessageSink
from rowlift.model.messages import Message

STARTING_SECONDS = 10.0
"""A call of `send` starts no request later than this, which keeps it to about half a minute."""
_SECONDS_BETWEEN_LOOKS = 0.01
_BRISK_DEVICES = 10
"""Devices served between two speed checks. A fast server gains nothing from threads."""


class Poster(MessageSink):
    batching = Batching(count=256)

    def __init__(self, client: Client, post: Callable[[Message], Reply]) -> None:
        """`post` raises Invalid for a message that the service has no way to take."""
        from concurrent.futures import ThreadPoolExecutor

        self._client, self._post = client, post
        self._threads = ThreadPoolExecutor(CONNECTIONS, "rowlift-post")

    def send(self, messages: Sequence[Message]) -> Sequence[Refusal]:
        by_device: dict[str | None, list[int]] = {}
        for position, message in enumerate(messages):
            by_device.setdefault(message.device, []).append(position)
        call = _Call(self._client, self._post, messages)
        waiting = deque(by_device.values())
        helpers = min(len(waiting), CONNECTIONS) - 1
        drained = threading.Event()

        def help_if_slow() -> list[Refusal]:
            left = len(waiting)
            while not drained.wait(_SECONDS_BETWEEN_LOOKS):
                if left - (left := len(waiting)) < _BRISK_DEVICES:
                    others = [self._threads.submit(call.drain, waiting) for _ in range(helpers - 1)]
                    return call.drain(waiting) + [it for other in others for it in other.result()]
            return []

        helping = self._threads.submit(help_if_slow) if helpers > 0 else None
        try:
            refusals = call.drain(waiting)
        finally:
            waiting.clear()
            drained.set()
        refusals += helping.result() if helping else []
        # Raise only if no message is settled. Otherwise refusals say which ones need no repeat.
        if call.outage and not call.settled:
            raise call.outage
        # The server may have gone down after its last success, so later failures prove nothing.
        last = set(call.failed[call.followed_by_success :])
        refusals = [replace(it, alone=False) if it.position in last else it for it in refusals]
        return sorted(refusals, key=lambda refusal: refusal.position)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._client.close()


class _Call:
    """What the threads of one `send` share."""

    def __init__(
        self, client: Client, post: Callable[[Message], Reply], messages: Sequence[Message]
    ) -> None:
        self._client, self._post, self._messages = client, post, messages
        self._deadline = time.monotonic() + STARTING_SECONDS
        self.outage: Outage | None = None
        self.settled = False
        self.failed: list[int] = []
        """The positions that will be tried again, in the order in which they failed."""
        self.followed_by_success = 0
        """How many entries of `failed` failed before some successful request began."""

    def drain(self, devices: deque[list[int]]) -> list[Refusal]:
        refusals: list[Refusal] = []
        while True:
            try:
                positions = devices.popleft()
            except IndexError:
                return refusals
            refusals += self._send(positions)

    def _send(self, positions: list[int]) -> list[Refusal]:
        """Send one device's messages in order, postponing all after one that will be retried."""
        refusals: list[Refusal] = []
        for position in positions:
            blocked = refusals and refusals[-1].retry
            if blocked or self.outage or time.monotonic() > self._deadline:
                refusals.append(postponed(position, self.outage))
                continue
            earlier = len(self.failed)
            refusal = self._attempt(position)
            if refusal:
                refusals.append(refusal)
            if refusal and refusal.retry:
                self.failed.append(position)
            else:
                self.settled = True
                self.followed_by_success = max(self.followed_by_success, earlier)
        return refusals

    def _attempt(self, position: int) -> Refusal | None:
        try:
            reply = self._post(self._messages[position])
            return None if reply.ok else self._client.refusal(reply, position)
        except Invalid as invalid:
            return Refusal(position, invalid.problems[0])
        except Interrupted as silence:
            return Refusal(position, Problem(None, "no_answer", silence.cause), True)
        except Outage as outage:
            self.outage = outage
            return postponed(position, outage)


def postponed(position: int, outage: Outage | None) -> Refusal:
    """A retryable refusal with a wait, which tells the retry policy the message is not at fault."""
    outage = outage or Outage("the server is slow, or did not take an earlier message")
    return Refusal(position, Problem(None, "not_sent", outage.cause), True, outage.after or 0)

"""Messages that wait for one destination, cut into batches that keep each device's order."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, KeysView
from itertools import islice

from msgspec import Struct

from rowlift.model.delivery import Batching
from rowlift.model.messages import Message

_BATCHES_AHEAD = 4
"""How far a batch looks for other devices, which bounds the cost of one busy device."""


class PendingMessage(Struct, gc=False):
    ticket: int
    """The id by which the caller knows the message."""
    message: Message
    failures: int = 0
    """How many times the message was refused with a retryable error."""


def cut(line: deque[PendingMessage], batching: Batching) -> list[PendingMessage]:
    """Take the next batch from the queue.

    `one_per_device` does not limit records with no device.
    """
    if not batching.one_per_device:
        whole = list(islice(line, batching.count))
        if sum([len(it.message.payload) for it in whole]) <= batching.bytes:
            return [line.popleft() for _ in whole]
    batch: list[PendingMessage] = []
    passed: list[PendingMessage] = []
    devices: set[str] = set()
    room, furthest = batching.bytes, batching.count * _BATCHES_AHEAD
    while line and len(batch) < batching.count and len(passed) < furthest:
        message = line[0].message
        if batching.one_per_device and message.device is not None:
            if message.device in devices:
                passed.append(line.popleft())
                continue
            devices.add(message.device)
        room -= len(message.payload)
        if room < 0 and batch:
            break
        batch.append(line.popleft())
    line.extendleft(reversed(passed))
    return batch


class Line:
    """First in, first out, except that a device can be held while the others go on."""

    def __init__(self) -> None:
        self._free: deque[PendingMessage] = deque()
        self._held: dict[str | None, deque[PendingMessage]] = {}

    def __len__(self) -> int:
        return len(self._free) + sum(map(len, self._held.values()))

    @property
    def has_free(self) -> bool:
        return bool(self._free)

    @property
    def held(self) -> KeysView[str | None]:
        return self._held.keys()

    def of(self, device: str | None) -> deque[PendingMessage]:
        """The messages of a held device."""
        return self._held[device]

    def add(self, messages: Iterable[PendingMessage]) -> None:
        if not self._held:
            self._free.extend(messages)
            return
        for pending in messages:
            self._held.get(pending.message.device, self._free).append(pending)

    def take(self, batching: Batching) -> list[PendingMessage]:
        return cut(self._free, batching)

    def put_back(self, messages: list[PendingMessage]) -> None:
        for pending in reversed(messages):
            self._held.get(pending.message.device, self._free).appendleft(pending)

    def hold(self, devices: Iterable[str | None]) -> None:
        if new := [device for device in devices if device not in self._held]:
            self._held.update({device: deque() for device in new})
            waiting, self._free = self._free, deque()
            self.add(waiting)

    def release(self, device: str | None) -> None:
        self._free.extendleft(reversed(self._held.pop(device)))

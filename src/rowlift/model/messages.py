"""A message from a device or a broker, and the rule that routes it to a pipeline."""

from __future__ import annotations

import time

from msgspec import Struct
from msgspec.structs import replace

JSON = "application/json"
CBOR = "application/cbor"
BINARY = "application/octet-stream"
TEXT = "text/plain"

_MOST_ARRIVING_AT_ONCE = 1 << 20


class Message(Struct, frozen=True, gc=False, omit_defaults=True):
    payload: bytes
    content_type: str = JSON
    """A media type in lower case, without its parameters."""
    device: str | None = None
    """The id of the device that sent the message. None for a record of a file."""
    path: str = "/"
    time: int = 0
    """Nanoseconds since 1970 in UTC: its arrival, unless a step took another from the payload."""
    id: str = ""
    """The event's UUID."""
    project: str = ""
    depth: int = 0
    """How many nested batches were split to make this message."""
    via: str = ""
    """The pipeline and the step that sent the message to a destination, once one has."""
    position: str = ""
    """The message's place in a broker, as a reject shows it: `partition 2, offset 17`."""
    replayed: int = 0
    """For a replayed reject, its original time. Newer messages may have been delivered since."""
    kafka: bytes = b""
    """A Kafka record's key and headers, where they say more than the fields above."""
    after: str = ""
    """For a closed window that may be replayed, the step after which it starts."""
    value_types: tuple[tuple[str | int, ...], ...] = ()
    """For such a window, each type that JSON lacks, followed by the path of its value."""

    @property
    def key(self) -> str:
        """An idempotency key: the same for each retry of a delivery, and unique to it."""
        return derived_id(self.id, self.via)

    def as_replay(self) -> Message:
        return replace(self, replayed=self.replayed or self.time or 1)


class Encoded(Message, frozen=True, gc=False, array_like=True):
    """A message already in one destination's format. It keeps only its device and its time."""


class Clock:
    """Gives the present time, but never the same nanosecond twice, however coarse the system's is.

    A store of time series keeps only one of two values that have the same time.
    """

    _unused = 0

    def take(self, count: int = 1) -> int:
        """Reserve `count` unique timestamps, in nanoseconds, and return the first."""
        first = max(time.time_ns(), self._unused)
        self._unused = first + count
        return first

    def take_for_chunk(self, size: int, full_size: int, *, stream: bool) -> int:
        """A nanosecond for each of its records, which only a worker can count.

        Compressed, they may outnumber its bytes. A stream has small chunks, and so many that room
        for a full one each would run ahead of the present.
        """
        return self.take(size + (_MOST_ARRIVING_AT_ONCE if stream else 2 * full_size))


def position_at(partition: int, offset: int) -> str:
    return f"partition {partition}, offset {offset}"


def partition_and_offset(position: str) -> tuple[int, int]:
    _, partition, _, offset = position.split()
    return int(partition[:-1]), int(offset)


def derived_id(parent: str, detail: str) -> str:
    """A version 8 UUID that depends only on `parent` and `detail`."""
    import hashlib

    text = f"{parent}\0{detail}".encode(errors="surrogatepass")
    return as_uuid(hashlib.blake2b(text, digest_size=16).hexdigest(), "8")


def as_uuid(digits: str, version: str = "4") -> str:
    """Format 32 hexadecimal digits as a UUID, at a fraction of the cost of the `uuid` module."""
    return f"{digits[:8]}-{digits[8:12]}-{version}{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"


def media_type(header: str) -> str:
    return header.partition(";")[0].strip().lower()


class Route(Struct, frozen=True):
    """A pipeline's top-level `filter`. An attribute that is None matches every message."""

    path: str | None = None
    """A path that must match but for trailing slashes, or a prefix if it ends in `*`."""
    content_type: str | None = None

    def matches(self, path: str, content_type: str) -> bool:
        if self.content_type not in (None, content_type):
            return False
        if self.path is None:
            return True
        if self.path.endswith("*"):
            return path.startswith(self.path[:-1])
        return path.rstrip("/") == self.path.rstrip("/")

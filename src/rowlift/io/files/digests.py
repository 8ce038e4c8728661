"""Recognises the first bytes of a file when it is seen again."""

from __future__ import annotations

from hashlib import sha256
from typing import Any, BinaryIO, Self

from rowlift.model.specs import MIB


class Digest:
    def __init__(self) -> None:
        self._hash = sha256()
        self.size = self._feeds = self._returns = 0
        self.last = b""
        """The last byte."""

    def update(self, block: Any) -> None:
        data = bytes(block)
        self._hash.update(data)
        self.size, self.last = self.size + len(data), data[-1:] or self.last
        self._feeds += data.count(b"\n")
        self._returns += 0 if self._feeds else data.count(b"\r")

    def extended(self, file: BinaryIO, end: int) -> Self:
        """Add what follows in the file, until the digest covers `end` bytes or the file ends."""
        while self.size < end and (data := file.read(min(end - self.size, MIB))):
            self.update(data)
        return self

    @property
    def lines(self) -> int:
        return self._feeds or self._returns

    def value(self) -> bytes:
        return self._hash.digest()[:16]

"""Reads bz2 and xz files, which may hold several streams.

`bz2.open` and `lzma.open` take a later stream that is damaged near its start for the end of the
file, and so would lose its records in silence.
"""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any, BinaryIO

from rowlift.io.files.expansion import check_expansion
from rowlift.model.specs import Limits

_READ_BYTES = 1 << 16


class Streams(io.RawIOBase):
    def __init__(self, file: BinaryIO, codec: Callable[[], Any], limits: Limits, name: str) -> None:
        self._file, self._new, self._limits, self._name = file, codec, limits, name
        self._codec = codec()
        self._packed = self._unpacked = 0

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            return self.readall()
        while True:
            data = b""
            if self._codec.eof:
                # Zeros may pad a stream.
                data = self._codec.unused_data.lstrip(b"\0")
                while not data:
                    if not (data := self._more()):
                        return b""
                    data = data.lstrip(b"\0")
                self._codec = self._new()
            elif self._codec.needs_input and not (data := self._more()):
                raise EOFError(f"it is cut short at byte {self._packed:,}")
            try:
                plain: bytes = self._codec.decompress(data, size)
            # The two codecs' errors have no narrower class in common.
            except Exception as error:
                raise ValueError(f"it is damaged before byte {self._packed:,}: {error}") from None
            if plain:
                self._unpacked += len(plain)
                check_expansion(self._unpacked, self._packed, self._limits, self._name)
                return plain

    def _more(self) -> bytes:
        data = self._file.read(_READ_BYTES)
        self._packed += len(data)
        return data

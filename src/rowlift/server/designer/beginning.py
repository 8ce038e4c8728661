"""The beginning of a sample's file, read once for the many previews that follow edits."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from rowlift.model.errors import RunError
from rowlift.model.flow import Chunk, Sample, Source, Wanted
from rowlift.model.specs import Limits
from rowlift.runtime.endpoints import Inputs

_FIRST_BYTES_A_RECORD = 512
_GROWTH = 8


class Beginning:
    """A source of one chunk. It serves one preview at a time, and stays open between them."""

    def __init__(self) -> None:
        self._open: Callable[[Limits], Source]
        self._limits, self._records = Limits(), 0
        self._about: object = None
        self._wanted: Wanted | None = None
        self._source: Source | None = None
        self._first: Sample
        self._items: list[Chunk | Sample] = []

    def of(self, inputs: Inputs, limits: Limits, records: int) -> Beginning:
        about = inputs.endpoint.parameters, [_stamp(it) for it in inputs.paths], limits, records
        if about != self._about:
            self.release()
        self._about, self._open, self._limits, self._records = about, inputs.open, limits, records
        return self

    def probe(self, wanted: Wanted) -> Sample:
        # A preview decodes the whole chunk, so that should hold the sample and little more.
        size = self._records * _FIRST_BYTES_A_RECORD
        while wanted != self._wanted:
            self._read(wanted, min(size, self._limits.chunk_bytes))
            if size >= self._limits.chunk_bytes or self._suffices():
                self._wanted = wanted
            size *= _GROWTH
        return self._first

    def _read(self, wanted: Wanted, chunk_bytes: int) -> None:
        self.release()
        self._source = self._open(replace(self._limits, chunk_bytes=chunk_bytes))
        self._first = self._source.probe(wanted)
        for item in self._source.chunks():
            self._items.append(item)
            if not isinstance(item, Sample):
                break

    def _suffices(self) -> bool:
        chunk = self._items[-1] if self._items else self._first
        if isinstance(chunk, Sample) or chunk.size == self._first.size:
            return True
        try:
            decoded = chunk.decode(False)
        except RunError:
            # The preview meets the same fault, and can say where it is.
            return True
        return len(decoded.records) + len(decoded.unreadable) >= self._records

    def chunks(self) -> Iterator[Chunk | Sample]:
        return iter(self._items)

    def ack(self, count: int) -> None:
        """Nothing was delivered."""

    def close(self) -> None:
        """The chunk may refer to the open file."""

    def release(self) -> None:
        if self._source:
            self._source.close()
        self._source, self._wanted, self._items = None, None, []


def _stamp(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return object()
    return path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

"""The first records of an input, as a source, however many chunks and files they are in."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from rowlift.model.errors import RunError
from rowlift.model.flow import Chunk, Decoded, Sample, Source, Wanted
from rowlift.model.specs import Limits

_CHUNK_BYTES_A_RECORD = 512
"""Chunk bytes per wanted record. A chunk is decoded whole, so it should hold little more."""


class Head(Struct, frozen=True):
    """A chunk that knows where it is from, and gives no more than `records`."""

    chunk: Chunk
    records: int | None
    source: str
    first_line: int

    @property
    def size(self) -> int:
        return self.chunk.size

    def decode(self, columnar: bool) -> Decoded:
        whole = self.chunk.decode(False)
        return whole if self.records is None else _Shortened(whole, self.records)


class _Shortened:
    skipped = 0

    def __init__(self, whole: Decoded, most: int) -> None:
        rows = whole.records if isinstance(whole.records, list) else whole.records.rows()
        readable = [it.line for it in whole.originals(range(min(len(rows), most)))]
        lines = sorted(readable + [original.line for original, _ in whole.unreadable])[:most]
        self.line_count = lines[-1] + 1 if lines else 0
        self.unreadable = [it for it in whole.unreadable if it[0].line < self.line_count][:most]
        self.records = rows[: most - len(self.unreadable)]
        self.replays, self.originals = whole.replays, whole.originals


class FirstRecords:
    """Reads an input's first records once, and serves previews one at a time until released."""

    def __init__(
        self,
        open_source: Callable[[Limits], Source],
        limits: Limits,
        records: int,
        *,
        keep_open: bool = True,
    ) -> None:
        """A database is not kept open, as its chunks hold their rows and its query holds locks."""
        self._keep_open = keep_open
        chunk_bytes = min(records * _CHUNK_BYTES_A_RECORD, limits.chunk_bytes)
        self._open, self._limits = open_source, replace(limits, chunk_bytes=chunk_bytes)
        self._records = records
        self._wanted: Wanted | None = None
        self._source: Source | None = None
        self._first: Sample
        self._items: list[Head | Sample] = []
        self.whole = False
        """Whether the input has no more records than these."""

    @property
    def heads(self) -> list[Head]:
        return [it for it in self._items if isinstance(it, Head)]

    def probe(self, wanted: Wanted) -> Sample:
        if wanted != self._wanted:
            self.release()
            self._source = self._open(self._limits)
            self._first = self._source.probe(wanted)
            self._items, self._wanted = list(self._read(self._source)), wanted
            if not self._keep_open:
                self._source.close()
        return replace(self._first, endless=False)

    def _read(self, source: Source) -> Iterator[Head | Sample]:
        name, line, left = self._first.source, self._first.first_line, self._records
        self.whole = False
        for item in source.chunks():
            if isinstance(item, Sample):
                name, line = item.source, item.first_line
                yield item
                continue
            try:
                decoded = item.decode(False)
            except RunError as error:
                raise error.placed(name, line) from None
            count = len(decoded.records) + len(decoded.unreadable)
            yield Head(item, left if count > left else None, name, 0 if _replays(decoded) else line)
            line, left = line + decoded.line_count, left - count
            # Stop at the first records of a broker, since a quiet one might never send the rest.
            if left <= 0 or (count and self._first.endless):
                return
        self.whole = not self._first.endless

    def chunks(self) -> Iterator[Chunk | Sample]:
        return iter(self._items)

    def ack(self, count: int) -> None:
        """Nothing was delivered, so the source must not move on."""

    def close(self) -> None:
        """Keep the source open, since the next preview may need the file behind a chunk."""

    def release(self) -> None:
        if self._source:
            self._source.close()
        self._source, self._wanted, self._items = None, None, []


def _replays(decoded: Decoded) -> bool:
    """Whether the records are replayed rejects, whose lines are those of the first run's input."""
    originals = decoded.originals([0]) if len(decoded.records) else []
    return any(it.source for it in (*originals, *(it for it, _ in decoded.unreadable[:1])))

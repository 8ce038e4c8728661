"""The first few records of a chunk, as a chunk."""

from __future__ import annotations

from rowlift.model.flow import Chunk, Decoded


class Head:
    def __init__(self, chunk: Chunk, records: int) -> None:
        self._chunk, self._records, self.size = chunk, records, chunk.size

    def decode(self, columnar: bool) -> Decoded:
        return _Shortened(self._chunk.decode(False), self._records)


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

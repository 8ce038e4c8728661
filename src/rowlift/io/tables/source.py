"""The rows of a table's current version."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from rowlift.io.formats.arrow.reading import begin, chunk_weight, held_chunks
from rowlift.io.tables.table import LakeTable, failures
from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Chunk, Sample, Wanted
from rowlift.model.specs import Limits


class TableSource:
    def __init__(self, table: LakeTable, limits: Limits) -> None:
        self._table, self.name, self.limits = table, table.name, limits
        self._items: Iterator[Sample | Chunk] = iter(())

    def probe(self, wanted: Wanted) -> Sample:
        self._items = self._read(wanted)
        sample = next(self._items)
        assert isinstance(sample, Sample)
        return sample

    def _read(self, wanted: Wanted) -> Iterator[Sample | Chunk]:
        table = self._table
        with failures("read", table):
            if (schema := table.schema()) is None:
                cause = f"there is no such {table.format} table"
                raise RunError(cause, "check its name", Place(table.name))
            batches, head, rows = filter(len, table.batches()), [], 0
            for batch in batches:
                head.append(batch)
                if (rows := rows + len(batch)) >= wanted.sample_rows:
                    break
            sample, origin = begin(self, table.format, schema, head, wanted, None)
            yield sample
            # Files of one table may differ in their widths of text, and chunks join their batches.
            alike = (it if it.schema == schema else it.cast(schema) for it in chain(head, batches))
            sized = ((it, it.nbytes) for it in alike)
            yield from held_chunks(origin, sized, chunk_weight(self) // 2)

    def chunks(self) -> Iterator[Chunk | Sample]:
        return self._items

    def ack(self, count: int) -> None:
        """A table that is read whole has no position to move."""

    def close(self) -> None:
        self._items = iter(())

"""What is known of a file but is not in it: the `key=value` folders above it, and its encoding.

Both are added by wrapping the chunks of any format, and are kept with rejects for a replay.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rowlift.model.flow import Chunk, Columnar, Decoded, Original, Sample, Wanted
from rowlift.model.names import respell
from rowlift.model.projection import HINTS, PROJECTION, Hints, projected
from rowlift.model.types import Row

if TYPE_CHECKING:
    from rowlift.model.columns import Table

Partition = dict[str, str | None]

_KEYS = msgspec.json.Decoder(dict[str, msgspec.Raw])


def with_provenance(
    items: Iterable[Sample | Chunk], wanted: Wanted, partition: Partition, encoding: str | None
) -> Iterator[Sample | Chunk]:
    """Add the partition's fields and the encoding to an input. `encoding` is None for UTF-8."""
    partition = dict(zip(respell(list(partition), wanted.names), partition.values(), strict=True))
    for item in items:
        if isinstance(item, Sample):
            # A message is not a record, so it has no fields to add to.
            partition = {} if item.messages else partition
            fill(item.rows, partition)
            columns = item.columns and tuple(dict.fromkeys([*item.columns, *partition]))
            yield replace(item, columns=columns)
        else:
            yield _Chunk(item, partition, encoding) if partition or encoding else item


def fill(rows: Sequence[Row], partition: Partition) -> None:
    """Add the partition's fields to each row, unless the row has its own."""
    for name, value in partition.items():
        for row in rows:
            row.setdefault(name, value)


class _Chunk(Struct, frozen=True):
    inner: Chunk
    partition: Partition
    encoding: str | None

    @property
    def size(self) -> int:
        return self.inner.size

    def decode(self, columnar: bool) -> _Decoded:
        # Fields cannot be added to lines that stay text, or that are not yet decoded.
        with projected(PROJECTION.get(), Hints(HINTS.get().columns)):
            return _Decoded(self.inner.decode(columnar), self.partition, self.encoding)


class _Decoded:
    def __init__(self, inner: Decoded, partition: Partition, encoding: str | None) -> None:
        self._inner, self._partition, self._encoding = inner, partition, encoding
        self.skipped, self.line_count, self.replays = inner.skipped, inner.line_count, inner.replays
        self.unreadable = [(self._noted(it), problem) for it, problem in inner.unreadable]
        self.records: list[Row] | Columnar = inner.records
        if isinstance(self.records, list):
            fill(self.records, partition)
        else:
            self.records = _filled_table(cast("Table", self.records), partition)

    def originals(self, origins: Sequence[int]) -> list[Original]:
        return list(map(self._noted, self._inner.originals(origins)))

    def _noted(self, original: Original) -> Original:
        if original.record is None:
            notes: dict[str, Any] = {"partition": self._partition, "encoding": self._encoding}
            context = (original.context or {}) | {key: it for key, it in notes.items() if it}
            return replace(original, context=context)
        if not self._partition:
            return original
        own = _KEYS.decode(original.record)
        more = {name: value for name, value in self._partition.items() if name not in own}
        return replace(original, record=msgspec.json.encode(own | more))


def _filled_table(table: Table, partition: Partition) -> Table:
    import polars as pl

    from rowlift.model.columns import SeriesColumn, Table

    more = {
        name: SeriesColumn(pl.repeat(value, table.height, dtype=pl.String, eager=True))
        for name, value in partition.items()
        if name not in table.columns
    }
    return Table(table.columns | more, table.height)

"""A step as the source of a run. Each chunk is a block of rows, made where it is decoded."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from rowlift.generate.dataset import Dataset
from rowlift.generate.paths import Fields
from rowlift.generate.tables import AS_TEXT, AS_VALUES, FrameTable, declared, visible
from rowlift.io.formats.json.codec import dumps
from rowlift.model.columns import Table
from rowlift.model.errors import Invalid, Problem
from rowlift.model.flow import Chunk, Original, Replay, Sample, Wanted
from rowlift.model.types import Row

if TYPE_CHECKING:
    import pyarrow as pa

Form = Literal["values", "text", "arrow"]
"""`text` spells timestamps as Data Caterer does, and `arrow` keeps every type exactly."""


def _as_arrow(frame: pl.DataFrame, fields: Fields) -> pa.Table:
    return visible(frame, fields).to_arrow(compat_level=pl.CompatLevel.oldest())


def table_of(frame: pl.DataFrame, fields: Fields, form: Form) -> Table:
    if form != "arrow":
        return FrameTable(visible(frame, fields, AS_TEXT if form == "text" else AS_VALUES))
    from rowlift.io.formats.arrow import column

    return column.table_of(_as_arrow(frame, fields))


class _Made(Struct, frozen=True):
    records: list[Row] | Table
    table: Table
    line_count: int
    unreadable: Sequence[tuple[Original, Problem]] = ()
    skipped: int = 0
    replays: Mapping[int, Replay] = {}

    def originals(self, origins: Sequence[int]) -> list[Original]:
        rows = self.table.take(pl.Series(origins, dtype=pl.UInt32)).rows()
        return list(map(_original, origins, rows))


def _original(line: int, row: Row) -> Original:
    try:
        return Original(line, dumps(row))
    except Invalid:
        return Original(line, raw=repr(row).encode())


class BlockChunk(Struct, frozen=True):
    dataset: Dataset
    step: int
    form: Form
    number: int = 0
    size: int = 0
    """The number of rows."""

    def decode(self, columnar: bool) -> _Made:
        frame = self.dataset.records(self.step).block(self.number)
        table = table_of(frame, self.dataset.written(self.step), self.form)
        if not columnar:
            return _Made(table.rows(), table, table.height)
        # Steps get a plain copy, since changing a `FrameTable` would leave its frame out of date.
        untouched = self.form == "text"
        return _Made(
            table if untouched else Table(dict(table.columns), table.height), table, table.height
        )


class StepSource:
    def __init__(self, dataset: Dataset, step: int, form: Form) -> None:
        self._records, self._first = dataset.records(step), BlockChunk(dataset, step, form)
        self._fields = dataset.written(step)

    def probe(self, wanted: Wanted) -> Sample:
        records, fields, form = self._records, self._fields, self._first.form
        types = {field.name: declared(field.type) for field in fields}
        if form == "arrow":
            from rowlift.io.formats.arrow.types import declared_types

            types = declared_types(_as_arrow(records.rows(0, 0), fields).schema)
        first = records.rows(0, wanted.sample_rows) if wanted.sample_rows else None
        rows = () if first is None else table_of(first, fields, form).rows()
        return Sample(f'step "{records.name}"', tuple(types), types, rows, size=records.count)

    def chunks(self) -> Iterator[Chunk | Sample]:
        count, height = self._records.count, self._records.block_rows
        for number in range(self._records.blocks):
            yield replace(self._first, number=number, size=min(height, count - number * height))

    def ack(self, count: int) -> None:
        """There is nothing to acknowledge, since any block can be made again."""

    def close(self) -> None:
        """The source holds nothing open."""

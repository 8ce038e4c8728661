"""Records as columns of cells, which workers pack in the form that a database loads.

A worker makes a block without knowing the table. The database takes the packed data as it is,
unless a column's type calls for a closer look at the cells.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pickle import PickleBuffer
from typing import TYPE_CHECKING, Any, Self, cast

from msgspec import Struct

from rowlift.io.connectors.sql.column_types import observe_cells
from rowlift.io.connectors.sql.fits import Fit
from rowlift.io.formats.arrow.layout import NOTHING, Seen
from rowlift.io.formats.cell_grid import Texts, grid_of, require_encodable
from rowlift.model.errors import Invalid
from rowlift.model.flow import Columnar, Part, Shape
from rowlift.model.specs import WriteOptions
from rowlift.model.types import Row

if TYPE_CHECKING:
    import polars as pl

    from rowlift.model.columns import Table

PLAIN = WriteOptions()
NO_REFERENCES = 2
"""The last version of marshal that does not look for repeated objects, and so the quickest."""


class BlockField(Struct, frozen=True):
    name: str
    seen: Seen = NOTHING
    each: list[str | None] | None = None
    """The kind of each value, if they differ."""
    absent: frozenset[int] = frozenset()
    """The records that lack the key. Their cells are null."""

    def kind_at(self, position: int) -> str | None:
        """The kind of the value at `position`, which must not be null."""
        return self.each[position] if self.each else next(iter(self.seen.kinds), None)


class Block(Struct):
    """Each database has a subclass, with its own form of the buffer `data`.

    A cell is a value's text as in a CSV file: ISO 8601 for a date, base64 for bytes, and JSON for a
    record or a list.
    """

    data: Any
    fields: tuple[BlockField, ...]
    height: int

    @classmethod
    def pack(cls, fields: Sequence[BlockField], columns: Sequence[Texts]) -> bytes:
        raise NotImplementedError

    @classmethod
    def pack_frame(cls, fields: Sequence[BlockField], frame: pl.DataFrame) -> bytes:
        """Pack a frame of text, integers, floats and booleans, each of which casts to its cell."""
        raise NotImplementedError

    def cells(self, index: int) -> Texts:
        """The cells of one field."""
        raise NotImplementedError

    def fitted(self, index: int, fit: Fit) -> list[Any] | None:
        """What `fit` would make of the field's cells, if the block holds that already."""
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (PickleBuffer(self.data), self.fields, self.height)

    @classmethod
    def of(cls, fields: Sequence[BlockField], columns: Sequence[Texts], height: int) -> Self:
        return cls(cls.pack(fields, columns), tuple(fields), height)


class BlockEncoder(Struct, frozen=True):
    block: type[Block]

    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        if not isinstance(records, list):
            # If the table fails to encode, fall back to rows to find the records at fault.
            with suppress(Invalid, UnicodeEncodeError):
                if (table := cast("Table", records)).columns and len(records):
                    return Part(self._of_table(table), len(records), tuple(table.columns))
            records = records.rows()
        grid = grid_of(records, shape, PLAIN)
        if refused := dict(grid.refused):
            records = [row for position, row in enumerate(records) if position not in refused]
        fields = [_of_rows(name, cells, records) for name, cells in grid.columns.items()]
        block = self.block.of(fields, list(grid.columns.values()), grid.height)
        return Part(block, grid.height, tuple(grid.columns), grid.refused)

    def _of_table(self, table: Table) -> Block:
        import polars as pl

        from rowlift.io.formats.arrow.series import observe_series
        from rowlift.io.formats.text_frame import printable

        require_encodable("".join(table.columns), "utf-8")
        fields = []
        cells: dict[str, pl.Series] = {}
        for name, column in table.columns.items():
            cells[str(len(cells))] = printable(column, PLAIN)
            if (series := column.series()) is None:
                fields.append(BlockField(name, *observe_cells(column.values())))
            else:
                fields.append(BlockField(name, observe_series(series)))
        data = self.block.pack_frame(fields, pl.DataFrame(cells))
        return self.block(data, tuple(fields), table.height)


def _of_rows(name: str, cells: Texts, rows: list[Row]) -> BlockField:
    try:
        return BlockField(name, *observe_cells([row[name] for row in rows]))
    except KeyError:
        # A key that is not text has a cell under its spelling, and goes as text.
        pairs = list(zip(rows, cells, strict=True))
        absent = (at for at, (row, cell) in enumerate(pairs) if cell is None and name not in row)
        values = [row.get(name, cell) for row, cell in pairs]
        return BlockField(name, *observe_cells(values), frozenset(absent))


def replaced(cells: Texts, spellings: dict[str, str]) -> Texts:
    """The cells with some characters escaped, in the order given."""
    whole = "".join(filter(None, cells))
    for character, spelling in spellings.items():
        if character in whole:
            cells = [it and it.replace(character, spelling) for it in cells]
    return cells


def with_replaced(frame: pl.DataFrame, spellings: dict[str, str]) -> pl.DataFrame:
    """`replaced`, for every column of text."""
    import polars as pl

    return frame.with_columns(
        it.str.replace_many(spellings)
        for it in frame.select(pl.col(pl.String)).get_columns()
        if any(map(it.str.join("").item().__contains__, spellings))
    )

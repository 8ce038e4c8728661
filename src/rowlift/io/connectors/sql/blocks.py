"""Records as lines in the text format of Postgres' COPY, with the kind of every value.

Workers make a block without knowing the table. Postgres takes its bytes as they are, unless a
column's type calls for a closer look, and SQLite takes its cells.

The kinds are those of `Type`, split where a database must choose between column types:
`safe_integer` is exact as a double, `timetz` and `datetimetz` have an offset, and `json` is any
record or array.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from pickle import PickleBuffer
from types import NoneType
from typing import TYPE_CHECKING, Any, cast

from msgspec import Struct

from rowlift.io.formats.cell_grid import grid_of, require_encodable
from rowlift.io.formats.json.codec import Number, builtin
from rowlift.model.errors import Invalid
from rowlift.model.flow import Columnar, Part, Shape
from rowlift.model.specs import WriteOptions
from rowlift.model.spelling.nanoseconds import nanoseconds_of
from rowlift.model.types import INTEGER_BITS, KINDS, PYTHON_CLASSES, OutOfRange, Row, Type

if TYPE_CHECKING:
    import polars as pl

    from rowlift.model.columns import Table

NULL = r"\N"
_PLAIN = WriteOptions()
_EXACT_IN_A_FLOAT = 1 << 53
_SPECIAL = {"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"}
_ESCAPED = {"t": "\t", "n": "\n", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "\\": "\\"}
_ESCAPE = re.compile(r"\\(.)")

NUMBERS = frozenset({"safe_integer", "long", "big_integer", "double", "decimal"})
MOMENTS = frozenset({"date", "time", "timetz", "datetime", "datetimetz"})
_KINDS: dict[type, str] = {cls: KINDS[cls] for cls in (str, bool, float, Decimal, date, bytes)}
_KINDS |= {dict: "json", list: "json"}
"""The classes whose values are all of one kind."""


class BlockField(Struct, frozen=True):
    name: str
    kinds: frozenset[str]
    """The kinds of the field's values, leaving out nulls."""
    each: list[str | None] | None = None
    """The kind of each value, if they differ."""
    absent: frozenset[int] = frozenset()
    """The records that lack the key. Their cells are null."""

    def kind_at(self, position: int) -> str | None:
        """The kind of the value at `position`, which must not be null."""
        return self.each[position] if self.each else next(iter(self.kinds), None)


class Block(Struct):
    data: Any
    fields: tuple[BlockField, ...]
    height: int
    _split: tuple[list[str], bool] | None = None

    def cells(self, index: int) -> list[str | None]:
        """The text of one field's values."""
        if not (split := self._split):
            text = str(self.data, "utf-8")
            split = self._split = text.replace("\n", "\t").split("\t")[:-1], "\\" in text
        cells = split[0][index :: len(self.fields)]
        return unescaped(cells) if split[1] else cast(list[str | None], cells)


def declared_kind(declared: Type | None) -> str | None:
    if not declared or declared.kind not in PYTHON_CLASSES:
        return None
    if declared.zone:
        return "datetimetz"
    if declared.kind in INTEGER_BITS:
        return "safe_integer"
    return _KINDS.get(PYTHON_CLASSES[declared.kind], declared.kind)


def unescaped(cells: list[str]) -> list[str | None]:
    return [
        it if "\\" not in it else None if it == NULL else _ESCAPE.sub(_character, it)
        for it in cells
    ]


def _character(escape: re.Match[str]) -> str:
    return _ESCAPED[escape[1]]


def escaped(cells: Sequence[str | None]) -> Sequence[str]:
    whole = "".join(filter(None, cells))
    for character, spelling in _SPECIAL.items():
        if character in whole:
            cells = [it and it.replace(character, spelling) for it in cells]
    return [NULL if it is None else it for it in cells]


def lines_of(columns: Iterable[Sequence[str | None]]) -> bytes:
    return "\n".join([*map("\t".join, zip(*map(escaped, columns), strict=True)), ""]).encode()


class BlockEncoder(Struct, frozen=True):
    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        if not isinstance(records, list):
            # If the table fails to encode, fall back to rows to find the records at fault.
            with suppress(Invalid, UnicodeEncodeError):
                if (table := cast("Table", records)).columns and len(records):
                    return Part(_of_table(table), len(records), tuple(table.columns))
            records = records.rows()
        grid = grid_of(records, shape, _PLAIN)
        if refused := dict(grid.refused):
            records = [row for position, row in enumerate(records) if position not in refused]
        fields = tuple(_of_rows(name, cells, records) for name, cells in grid.columns.items())
        data = PickleBuffer(lines_of(grid.columns.values()))
        return Part(
            Block(data, fields, grid.height), grid.height, tuple(grid.columns), grid.refused
        )


def _of_rows(name: str, cells: list[str | None], rows: list[Row]) -> BlockField:
    try:
        return _field(name, [row[name] for row in rows])
    except KeyError:
        # A key that is not text has a cell under its spelling, and goes as text.
        pairs = list(zip(rows, cells, strict=True))
        absent = (at for at, (row, cell) in enumerate(pairs) if cell is None and name not in row)
        return _field(name, [row.get(name, cell) for row, cell in pairs], frozenset(absent))


def _field(name: str, values: list[Any], absent: frozenset[int] = frozenset()) -> BlockField:
    classes = set(map(type, values)) - {NoneType}
    if classes == {int} and max(map(abs, filter(None, values)), default=0) <= _EXACT_IN_A_FLOAT:
        return BlockField(name, frozenset({"safe_integer"}), None, absent)
    if classes <= _KINDS.keys() and len(kinds := {_KINDS[it] for it in classes}) < 2:
        return BlockField(name, frozenset(kinds), None, absent)
    each = [None if it is None else _KINDS.get(type(it)) or _kind_of(it) for it in values]
    kinds = set(filter(None, each))
    return BlockField(name, frozenset(kinds), each if len(kinds) > 1 else None, absent)


def _kind_of(value: Any) -> str:
    if isinstance(value, dict | list | tuple):
        return "json"
    if isinstance(value, datetime | time):
        # Neither database has a type for nanoseconds.
        if nanoseconds_of(value):
            return "string"
        kind = "datetime" if isinstance(value, datetime) else "time"
        return kind if value.utcoffset() is None else f"{kind}tz"
    if type(value) is OutOfRange:
        return value.kind
    if type(value) is Number:
        return "double" if is_exact(value.text, value) else "decimal"
    if type(value := value if type(value) is int else builtin(value)) is int:
        if abs(value) <= _EXACT_IN_A_FLOAT:
            return "safe_integer"
        return "long" if -(1 << 63) <= value < 1 << 63 else "big_integer"
    return _KINDS.get(type(value), "string")


def is_exact(text: str, number: float) -> bool:
    """Whether the float stands for just the number that the text spells."""
    shortest = float.__repr__(number)
    with suppress(ArithmeticError):
        return shortest == text or Decimal(text) in (Decimal(shortest), Decimal(number))
    return False


def _kind_of_series(series: pl.Series) -> str | None:
    """The kind that all values of the series have, or None if each must be looked at."""
    from rowlift.model.columns.values import DTYPE_KINDS

    kind = DTYPE_KINDS.get(series.dtype) if series.null_count() < len(series) else None
    if kind == "datetime":
        naive = series.struct.field("offset").null_count()
        return {len(series): "datetime", series.null_count(): "datetimetz"}.get(naive)
    if kind == "long":
        small = series.is_between(-_EXACT_IN_A_FLOAT, _EXACT_IN_A_FLOAT).all()
        return "safe_integer" if small else None
    return kind


def _of_table(table: Table) -> Block:
    import polars as pl

    from rowlift.io.formats.text_frame import printable

    require_encodable("".join(table.columns), "utf-8")
    fields = []
    cells: dict[str, pl.Series] = {}
    for name, column in table.columns.items():
        series = column.series()
        cells[str(len(cells))] = printable(column, _PLAIN)
        if series is not None and (kind := _kind_of_series(series)):
            fields.append(BlockField(name, frozenset({kind})))
        else:
            fields.append(_field(name, column.values()))

    frame = pl.DataFrame(cells)
    frame = frame.with_columns(
        it.str.replace_many(_SPECIAL)
        for it in frame.select(pl.col(pl.String)).get_columns()
        if any(map(it.str.join("").item().__contains__, _SPECIAL))
    )
    buffer = io.BytesIO()
    frame.write_csv(
        buffer, include_header=False, separator="\t", null_value=NULL, quote_style="never"
    )
    return Block(PickleBuffer(buffer.getvalue()), tuple(fields), table.height)

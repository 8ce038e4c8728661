"""Rows that Postgres gave in COPY's text format, which workers read."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import replace

from rowlift.io.connectors.sql.json_arrays import SEPARATOR
from rowlift.io.connectors.sql.postgres_copy import NULL, unescaped
from rowlift.io.connectors.sql.rows import RowsChunk, UnreadableValue
from rowlift.io.files.input_file import HeldBytes
from rowlift.io.formats.json.codec import loads
from rowlift.model.errors import Invalid
from rowlift.model.types import OutOfRange

if TYPE_CHECKING:
    import polars as pl

    from rowlift.model.columns import Column

_JSON = ("any", "array")
_JSON_NULL = re.compile(rb"null *[\t\n]|" + SEPARATOR.encode())
_READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("short", "int", "long"), int),
    **dict.fromkeys(("float", "double"), float),
    **dict.fromkeys(_JSON, loads),
    "decimal": Decimal,
    "boolean": "t".__eq__,
    "date": date.fromisoformat,
    # From 3.14, Python reads 24:00:00 as the start of the day, so that value is made to fail.
    "time": lambda text: time.fromisoformat(text.replace("24:00:00", "")),
    **dict.fromkeys(("datetime", "datetimetz"), datetime.fromisoformat),
    "bytes": lambda text: bytes.fromhex(text[2:]),
}


class CopyChunk(RowsChunk, frozen=True):
    def _kinds(self) -> list[str]:
        types = map(self.heading.types.__getitem__, self.heading.names)
        return ["datetimetz" if it.zone else it.kind for it in types]

    def json_nulls(self) -> dict[int, list[str]]:
        nulls: dict[int, list[str]] = {}
        kinds, data = self._kinds(), self.data.read()
        if self.may_be_unreadable() and _JSON_NULL.search(data):
            for line, text in enumerate(bytes(data).split(b"\n")[:-1]):
                for name, kind, cell in zip(
                    self.heading.names, kinds, text.split(b"\t"), strict=True
                ):
                    if kind == "any" and cell.strip() == b"null":
                        nulls.setdefault(line, []).append(name)
                    elif kind == "array" and SEPARATOR.encode() in cell:
                        (noted,) = unescaped([cell.decode()])
                        nulls.setdefault(line, []).append(f"{name}{SEPARATOR}{noted}")
        return nulls

    def may_be_unreadable(self) -> bool:
        return any(kind in _JSON for kind in self._kinds())

    def cells(self) -> list[Sequence[Any]]:
        kinds = self._kinds()
        cells = self.data.read().decode().replace("\n", "\t").split("\t")[:-1]
        columns = (_read(kind, cells[at :: len(kinds)]) for at, kind in enumerate(kinds))
        return list(zip(*columns, strict=True))

    def only(self, lines: Sequence[int]) -> Self:
        every = self.data.read().split(b"\n")
        data = b"\n".join([*map(every.__getitem__, lines), b""])
        return replace(self, data=HeldBytes(data, len(data)), height=len(lines))

    def columns(self) -> list[Column] | None:
        import polars as pl

        if self.may_be_unreadable():
            return None
        kinds = self._kinds()
        lines = pl.Series([self.data.read()[:-1]]).cast(pl.String).str.split("\n").explode()
        texts = lines.str.split_exact("\t", len(kinds) - 1).struct.unnest().get_columns()
        return list(map(_column, kinds, texts))


def _read(kind: str, cells: list[str]) -> list[Any]:
    texts = unescaped(cells)
    if kind == "array":
        texts = [it and it.partition(SEPARATOR)[0] for it in texts]
    if not (read := _READERS.get(kind)):
        return texts
    try:
        return [None if it is None else read(it) for it in texts]
    except ValueError:
        return [None if it is None else _read_or_keep(kind, it) for it in texts]


def _read_or_keep(kind: str, text: str) -> Any:
    try:
        return _READERS[kind](text)
    except Invalid as invalid:
        return UnreadableValue(text.encode(), invalid)
    # What Python has no value for, such as the date infinity, stays text.
    except ValueError:
        return OutOfRange.of(kind, text)


def _column(kind: str, texts: pl.Series) -> Column:
    import polars as pl

    from rowlift.model.columns import SeriesColumn, column_of

    cells = texts.set(texts == NULL, None)
    series = None
    if kind == "string" and not cells.str.contains("\\", literal=True).any():
        series = cells
    elif kind == "boolean":
        series = cells == "t"
    elif _READERS.get(kind) in (int, float):
        series = cells.cast(pl.Int64 if _READERS[kind] is int else pl.Float64, strict=False)
    elif kind == "date" and (cells.str.len_bytes() == len("2000-01-01")).all():
        series = cells.str.to_date("%Y-%m-%d", strict=False)
    if series is not None and series.null_count() == cells.null_count():
        return SeriesColumn(series)
    return column_of(_read(kind, texts.to_list()))

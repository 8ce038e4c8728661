"""Rows of a sheet as records, in a worker."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

from msgspec import Struct

from rowlift.io.formats.arrow.json_text import json_text
from rowlift.model.errors import Problem
from rowlift.model.flow import Columnar, Original, Replay
from rowlift.model.rows import rows_from
from rowlift.model.types import Row

_KINDS = {date: "date", datetime: "datetime", time: "time", timedelta: "duration"}
_LARGEST_WHOLE = float(2**53)


class Fault(Struct, frozen=True):
    """Stands in a row for a cell that has no value to give."""

    shown: str
    code: str
    message: str


def is_blank(cells: Sequence[Any]) -> bool:
    return cells.count(None) + cells.count("") == len(cells)


def with_integers(cells: Iterable[Any]) -> list[Any]:
    """Convert exactly whole numbers to ints, since a sheet has only one kind of number."""
    return [
        int(it) if type(it) is float and it.is_integer() and abs(it) < _LARGEST_WHOLE else it
        for it in cells
    ]


class SheetChunk(Struct, frozen=True):
    columns: tuple[str, ...]
    rows: list[list[Any]]
    size: int

    def decode(self, columnar: bool) -> SheetRows:
        return SheetRows(self, columnar)


class SheetRows:
    replays: Mapping[int, Replay] = {}

    def __init__(self, chunk: SheetChunk, columnar: bool) -> None:
        self._chunk = chunk
        self._lines: list[int] = []
        self.unreadable: list[tuple[Original, Problem]] = []
        self.line_count = len(chunk.rows)
        for line, cells in enumerate(chunk.rows):
            if Fault in map(type, cells):
                named = zip(chunk.columns, cells, strict=True)
                name, fault = next(pair for pair in named if type(pair[1]) is Fault)
                problem = Problem(name, fault.code, fault.message)
                self.unreadable.append((self._original(line), problem))
            elif not is_blank(cells):
                self._lines.append(line)
        self.skipped = self.line_count - len(self._lines) - len(self.unreadable)
        self.records: list[Row] | Columnar
        if columnar and self._lines:
            from rowlift.model.columns import Table, column_of

            rows = [chunk.rows[line] for line in self._lines]
            columns = map(column_of, map(with_integers, zip(*rows, strict=True)))
            self.records = Table(dict(zip(chunk.columns, columns, strict=True)), len(rows))
        else:
            self.records = self.rows()

    def rows(self) -> list[Row]:
        return self._records(self._lines)

    def _records(self, lines: list[int]) -> list[Row]:
        cells = (with_integers(self._chunk.rows[line]) for line in lines)
        return rows_from(self._chunk.columns, cells)

    def originals(self, origins: Sequence[int]) -> list[Original]:
        return [self._original(self._lines[origin]) for origin in origins]

    def _original(self, line: int) -> Original:
        (row,) = self._records([line])
        context: dict[str, Any] = {"format": "xlsx"}
        for name, value in row.items():
            if isinstance(value, Fault):
                context.setdefault("faults", {})[name] = [value.shown, value.code, value.message]
                row[name] = value.shown
            elif kind := _KINDS.get(type(value)):
                context.setdefault("types", {})[name] = kind
        return Original(line, json_text(row).encode(), context=context)

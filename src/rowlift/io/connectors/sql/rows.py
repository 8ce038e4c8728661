"""A query's rows, in chunks that workers decode. A row's line is its number in the result."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from math import isfinite
from typing import TYPE_CHECKING, Any, Self

from msgspec import Struct

from rowlift.io.formats.arrow.json_text import json_bytes
from rowlift.io.formats.json.codec import dumps
from rowlift.io.formats.json.decoded import Rows
from rowlift.model.errors import Invalid, Problem
from rowlift.model.flow import Original
from rowlift.model.rows import rows_from
from rowlift.model.types import KINDS, PYTHON_CLASSES, OutOfRange, Row, Type

if TYPE_CHECKING:
    from rowlift.model.columns import Column

_KINDS = {cls: KINDS[cls] for cls in (bytes, Decimal, date, time, datetime)}
"""The classes that JSON has no form for."""


class Heading(Struct, frozen=True):
    source: str
    names: tuple[str, ...]
    types: dict[str, Type]
    cursor: str | None = None
    """Set for a chunk in which some rows have no usable value in this column, the cursor."""


class RowsChunk(Struct, frozen=True):
    """A chunk of a query's rows. Each database has its own form of `data`."""

    heading: Heading
    data: Any
    height: int
    size: int

    def cells(self) -> list[Sequence[Any]]:
        """Each row's values, as new objects. One that cannot be read is an `UnreadableValue`."""
        raise NotImplementedError

    def only(self, lines: Sequence[int]) -> Self:
        """A chunk of just these rows, which are at least one."""
        raise NotImplementedError

    def columns(self) -> list[Column] | None:
        """The same values as columns, or None unless that is quicker than making rows."""
        return None

    def json_nulls(self) -> dict[int, list[str]]:
        """By line, the JSON columns whose None is JSON's null, and not SQL's."""
        return {}

    def decode(self, columnar: bool) -> Rows:
        names = self.heading.names
        lines: Sequence[int] = range(self.height)
        nulls = self.json_nulls()

        def originals(origins: Sequence[int]) -> list[Original]:
            cells = self.cells()
            return [self._original(lines[it], cells[lines[it]], nulls) for it in origins]

        if columnar and not self.heading.cursor and (columns := self.columns()):
            from rowlift.model.columns import Table

            table = Table(dict(zip(names, columns, strict=True)), self.height)
            return Rows(table, (), self.height, originals)
        cells, unreadable = self.cells(), []
        if self.may_be_unreadable() or self.heading.cursor:
            faults = self._without_cursor(cells) | {
                line: Problem(name, it.invalid.problems[0].code, str(it.invalid))
                for line, row in enumerate(cells)
                for name, it in zip(names, row, strict=True)
                if type(it) is UnreadableValue
            }
            unreadable = [
                (self._original(line, cells[line], nulls), it)
                for line, it in sorted(faults.items())
            ]
            lines = [line for line in lines if line not in faults]
            cells = [cells[line] for line in lines]
        by_origin = {at: nulls[it] for at, it in enumerate(lines) if it in nulls} if nulls else {}
        rows = rows_from(names, cells)
        return Rows(rows, unreadable, self.height, originals, json_nulls=by_origin)

    def may_be_unreadable(self) -> bool:
        return False

    def _without_cursor(self, cells: list[Sequence[Any]]) -> dict[int, Problem]:
        if (name := self.heading.cursor) is None:
            return {}
        cause = f'the cursor "{name}" is null or out of range, so later changes would go unseen'
        problem, at = Problem(name, "required", cause), self.heading.names.index(name)
        return {line: problem for line, row in enumerate(cells) if has_no_order(row[at])}

    def _original(self, line: int, values: Sequence[Any], nulls: dict[int, list[str]]) -> Original:
        names, types = self.heading.names, self.heading.types
        context = _context(names, tuple(map(_kind_of, values, map(types.get, names))))
        if json := [name for name, it in types.items() if it.json]:
            context = context | {"json": json, "json_nulls": nulls.get(line, [])}
        if UnreadableValue not in map(type, values):
            record: Row = dict(zip(names, map(_as_json, values), strict=True))
            return Original(line, dumps(record), context=context)
        # The fault stays in the text, so that a replay rejects it again until it is mended.
        texts = (it.json if type(it) is UnreadableValue else dumps(_as_json(it)) for it in values)
        pairs = map(b"%b:%b".__mod__, zip(map(dumps, names), texts, strict=True))
        return Original(line, raw=b"{%b}" % b",".join(pairs), context=context)


class UnreadableValue(Struct, frozen=True):
    json: bytes
    """The value as JSON, with its fault."""
    invalid: Invalid


def not_utf8(data: bytes) -> UnreadableValue:
    cause = "this text is not UTF-8; mend it, or cast it to bytes in a query"
    return UnreadableValue(
        json_bytes(data.decode(errors="surrogateescape")), Invalid.because("encoding", cause)
    )


def has_no_order(value: Any) -> bool:
    return value is None or value == "" or type(value) is OutOfRange or not _is_finite(value)


def _is_finite(value: Any) -> bool:
    if type(value) is Decimal:
        return value.is_finite()
    return type(value) is not float or isfinite(value)


def _as_json(value: Any) -> Any:
    return value if _is_finite(value) else str(value)


def _kind_of(value: Any, declared: Type | None) -> tuple[str, int]:
    """A value's kind and, for a decimal, its scale."""
    kind = _KINDS.get(type(value)) or (declared.kind if declared else "any")
    if type(value) is OutOfRange:
        return value.kind, 0
    if value is None and declared and declared.zone:
        return "datetimetz", 0
    if type(value) is Decimal and value.is_finite():
        return kind, max(-int(value.as_tuple().exponent), 0)
    if type(value) is float and not isfinite(value):
        return "double", 0
    # SQLite lets any column hold text, which must not be read back as something else.
    return ("string" if type(value) is str and kind != "any" else kind), 0


def _stored_type(kind: str, scale: int) -> Type:
    if kind == "datetimetz":
        return Type("datetime", zone="UTC")
    if kind in ("any", "array"):
        return Type("any")
    return Type(KINDS[PYTHON_CLASSES[kind]], precision=38, scale=scale)


@lru_cache(maxsize=256)
def _context(names: tuple[str, ...], kinds: tuple[tuple[str, int], ...]) -> dict[str, Any]:
    """The types, as the rejects of any typed file have them."""
    import pyarrow as pa

    from rowlift.io.formats.arrow.originals import context_of
    from rowlift.io.formats.arrow.types import arrow_type

    types = (arrow_type(_stored_type(*it)) for it in kinds)
    return context_of(pa.schema(zip(names, types, strict=True)))

"""Records as the cells of a sheet, in a worker. What Excel would alter becomes text."""

from __future__ import annotations

import pickle
import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any

from msgspec import Struct

from rowlift.io.formats.arrow.json_text import with_text_keys
from rowlift.io.formats.blank_rows import BLANK_ROW
from rowlift.io.formats.cells import cell_text
from rowlift.io.formats.column_limit import limit_keys
from rowlift.io.formats.json.codec import Number, builtin
from rowlift.io.formats.moments import DAY, duration_text, has_offset, to_nanos
from rowlift.model.errors import Invalid, Problem
from rowlift.model.flow import Columnar, Part, Shape
from rowlift.model.specs import WriteOptions
from rowlift.model.types import Row

MOST_CHARACTERS = 32_767
MOST_DIGITS = 15
_MOST_PLACES = 30
_SERIAL_OF_1970 = 25_569
_FIRST_SERIAL = 61
"""1 March 1900. Spreadsheets disagree about the days before it."""
_LAST_SERIAL = 2_958_465
_PLAIN = WriteOptions()

Cell = str | bool | int | float | tuple[float, str] | None
"""A pair is a number and its format."""


class SheetEncoder(Struct, frozen=True):
    """Encodes parts whose `data` is a pickled list of rows, with a `Cell` for each column."""

    writes_blanks: bool = False

    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        kept: list[dict[str, Cell]] = []
        refused: list[tuple[int, Problem]] = []
        for position, row in enumerate(records if isinstance(records, list) else records.rows()):
            try:
                cells = _cells(row)
                if not self.writes_blanks and all(it in (None, "") for it in cells.values()):
                    raise Invalid(BLANK_ROW)
                kept.append(cells)
            except Invalid as invalid:
                refused.append((position, invalid.problems[0]))
        names = tuple(dict.fromkeys(chain.from_iterable(kept)))
        limit_keys(names, shape)
        rows = [list(map(row.get, names)) for row in kept]
        return Part(pickle.PickleBuffer(pickle.dumps(rows, 5)), len(rows), names, refused)


def _cells(row: Row) -> dict[str, Cell]:
    if not all(type(name) is str and name.isascii() for name in row):
        row = with_text_keys(row)
    cells = {}
    for name, value in row.items():
        try:
            cells[_fitting(name)] = cell_of(value)
        except Invalid as invalid:
            raise Invalid(*invalid.under(name)) from None
    return cells


def cell_of(value: Any) -> Cell:
    if value is None or type(value) is bool:
        return value
    if isinstance(value, date | time | timedelta):
        return _moment(value)
    if not isinstance(value, dict | list | tuple):
        value = builtin(value)
    kind = type(value)
    if kind is bool or (kind is int and abs(value) < 10**MOST_DIGITS):
        return value  # type: ignore[no-any-return]
    if kind is float and _in_range(value):
        return value  # type: ignore[no-any-return]
    if kind in (Decimal, Number) and (cell := _decimal(value)) is not None:
        return cell
    return _fitting(cell_text(value, _PLAIN) or "")


def _in_range(number: float) -> bool:
    return number == 0 or sys.float_info.min <= abs(number) < 1e308


def _decimal(value: Decimal | Number) -> Cell:
    exact = Decimal(value.text) if isinstance(value, Number) else value
    _, digits, exponent = exact.as_tuple()
    if not isinstance(exponent, int) or not _in_range(number := float(exact)):
        return None
    if len(bytes(digits).rstrip(b"\0")) > MOST_DIGITS or Decimal(repr(number)) != exact:
        return None
    return (number, "0." + "0" * -exponent) if 0 < -exponent <= _MOST_PLACES else number


def _moment(value: date | time | timedelta) -> Cell:
    nanos = to_nanos(value)
    dated = isinstance(value, date)
    serial = (nanos + _SERIAL_OF_1970 * DAY * dated) / DAY
    in_range = _FIRST_SERIAL * dated <= serial < _LAST_SERIAL + 1
    if isinstance(value, timedelta):
        if nanos % 10**6 or not in_range:
            return duration_text(nanos)
        form = "[h]:mm:ss"
    elif nanos % 10**6 or not in_range or has_offset(value):
        return value.isoformat()
    elif isinstance(value, datetime):
        form = "yyyy-mm-dd hh:mm:ss"
    else:
        form = "yyyy-mm-dd" if dated else "hh:mm:ss"
    return serial, form + ".000" if nanos % 10**9 else form


def _fitting(text: str) -> str:
    # Excel counts in UTF-16, where a character may take two places.
    if len(text) > MOST_CHARACTERS // 2 and len(text.encode("utf-16-le")) // 2 > MOST_CHARACTERS:
        cause = f"the text is longer than the {MOST_CHARACTERS:,} characters that a cell holds"
        raise Invalid.because("too_long", cause)
    return text

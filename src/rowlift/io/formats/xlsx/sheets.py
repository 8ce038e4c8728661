"""One sheet of a workbook: which one, and its cells."""

from __future__ import annotations

import os
from collections.abc import Iterator
from datetime import date, datetime, time
from itertools import islice, repeat
from typing import IO, Any

from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from rowlift.io.files.input_file import InputFile
from rowlift.io.formats.cells import cell_text
from rowlift.io.formats.header import HEAD_ROWS, Cells, matches
from rowlift.io.formats.xlsx.chunks import Fault, is_blank, with_integers
from rowlift.io.formats.xlsx.other_workbooks import MARK, prepared, unmarked
from rowlift.io.formats.xlsx.package import Doubts, Package, ZippedParts
from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Wanted
from rowlift.model.names import column_letters, fold
from rowlift.model.specs import WriteOptions

COMPOUND_FILE = bytes.fromhex("d0cf11e0")
"""How an xls workbook starts, and so does any other that has a password."""
_LEAP_DAY_1900 = date(1900, 2, 28)
"""What calamine gives for 29 February 1900, which only Excel has."""


class Sheet:
    def __init__(self, book: CalamineWorkbook, package: Package | None, name: str) -> None:
        self.name, self._doubts = name, package.survey(name) if package else Doubts()
        self._may_have_marks = package is None
        self._grid = book.get_sheet_by_name(name, load_merged_cells=False)
        start, end = self._grid.start, self._grid.end
        corners = [start, end] if start and end else []
        corners += [(row, at) for row, cells in self._doubts.formulas.items() for at in cells]
        self.height = max((row + 1 for row, _ in corners), default=0)
        used = [column for _, column in corners]
        self.columns = range(min(used, default=0), max(used, default=-1) + 1)
        """The columns from the first that has a value to the last, counted from 0."""

    def rows(self) -> Iterator[list[Any]]:
        """Every row from the first of the sheet, with a cell for each of `columns`."""
        start = self._grid.start
        filled = self._grid.iter_rows(preserve_errors=True, empty_as_none=True) if start else None
        before = start[1] - self.columns.start if start else 0
        for row in range(self.height):
            cells: list[Any] = next(filled, []) if filled else []
            if len(cells) < len(self.columns):
                cells[:0] = repeat(None, before)
                cells += repeat(None, len(self.columns) - len(cells))
            for column, value in self._doubts.undated.get(row, {}).items():
                if isinstance(cells[column - self.columns.start], date | time):
                    cells[column - self.columns.start] = value
            doubtful = row in self._doubts.numbers or row in self._doubts.formulas
            if self._may_have_marks:
                doubtful = any(map(_is_marked, cells))
            if doubtful or CellError in map(type, cells):
                cells = [self._checked(row, *it) for it in zip(self.columns, cells, strict=True)]
            yield cells

    def _checked(self, row: int, column: int, value: Any) -> Any:
        number = self._doubts.numbers.get(row, {}).get(column, "")
        formula = self._doubts.formulas.get(row, {}).get(column)
        if _is_marked(value):
            value, formula = unmarked(value)
        if isinstance(value, CellError):
            fault = value.value, "cell_error", f"has the error {value.value}"
        elif formula:
            cause = "has a formula with no saved result; open the file in a spreadsheet and save it"
            fault = formula, "uncalculated", cause
        elif number and _is_no_date(value):
            fault = number, "cell_error", f"is formatted as a date, but {number} is not one"
        else:
            whole = type(value) is float and number.lstrip("-").isdigit()
            return int(number) if whole else value
        shown, code, cause = fault
        return Fault(shown, code, f"cell {column_letters(column)}{row + 1} {cause}")

    def head(self, skip: int) -> list[tuple[int, Cells]]:
        """The first rows that are not blank, as text, with their numbers."""
        numbered = islice(enumerate(self.rows(), 1), skip, None)
        filled = ((line, cells) for line, cells in numbered if not is_blank(cells))
        return [
            (line, list(map(_text, with_integers(it)))) for line, it in islice(filled, HEAD_ROWS)
        ]


def _is_marked(value: Any) -> bool:
    return type(value) is str and value.startswith(MARK)


def _is_no_date(value: Any) -> bool:
    day = value.date() if isinstance(value, datetime) else value
    return isinstance(value, time) or day == _LEAP_DAY_1900


def _text(value: Any) -> str | None:
    return value.shown if isinstance(value, Fault) else cell_text(value, WriteOptions())


def open_sheet(data: IO[bytes], file: InputFile, wanted: Wanted) -> Sheet:
    package = None
    # Programs often give a workbook the wrong suffix, so its content decides what it is.
    if os.pread(data.fileno(), len(COMPOUND_FILE), 0) != COMPOUND_FILE:
        zipped = ZippedParts(data, file.limits, file.name)
        if zipped.parts.keys() & {"content.xml", "xl/workbook.bin"}:
            data = prepared(data, zipped)
        else:
            package = Package(data, file.limits, file.name)
    data.seek(0)
    with CalamineWorkbook.from_filelike(data) as book:
        sheets = [it for it in book.sheets_metadata if it.typ == SheetTypeEnum.WorkSheet]
        names = [it.name for it in sheets]
        if file.options.sheet is not None:
            return Sheet(book, package, _named(file.options.sheet, names, file.name))
        shown = [it.name for it in sheets if it.visible == SheetVisibleEnum.Visible]
        return _likeliest((Sheet(book, package, name) for name in shown or names), file, wanted)


def _named(sheet: str | int, names: list[str], source: str) -> str:
    if isinstance(sheet, str):
        for name in sorted(names, key=lambda name: name != sheet):
            if fold(name) == fold(sheet):
                return name
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    # YAML reads the name of a sheet called 2024 as a number.
    if str(sheet) in names:
        return str(sheet)
    fix = f"set input.sheet to one of {_listed(names)}, or to a number from 1"
    raise RunError(f'it has no sheet "{sheet}"', fix, Place(source))


def _likeliest(sheets: Iterator[Sheet], file: InputFile, wanted: Wanted) -> Sheet:
    """The only sheet with cells, or else the only one with the most of the pipeline's names."""
    best, top = None, -2
    tied: list[str] = []
    for sheet in sheets:
        score = max((matches(cells, wanted) for _, cells in sheet.head(0)), default=-1)
        if score > top:
            best, top, tied = sheet, score, []
        if score == top >= 0:
            tied.append(sheet.name)
    if best is None:
        raise ValueError("it has no worksheet")
    if len(tied) > 1:
        cause = f"the records could be on any of the sheets {_listed(tied)}"
        raise RunError(cause, "set input.sheet to the name of one", Place(file.name))
    return best


def _listed(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)

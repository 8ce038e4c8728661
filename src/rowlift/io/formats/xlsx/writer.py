"""Writes a workbook of one sheet. Rows are spooled, since the header needs the last record."""

from __future__ import annotations

import pickle
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache
from io import BytesIO
from typing import IO, Any

from rowlift.io.files.output_file import FileSink, OutputFile
from rowlift.io.formats.xlsx.cells import Cell, SheetEncoder
from rowlift.model.errors import PipelineError, Place, RunError
from rowlift.model.flow import Part, Shape

MOST_ROWS = 1 << 20
MOST_COLUMNS = 1 << 14
_SHEET_NAME = re.compile(r"(?!')[^\[\]:*?/\\\x00-\x1f]{1,31}(?<!')")
_UNSAFE = re.compile(r"_(?=x[0-9A-Fa-f]{4})|[\x00-\x08\x0b-\x1f\ufffe\uffff]")
_NARROWEST, _WIDEST = 10, 50


class _Exact(float):
    """A float that keeps all its digits. XlsxWriter formats 16, and some doubles need 17."""

    def __format__(self, spec: str) -> str:
        return float.__repr__(self)


def _escaped(text: object) -> str:
    """Escape text for a cell. XlsxWriter's own escaping alters text such as `_x0041_x0042_`."""
    return _UNSAFE.sub(lambda found: f"_x{ord(found[0]):04X}_", str(text))


class _Lent:
    """A file that can be swapped for another behind its borrower's back.

    After a failure XlsxWriter leaves its zip open, and that writes again when it is collected.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file

    def __getattr__(self, name: str) -> Any:
        return getattr(self.file, name)


class SheetSink(FileSink):
    def __init__(self, file: OutputFile, shape: Shape) -> None:
        super().__init__(file)
        self.encoder = SheetEncoder(file.options.blank_rows == "write")
        # Even a pipe gets nothing until the end.
        self.immediate = False
        self._expected = shape.columns
        self._columns: dict[str, int] = {}
        self._rows = int(file.options.header)
        self._spool = file.spool()

    def set_columns(self, names: Sequence[str]) -> None:
        self._columns = {name: at for at, name in enumerate(names)}

    def write(self, part: Part) -> None:
        positions = [self._columns.setdefault(name, len(self._columns)) for name in part.columns]
        self._rows += part.count
        self._check_size()
        self._spool.add((positions, part.data))

    def _check_size(self) -> None:
        sizes = (self._rows, MOST_ROWS, "rows"), (len(self._columns), MOST_COLUMNS, "columns")
        for count, most, what in sizes:
            if count > most:
                cause = f"the records need more than the {most:,} {what} that a sheet holds"
                raise RunError(cause, "write CSV or Parquet", Place(self.file.name))

    def _spooled(self) -> Iterator[Iterator[tuple[int, Cell]]]:
        for positions, data in self._spool:
            for cells in pickle.loads(data):
                yield zip(positions, cells, strict=True)

    def finish(self) -> None:
        from xlsxwriter import Workbook
        from xlsxwriter.exceptions import FileCreateError

        # The zip is built in a file that can seek, or its bytes would differ on a pipe.
        with (
            self._spool,
            tempfile.TemporaryFile(dir=self.file.scratch_folder) as packed,
            tempfile.TemporaryDirectory() as folder,
        ):
            lent = _Lent(packed)
            book = Workbook(lent, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
            book.set_properties({"created": datetime(1980, 1, 31)})
            self._fill(book, book.add_worksheet(self.file.options.sheet))
            try:
                book.close()
            except FileCreateError as error:
                raise error.args[0] from None
            finally:
                lent.file = BytesIO()
            packed.seek(0)
            shutil.copyfileobj(packed, self.file)

    def _fill(self, book: Any, sheet: Any) -> None:
        names, header = list(self._columns or self._expected), self.file.options.header
        sheet._escape_control_characters = _escaped
        style = cache(lambda form: book.add_format({"num_format": form}))
        widths = [max(len(name) * header, _NARROWEST) for name in names]
        if header:
            bold = book.add_format({"bold": True})
            for column, name in enumerate(names):
                sheet.write_string(0, column, name, bold)
            sheet.freeze_panes(1, 0)
        # Formats are numbered as they are first written, which is row by row and left to right.
        for row, cells in enumerate(self._spooled(), header):
            for column, cell in cells:
                if isinstance(cell, str):
                    sheet.write_string(row, column, cell)
                    widths[column] = max(widths[column], len(cell))
                elif isinstance(cell, bool):
                    sheet.write_boolean(row, column, cell)
                elif isinstance(cell, int):
                    # Left to itself, Excel shows a long id as 1.23457E+11.
                    long = abs(cell) >= 10**9
                    sheet.write_number(row, column, cell, style("0") if long else None)
                    widths[column] = max(widths[column], 16 * long)
                elif isinstance(cell, float):
                    sheet.write_number(row, column, _Exact(cell))
                elif cell:
                    sheet.write_number(row, column, _Exact(cell[0]), style(cell[1]))
                    widths[column] = max(widths[column], len(cell[1]), len(f"{cell[0]:.0f}") + 4)
        for column, width in enumerate(widths):
            sheet.set_column(column, column, min(width, _WIDEST) + 1)

    def abort(self) -> None:
        self._spool.close()
        super().abort()


def write(file: OutputFile, shape: Shape) -> SheetSink:
    name = file.options.sheet
    if name is not None and not _SHEET_NAME.fullmatch(name):
        fix = "use 1 to 31 characters, with none of [ ] : * ? / \\ and no ' at either end"
        raise PipelineError(f'a sheet cannot be called "{name}"', fix)
    return SheetSink(file, shape)

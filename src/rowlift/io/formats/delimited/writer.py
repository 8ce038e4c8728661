"""Writing CSV and TSV.

Each part is written as it comes, in its own columns. If any turns out to differ from the final
header, one more pass lays those parts out again. An output that cannot be taken back is spooled
first, unless its columns are known to be fixed.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import IO

from msgspec import Struct

from rowlift.io.files.output_file import FileSink, OutputFile
from rowlift.io.formats.cell_grid import require_header_encodable
from rowlift.io.formats.cells import line_end_of
from rowlift.io.formats.delimited.dialect import delimiter_of
from rowlift.io.formats.delimited.encoder import DelimitedEncoder
from rowlift.io.formats.delimited.records import split_lines
from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Part, Shape


class _Written(Struct, frozen=True):
    size: int
    count: int
    columns: tuple[str, ...]


class DelimitedSink(FileSink):
    def __init__(self, file: OutputFile, shape: Shape) -> None:
        super().__init__(file)
        options = file.options
        delimiter = delimiter_of(options.delimiter, options.format)
        self.encoder = DelimitedEncoder(options, delimiter, line_end_of(options))
        self._shape = shape
        self._spool = None if file.rewindable or shape.fixed else file.spool()
        self._columns: dict[str, None] = {}
        self._header_size: int | None = None
        self._parts: list[_Written] = []
        self.immediate = file.immediate and self._spool is None

    def write(self, part: Part) -> None:
        if not part.count:
            return
        data = memoryview(part.data)
        if self._header_size is None and self._spool is None:
            self._columns = dict.fromkeys(part.columns)
            self._header_size = self._write_header(part.columns)
        written = _Written(data.nbytes, part.count, part.columns)
        if self._spool is None and not self.file.rewindable:
            self._write_final(data, written)
            return
        self._columns.update(dict.fromkeys(part.columns))
        self._parts.append(written)
        if self._spool is None:
            self.file.write_text(data)
        else:
            with self.file.failures():
                self._spool.write(data)

    def finish(self) -> None:
        columns = tuple(self._columns)
        if self._header_size is None and not self._parts:
            self._write_header(self._shape.columns)
        elif self._spool is not None:
            self._copy(self._spool, 0)
        elif any(part.columns != columns for part in self._parts):
            with self.file.restart() as old:
                self._copy(old, self._header_size or 0)
        self._close_spool()

    def abort(self) -> None:
        self._close_spool()
        super().abort()

    def _close_spool(self) -> None:
        if self._spool is not None:
            # On a full disk, closing fails again on what could not be flushed.
            with suppress(OSError):
                self._spool.close()

    def _copy(self, source: IO[bytes], start: int) -> None:
        source.seek(start)
        self._write_header(tuple(self._columns))
        for part in self._parts:
            self._write_final(memoryview(source.read(part.size)), part)

    def _write_header(self, names: Sequence[str]) -> int:
        if not (names and self.file.options.header):
            return 0
        require_header_encodable(names, self.file)
        header = self.encoder.header(names)
        self.file.write_text(header)
        return len(header)

    def _write_final(self, data: memoryview, part: _Written) -> None:
        if part.columns == tuple(self._columns):
            self.file.write_text(data)
            return
        if late := [name for name in part.columns if name not in self._columns]:
            raise RunError(
                f'the field "{late[0]}" appeared after the header was written',
                "write to an uncompressed UTF-8 file, whose header can grow",
                Place(self.file.name),
            )
        cells = split_lines(str(data, "utf-8"), self.encoder.delimiter)
        found = {name: cells[at :: len(part.columns)] for at, name in enumerate(part.columns)}
        absent = [""] * part.count
        columns = [found.get(name, absent) for name in self._columns]
        self.file.write_text(self.encoder.lines(columns, part.count))


def write(file: OutputFile, shape: Shape) -> DelimitedSink:
    return DelimitedSink(file, shape)

"""Writing CSV and TSV.

Each part is written as it comes, in its own columns. If any turns out to differ from the final
header, one more pass lays those parts out again. An output that cannot be taken back is spooled
first, unless its columns are known to be fixed.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pickle import PickleBuffer
from typing import Any

from msgspec import Struct

from rowlift.io.files.file_buffer import WORTH_A_FILE
from rowlift.io.files.output_file import FileSink, OutputFile
from rowlift.io.files.tasks import OrderedTasks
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
        self._tasks = OrderedTasks[Any](file.write_text)
        self.immediate = file.immediate and self._spool is None

    def set_columns(self, names: Sequence[str]) -> None:
        self._columns = dict.fromkeys(names)

    def write(self, part: Part) -> None:
        if not part.count:
            return
        data = memoryview(part.data)
        if self._header_size is None and self._spool is None:
            self._columns = self._columns or dict.fromkeys(part.columns)
            self._header_size = self._write_header(tuple(self._columns))
        written = _Written(data.nbytes, part.count, part.columns)
        if self._spool is None and not self.file.rewindable:
            self._write_final(data, written)
            self._tasks.finish()
            return
        self._columns.update(dict.fromkeys(part.columns))
        self._parts.append(written)
        if self._spool is None:
            self.file.write_text(data)
        else:
            self._spool.add(PickleBuffer(data))

    def finish(self) -> None:
        columns = tuple(self._columns)
        if self._header_size is None and not self._parts:
            self._write_header(self._shape.columns)
        elif self._spool is not None:
            self._copy(self._spool.drain())
        elif any(part.columns != columns for part in self._parts):
            with self.file.restart() as old:
                old.seek(self._header_size or 0)
                self._copy(old.read(part.size) for part in self._parts)
        if self._spool is not None:
            self._spool.close()

    def abort(self) -> None:
        self._tasks.cancel()
        if self._spool is not None:
            self._spool.close()
        super().abort()

    def _copy(self, bodies: Iterable[Any]) -> None:
        self._write_header(tuple(self._columns))
        for body, part in zip(bodies, self._parts, strict=True):
            self._write_final(memoryview(body), part)
        self._tasks.finish()

    def _write_header(self, names: Sequence[str]) -> int:
        if not (names and self.file.options.header):
            return 0
        require_header_encodable(names, self.file)
        header = self.encoder.header(names)
        self.file.write_text(header)
        return len(header)

    def _write_final(self, data: memoryview, part: _Written) -> None:
        if part.columns == tuple(self._columns):
            self._tasks.finish()
            self.file.write_text(data)
            return
        if late := [name for name in part.columns if name not in self._columns]:
            raise RunError(
                f'the field "{late[0]}" appeared after the header was written',
                "write to an uncompressed UTF-8 file, whose header can grow",
                Place(self.file.name),
            )
        workers = self.file.workers if data.nbytes >= WORTH_A_FILE else None
        arguments = self.encoder, PickleBuffer(data), part, tuple(self._columns)
        self._tasks.add(workers, _laid_out, *arguments)


def _laid_out(
    encoder: DelimitedEncoder, data: Any, part: _Written, names: tuple[str, ...]
) -> PickleBuffer:
    """The part's lines with a cell for each of these names."""
    cells = split_lines(str(data, "utf-8"), encoder.delimiter)
    found = {name: cells[at :: len(part.columns)] for at, name in enumerate(part.columns)}
    absent = [""] * part.count
    return PickleBuffer(encoder.lines([found.get(name, absent) for name in names], part.count))


def write(file: OutputFile, shape: Shape) -> DelimitedSink:
    return DelimitedSink(file, shape)

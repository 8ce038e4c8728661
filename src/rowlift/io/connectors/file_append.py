"""A file as the destination of records that never end, where nothing can wait for the last one."""

from __future__ import annotations

import codecs
import csv
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

from rowlift.io.connectors.file_lines import GrowingFile, write_all
from rowlift.io.files.appending import size_of
from rowlift.io.files.compression import compression_of
from rowlift.io.formats.cells import line_end_of
from rowlift.io.formats.delimited.dialect import delimiter_of
from rowlift.io.formats.delimited.encoder import DelimitedEncoder
from rowlift.io.formats.delimited.records import split_lines
from rowlift.io.formats.json.codec import loads
from rowlift.io.formats.json.writer import JsonEncoder
from rowlift.model.delivery import Refusal
from rowlift.model.errors import Invalid, PipelineError, Place, Problem, RunError
from rowlift.model.flow import Part, Sink
from rowlift.model.specs import Limits, WriteOptions


def open_appending(
    path: str, options: WriteOptions, limits: Limits, endless: bool = True
) -> Appending:
    """Open a sink that appends. The file is not touched before the first record."""
    place = Place("standard output" if path == "-" else path)
    cause = "records that never end" if endless else "the records of an incremental run"
    cause += " cannot be added to"
    if options.format not in ("jsonl", "csv", "tsv"):
        fix = "write JSON Lines or CSV; or end the path with / for a folder of parts"
        fix += "; or for one full run, use --set input.incremental=false" * (not endless)
        raise PipelineError(f"{cause} the format {options.format}", fix, place)
    if compression_of(path, options.compression):
        raise PipelineError(f"{cause} a compressed file", "write it uncompressed", place)
    if '"\n'.encode(options.encoding) != b'"\n':
        raise PipelineError(f"{cause} a file in {options.encoding}", "write it in utf-8", place)
    if options.format == "jsonl":
        return _JsonLines(path, options, limits)
    return _Delimited(path, options)


class _Stream:
    """Standard output, a pipe or a device."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._file: BinaryIO | None = None

    @contextmanager
    def locked(self) -> Iterator[BinaryIO]:
        try:
            if self._file is None:
                standard = self._path == "-"
                self._file = open(1 if standard else self._path, "ab", 0, closefd=not standard)
            yield self._file
        except BrokenPipeError:
            raise
        except OSError as error:
            fix = "check the path, its permissions and the free space"
            raise RunError(f"cannot write: {error.strerror}", fix, Place(self._path)) from None

    def close(self) -> None:
        if self._file:
            self._file.close()


class Appending(Sink):
    immediate = True

    def __init__(self, path: str, options: WriteOptions) -> None:
        self._path, self._options = path, options
        self._target: _Stream | GrowingFile
        named = path.startswith(("/dev/fd/", "/dev/std", "/proc/"))
        if path == "-" or named or (os.path.exists(path) and not os.path.isfile(path)):
            self._target = _Stream(path)
        else:
            line_end, quotes = line_end_of(options).encode(), options.format != "jsonl"
            self._target = GrowingFile(path, line_end, self._is_whole, quotes=quotes)

    def divert(self, staged: str) -> None:
        """Write to another file from now on, whose lines the caller will add to this one."""
        self._target.close()
        self._target = _Stream(staged)
        if size_of(self._path):
            with open(self._path, "rb") as file:
                if file.seek(-1, os.SEEK_END) and file.read(1) != b"\n":
                    fix = "end its last line, or remove it if it is incomplete"
                    raise RunError("the file ends in the middle of a line", fix, Place(self._path))

    @property
    def is_file(self) -> bool:
        return isinstance(self._target, GrowingFile)

    def _is_whole(self, line: bytes) -> bool:
        raise NotImplementedError

    def _encoded(self, utf8: bytes) -> bytes:
        encoding = self._options.encoding
        return utf8 if encoding == "utf-8" else utf8.decode().encode(encoding)

    def prepare(self) -> None:
        """Nothing is left to prepare, since each write was durable when it returned."""

    def commit(self) -> None:
        self._target.close()

    def abort(self) -> None:
        self.commit()


class _JsonLines(Appending):
    def __init__(self, path: str, options: WriteOptions, limits: Limits) -> None:
        super().__init__(path, options)
        encoding = codecs.lookup(options.encoding).name
        self.encoder = JsonEncoder(line_end_of(options).encode(), encoding, limits.nesting)

    def write(self, part: Part) -> None:
        if part.count:
            with self._target.locked() as file:
                write_all(file, self._encoded(bytes(part.data)))

    def _is_whole(self, line: bytes) -> bool:
        try:
            loads(line.decode(self._options.encoding, "replace"))
        except Invalid:
            return False
        return True


class _Delimited(Appending):
    """Appends CSV or TSV, with the columns of the file's header or else of the first records."""

    refuses = True

    def __init__(self, path: str, options: WriteOptions) -> None:
        super().__init__(path, options)
        delimiter = delimiter_of(options.delimiter, options.format)
        self.encoder = DelimitedEncoder(options, delimiter, line_end_of(options))
        self._columns: tuple[str, ...] = ()

    def divert(self, staged: str) -> None:
        super().divert(staged)
        if self._options.header:
            self._columns = self._header() if size_of(self._path) else ()

    def write(self, part: Part) -> Sequence[Refusal]:
        if not part.count:
            return ()
        with self._target.locked() as file:
            on_disk, header = isinstance(self._target, GrowingFile), b""
            begun = file.seek(0, os.SEEK_END) > 0 if on_disk else bool(self._columns)
            if begun and on_disk and self._options.header:
                self._columns = self._header()
            self._columns = self._columns or part.columns
            if not begun and self._columns and self._options.header:
                header = self.encoder.header(self._columns)
            data, refusals = self._aligned(part)
            write_all(file, self._encoded(header + data))
        return refusals

    def _header(self) -> tuple[str, ...]:
        name = codecs.lookup(self._options.encoding).name
        encoding = "utf-8-sig" if name == "utf-8" else name
        with open(self._path, encoding=encoding, errors="replace", newline="") as file:
            try:
                return tuple(next(csv.reader(file, delimiter=self.encoder.delimiter)))
            except csv.Error as error:
                cause, fix = f"cannot read the header: {error}", "name a new file"
                raise RunError(cause, fix, Place(self._path)) from None

    def _is_whole(self, line: bytes) -> bool:
        text = line.decode(self._options.encoding, "replace")
        try:
            cells = next(csv.reader([text], delimiter=self.encoder.delimiter, strict=True))
        except csv.Error:
            return False
        return len(cells) >= len(self._header())

    def _aligned(self, part: Part) -> tuple[bytes, list[Refusal]]:
        if not self._columns:
            empty = Problem(None, "unwritable", "a record with no fields cannot begin a CSV file")
            return b"", [Refusal(position, empty) for position in range(part.count)]
        if part.columns == self._columns:
            return bytes(part.data), []
        cells = split_lines(str(part.data, "utf-8"), self.encoder.delimiter)
        found = {name: cells[at :: len(part.columns)] for at, name in enumerate(part.columns)}
        late: dict[int, Problem] = {}
        for name in (it for it in part.columns if it not in self._columns):
            cause = f'the file has no column "{name}"; start a new file, or write JSON Lines'
            problem = Problem(name, "unknown_column", cause)
            late = {at: problem for at, cell in enumerate(found[name]) if cell} | late
        kept = [at for at in range(part.count) if at not in late]
        columns = [
            [found[name][at] for at in kept] if name in found else [""] * len(kept)
            for name in self._columns
        ]
        return self.encoder.lines(columns, len(kept)), [Refusal(*it) for it in sorted(late.items())]

"""A text file, or a folder's parts, as a source of records that stay text, and a sink for them."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property, partial
from itertools import accumulate
from pickle import PickleBuffer
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rowlift.engine.line_lane import LineBatch
from rowlift.engine.watch import IDLE, OP, RECORD, Mark
from rowlift.io.files.input_file import InputFile, Piece
from rowlift.io.files.output_file import FileSink, OutputFile
from rowlift.io.formats.delimited.dialect import DELIMITERS, Dialect, delimiter_of
from rowlift.io.formats.registry import DELIMITED
from rowlift.io.formats.text_table import (
    LINE_END,
    count_lines,
    last_line_end,
    start_text,
    with_newlines,
)
from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Part, Sample, Shape, Wanted
from rowlift.model.specs import MIB, WriteOptions
from rowlift.runtime.lastmile.orders import OriginalFile

CHUNK_BYTES = 2 * MIB
BATCH_BYTES = 1 << 17
"""A batch of this size stays in the processor's cache from decoding to encoding."""


class LineChunk(Struct, frozen=True):
    piece: Piece
    original: OriginalFile
    """The original, cut down to its first part that has records, which shows the dialect."""
    drops_header: bool = False

    @property
    def size(self) -> int:
        return self.piece.size

    def batches(self, line: int = 1, size: int = 0) -> Iterator[LineBatch]:
        """Yield batches of about `size` bytes. `line` is the number of the chunk's first line."""
        data, start = self.piece.read(), 0
        while start < len(data):
            line_end = LINE_END.search(data, start + (size or BATCH_BYTES))
            stop = line_end.end() if line_end else len(data)
            if _has_only_lines(self.original, data, start, stop):
                records = _lines_of(self._decoded(data, start, stop, line))
                lines: Any = range(line, line + len(records))
            else:
                text = self._decoded(data, start, stop := len(data), line)
                records = _csv_records(text, _dialect_of(self.original))
                lines = list(
                    accumulate((count_lines(it) or 1 for it in records[:-1]), initial=line)
                )
            line = lines[-1] + (count_lines(records[-1]) or 1)
            if self.drops_header and not start:
                lines, records = lines[1:], records[1:]
            yield LineBatch(lines, records, line)
            start = stop

    def _decoded(self, data: bytes, start: int, stop: int, line: int) -> str:
        try:
            return str(memoryview(data)[start:stop], "utf-8")
        except UnicodeDecodeError as error:
            at, encoding = start + error.start, self.original.options.encoding
            cause = f"byte 0x{data[at]:02X} is not text in {encoding}"
            place = Place("", line + len(LINE_END.findall(data, start, at)))
            raise RunError(cause, "name the file's own encoding, such as cp1252", place) from None


class LineSource:
    """The parts in order, with no header but the first part's."""

    def __init__(self, original: OriginalFile, *, skip_header: bool = False) -> None:
        self.original, self.options = original, original.options
        self.skip_header = skip_header
        """Whether the header is to reach the result as it is, and so is in no chunk."""
        self.line_end = "\n"
        """The line ending of the first line, which the result uses too."""
        self.marked = False
        """Whether the text starts with a byte-order mark."""
        self.ends_line = True
        """Whether a line end follows the last part that has been read."""
        self.repeating_header: set[int] = set()
        """The parts whose header has been left out."""
        self.header: str | None = None
        self._first_part, self._sampled = 0, original
        for part in range(len(original.parts)):
            if self._learn_from(part):
                break

    def _learn_from(self, part: int) -> bool:
        """Learn the file's conventions from a part. Returns False if the part is empty."""
        with closing(self._open(part, BATCH_BYTES)) as file:
            if codecs.lookup(self.options.encoding).name == "utf-8":
                self.marked = file.peek(len(codecs.BOM_UTF8)).startswith(codecs.BOM_UTF8)
            if (piece := next(self._pieces(file), None)) is None:
                return False
            if end := LINE_END.search(piece.read()):
                self.line_end = end[0].decode()
        self._first_part = part
        self._sampled = replace(self.original, parts=self.original.parts[part : part + 1])
        self.header = self._first_record(piece, part) if self.options.header else None
        return True

    @cached_property
    def dialect(self) -> Dialect:
        return _dialect_of(self.original)

    def probe(self, wanted: Wanted) -> Sample:
        return Sample(self.original.name_of(0))

    def chunks(self) -> Iterator[Any]:
        for part in range(len(self.original.parts)):
            if part:
                yield Sample(self.original.name_of(part))
            yield from self._chunks_of(part, header=not self.skip_header)

    def ack(self, count: int) -> None:
        return

    def close(self) -> None:
        return

    def _chunks_of(self, part: int, *, header: bool) -> Iterator[LineChunk]:
        """Yield a part's chunks. With `header`, the first part keeps its header."""
        last = None
        with closing(self._open(part, CHUNK_BYTES)) as file:
            for piece in self._pieces(file):
                drops_header = False
                if last is None and self.header is not None:
                    drops_header = not header or part != self._first_part
                    self._check_header(piece, part)
                yield LineChunk(last := piece, self._sampled, drops_header)
        if last:
            self.ends_line = last.read()[-1] in b"\r\n"

    def _check_header(self, piece: Piece, part: int) -> None:
        if part == self._first_part:
            return
        if self._first_record(piece, part) != self.header:
            cause = "the header is not that of the parts before it"
            fix = "transform them apart, or give --no-header if they have none"
            raise RunError(cause, fix, Place(self.original.name_of(part), 1))
        self.repeating_header.add(part)

    def _first_record(self, piece: Piece, part: int) -> str:
        try:
            return next(LineChunk(piece, self._sampled).batches(size=1)).records[0]
        except RunError as error:
            raise error.placed(self.original.name_of(part), 1) from None

    def _open(self, part: int, size: int) -> InputFile:
        limits = replace(self.original.limits, chunk_bytes=size)
        file = InputFile(self.original.parts[part], self.options, limits)
        file.name = self.original.name_of(part)
        return file

    def _pieces(self, file: InputFile) -> Iterator[Piece]:
        start_text(file)
        return file.pieces(partial(self._boundary, file), self._end_in_tail, any_line=True)

    def _end_in_tail(self, data: Any) -> int:
        """The end of a record in bytes that start anywhere, whatever the delimiter; or 0."""
        if self.options.format not in DELIMITED:
            return last_line_end(data, len(data))
        if b'"' not in data:
            return 0
        from rowlift.io.formats.delimited.cuts import cut_in_tail

        ends = {cut_in_tail(data, Dialect(it, spaced=True)) for it in _delimiters(self.original)}
        return ends.pop() if len(ends) == 1 else 0

    def _boundary(self, file: InputFile, data: bytearray, at_limit: bool) -> int:
        if end := self._end_in_tail(data):
            return end
        # Finding the dialect can fail, so it is left alone where it makes no difference.
        if _has_only_lines(self.original, data, 0, len(data)):
            return last_line_end(data, len(data))
        from rowlift.io.formats.delimited.cuts import cut

        at_end = not at_limit and file.ended and len(data) == len(file.peek(0))
        return cut(data, self.dialect, at_limit=at_limit, at_end=at_end)


class TextRecords(LineSource):
    """Reads the whole original in one task, and notes each part and line in `mark`."""

    def __init__(self, original: OriginalFile, mark: Mark, *, skip_header: bool = False) -> None:
        super().__init__(original, skip_header=skip_header)
        self.mark, self.delimited = mark, self.options.format in DELIMITED

    def __iter__(self) -> Iterator[str]:
        """The records after the header."""
        mark = self.mark
        for lines, records, _ in self.batches():
            for mark[RECORD], record in zip(lines, records, strict=True):
                yield record

    def batches(self, *, header: bool = False) -> Iterator[LineBatch]:
        """Yield the batches of every part. With `header`, the header is the first record."""
        for part in range(len(self.original.parts)):
            self.mark[OP], self.mark[RECORD], line = part, 1, 1
            try:
                for chunk in self._chunks_of(part, header=header):
                    for batch in chunk.batches(line):
                        line = batch.next_line
                        yield batch
            except RunError as error:
                raise error.placed(self.original.name_of(part), 1) from None

    @contextmanager
    def writing(self, path: str, compression: str | None) -> Iterator[LineSink]:
        yield (sink := LineSink(path, compression, self))
        # Clear the mark, so that a slow disk does not count as a call that timed out.
        self.mark[OP] = IDLE
        sink.prepare()
        sink.commit()


def _delimiters(original: OriginalFile) -> str:
    given = original.options.delimiter
    return delimiter_of(given, original.options.format) if given else DELIMITERS


def _dialect_of(original: OriginalFile) -> Dialect:
    from rowlift.io.formats.delimited.head import read_start

    if not original.options.delimiter:
        options = replace(original.options, header=False, skip=0)
        for path in original.parts:
            with closing(InputFile(path, options, original.limits)) as file:
                if found := read_start(file, Wanted()).dialect:
                    return Dialect(found.delimiter, found.spaced)
    return Dialect(delimiter_of(original.options.delimiter, original.options.format))


def _has_only_lines(original: OriginalFile, data: bytes | bytearray, start: int, stop: int) -> bool:
    """Whether every record is one line, in which case the batch needs no CSV framing."""
    if original.options.format not in DELIMITED or data.find(b'"', start, stop) < 0:
        return True
    return not re.compile(_open_quote(_delimiters(original)).encode()).search(data, start, stop)


def _lines_of(text: str) -> list[str]:
    lines = with_newlines(text).split("\n")
    if not lines[-1]:
        del lines[-1]
    return lines


def _csv_records(text: str, dialect: Dialect) -> list[str]:
    from rowlift.io.formats.delimited.records import Framer

    framer, done = Framer(text, dialect), 0
    open_quote = re.compile(_open_quote(dialect.delimiter))
    records: list[str] = []
    while found := open_quote.search(text, done):
        start = max(done, *(text.rfind(end, done, found.start()) + 1 for end in "\r\n"))
        records += _lines_of(text[done:start])
        end, done, _ = framer.frame(start)
        records.append(text[start:end])
    return records + _lines_of(text[done:])


def _open_quote(delimiters: str) -> str:
    """The pattern of a quote that may start a cell, and is not closed on its line."""
    return rf'"(?<![^{re.escape(delimiters)} \r\n]")[^"\r\n]*+(?:""[^"\r\n]*+)*+[\r\n]'


class LineEncoder(Struct, frozen=True):
    line_end: str
    encoding: str

    def encode(self, records: Any, shape: Shape) -> Part:
        """Gives UTF-8, with a line end before each record. Those that are None are left out.

        Raises TypeError or UnicodeError for a record that cannot be written.
        """
        try:
            text = self.line_end + self.line_end.join(records)
        except TypeError:
            records = [it for it in records if it is not None]
            text = self.line_end + self.line_end.join(records)
        if self.encoding != "utf-8":
            text.encode(self.encoding)
        return Part([PickleBuffer(text.encode())] if records else [], len(records))


class LineSink(FileSink):
    """A new file, with the encoding and the line ends of the one that is being read."""

    def __init__(self, path: str, compression: str | None, like: LineSource) -> None:
        options = WriteOptions(encoding=like.options.encoding)
        options = replace(options, compression=compression or "none")
        super().__init__(OutputFile(path, options, like.original.limits))
        self.file.name = like.original.name
        self.encoder = LineEncoder(like.line_end, like.options.encoding)
        self._like, self._empty = like, True
        if like.marked:
            self.file.write(codecs.BOM_UTF8)

    def write(self, part: Part) -> None:
        for lines in part.data:
            self.file.write_text(memoryview(lines)[self._empty * len(self.encoder.line_end) :])
            self._empty = False

    def write_lines(self, lines: list[Any]) -> int:
        """Encode and write lines in this process, and return how many were not None."""
        # A ready transformer may have chosen another line end.
        self.encoder = replace(self.encoder, line_end=self._like.line_end)
        self.write(part := self.encoder.encode(lines, Shape()))
        return int(part.count)

    def write_skipped_header(self) -> None:
        self.write_lines([self._like.header] * self._like.skip_header)

    def finish(self) -> None:
        if self._like.ends_line and not self._empty:
            self.file.write_text(self.encoder.line_end.encode())

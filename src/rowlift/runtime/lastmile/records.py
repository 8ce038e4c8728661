"""A text file, or a folder's parts, as records of text. Nothing in a record is parsed."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property, partial
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from rowlift.engine.watch import IDLE, OP, RECORD, Mark
from rowlift.io.files.input_file import InputFile
from rowlift.io.files.output_file import OutputFile
from rowlift.io.formats.delimited.dialect import DELIMITERS, Dialect, delimiter_of
from rowlift.io.formats.text_table import (
    LINE_END,
    count_lines,
    last_line_end,
    start_text,
    with_newlines,
)
from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Wanted
from rowlift.model.specs import WriteOptions
from rowlift.runtime.lastmile.orders import Original

DELIMITED = ("csv", "tsv")

BATCH_BYTES = 1 << 17
"""So small a batch stays in the processor's cache from reading to writing."""


class Batch(NamedTuple):
    lines: Sequence[int]
    """Where each record starts."""
    records: list[str]


class Records:
    """Iterating gives those after the header, and notes the part and line of each in `mark`."""

    def __init__(self, original: Original, mark: Mark, *, skip_header: bool = False) -> None:
        self.original, self.mark = original, mark
        self.skip_header = skip_header
        """Whether the header is to reach the result as it is."""
        self.options = original.options
        self.delimited = self.options.format in DELIMITED
        self.line_end = "\n"
        """That of the first line. It stands between the lines of the result."""
        self.marked = False
        """Whether the text starts with a byte-order mark."""
        self.ends_line = True
        """Whether a line end follows the last record that has been read."""
        self.repeating_header: set[int] = set()
        """The parts whose header has been left out."""
        self._only_lines = False
        marks = self.options.delimiter or DELIMITERS
        self._open_quote = re.compile(_open_quote(marks).encode())
        filled = (
            (part, batch) for part in range(len(original.parts)) for batch in self._read(part, True)
        )
        self._first_part, first = next(filled, (0, None))
        self.header = first.records[0] if first and self.options.header else None

    @cached_property
    def dialect(self) -> Dialect:
        from rowlift.io.formats.delimited.head import read_start

        if not self.options.delimiter:
            options = replace(self.options, header=False, skip=0)
            for path in self.original.parts:
                with closing(InputFile(path, options, self.original.limits)) as file:
                    if found := read_start(file, Wanted()).dialect:
                        return Dialect(found.delimiter, found.spaced)
        return Dialect(delimiter_of(self.options.delimiter, self.options.format))

    def __iter__(self) -> Iterator[str]:
        mark = self.mark
        for lines, records in self.batches():
            for mark[RECORD], record in zip(lines, records, strict=True):
                yield record

    def batches(self, *, header: bool = False) -> Iterator[Batch]:
        """With `header`, it is the first record. Those of later parts are always left out."""
        for part in range(len(self.original.parts)):
            self.mark[OP], self.mark[RECORD] = part, 1
            for lines, records in self._read(part):
                if lines[0] == 1 and self.header is not None:
                    if records[0] != self.header:
                        cause = "the header is not that of the parts before it"
                        fix = "transform them apart, or give --no-header if they have none"
                        raise RunError(cause, fix, self._place(part, 1))
                    if part != self._first_part:
                        self.repeating_header.add(part)
                    if not (header and part == self._first_part):
                        lines, records = lines[1:], records[1:]
                yield Batch(lines, records)

    def _place(self, part: int, line: int) -> Place:
        return Place(self.original.name_of(part), line)

    def _read(self, part: int, learning: bool = False) -> Iterator[Batch]:
        limits = replace(self.original.limits, chunk_bytes=BATCH_BYTES)
        with closing(InputFile(self.original.parts[part], self.options, limits)) as file:
            # Pieces then carry their bytes, rather than being read a second time.
            file.name, file.path = self.original.name_of(part), None
            if learning and codecs.lookup(self.options.encoding).name == "utf-8":
                self.marked = file.peek(len(codecs.BOM_UTF8)).startswith(codecs.BOM_UTF8)
            start_text(file)
            line = 1
            for piece in file.pieces(partial(self._boundary, file)):
                data = piece.read()
                if learning and (end := LINE_END.search(data)):
                    self.line_end = end[0].decode()
                text = self._decoded(data, part, line)
                self.ends_line = text[-1] in "\r\n"
                # The last piece may not have been shown to `_boundary`.
                batch = self._split(text, line, self._only_lines or self.has_only_lines(data))
                self._only_lines = False
                line = batch.lines[-1] + (count_lines(batch.records[-1]) or 1)
                yield batch

    def has_only_lines(self, data: bytes | bytearray) -> bool:
        """Whether no record can run past its line, which spares nearly every batch its framing."""
        return not (self.delimited and b'"' in data and self._open_quote.search(data))

    def _boundary(self, file: InputFile, data: bytearray, at_limit: bool) -> int:
        self._only_lines = self.has_only_lines(data)
        if self._only_lines:
            return last_line_end(data, len(data))
        from rowlift.io.formats.delimited.cuts import cut

        at_end = not at_limit and file.ended and len(data) == len(file.peek(0))
        return cut(data, self.dialect, at_limit=at_limit, at_end=at_end)

    def _decoded(self, data: bytes, part: int, line: int) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            cause = f"byte 0x{data[error.start]:02X} is not text in {self.options.encoding}"
            place = self._place(part, line + len(LINE_END.findall(data, 0, error.start)))
            raise RunError(cause, "name the file's own encoding, such as cp1252", place) from None

    def _split(self, text: str, line: int, only_lines: bool) -> Batch:
        if only_lines:
            records = lines_of(text)
            return Batch(range(line, line + len(records)), records)
        records = _csv_records(text, self.dialect)
        heights = (count_lines(record) or 1 for record in records[:-1])
        return Batch(list(accumulate(heights, initial=line)), records)


def lines_of(text: str) -> list[str]:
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
        records += lines_of(text[done:start])
        end, done, _ = framer.frame(start)
        records.append(text[start:end])
    return records + lines_of(text[done:])


def _open_quote(delimiters: str) -> str:
    """The pattern of a quote that may start a cell, and is not closed on its line."""
    return rf'"(?<![^{re.escape(delimiters)} \r\n]")[^"\r\n]*+(?:""[^"\r\n]*+)*+[\r\n]'


class Lines:
    """A new file, with the encoding and the line ends of the one that is being read."""

    def __init__(self, path: str, compression: str | None, like: Records, name: str) -> None:
        options = WriteOptions(encoding=like.options.encoding)
        options = replace(options, compression=compression or "none")
        self._file = OutputFile(path, options, like.original.limits)
        self._file.name = name
        self._like, self._between = like, b""
        if like.marked:
            self._file.write(codecs.BOM_UTF8)

    def write(self, lines: list[str]) -> None:
        """Raises TypeError or UnicodeError, having written nothing, if one cannot be written."""
        if lines:
            self._file.write_text(self._between + self._like.line_end.join(lines).encode())
            self._between = self._like.line_end.encode()

    def close(self) -> None:
        # A slow disk is no call that has run out of time.
        self._like.mark[OP] = IDLE
        if self._like.ends_line:
            self._file.write_text(self._between)
        self._file.prepare()
        self._file.commit()

"""Fixed-width text. Widths count characters, and the spaces around a value are padding."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from pickle import PickleBuffer
from typing import TYPE_CHECKING, Any, cast

import msgspec
from msgspec import Struct

from rowlift.io.files.input_file import InputFile, Piece
from rowlift.io.files.output_file import FileSink, OutputFile
from rowlift.io.formats.blank_rows import filled_grid
from rowlift.io.formats.cell_grid import Texts, require_encodable, require_header_encodable
from rowlift.io.formats.cells import line_end_of
from rowlift.io.formats.header import HEAD_ROWS, named
from rowlift.io.formats.text_table import (
    CellColumns,
    DecodedText,
    LineLedger,
    bad_bytes,
    heads,
    last_line_end,
    only_row,
    sample_rows,
    skip_lines,
    start_text,
    to_text,
    with_newlines,
)
from rowlift.model.errors import Invalid, PipelineError, Place, Problem, RunError
from rowlift.model.flow import Chunk, Columnar, Part, Sample, Shape, Wanted
from rowlift.model.names import fold
from rowlift.model.specs import WriteOptions
from rowlift.model.types import Row

if TYPE_CHECKING:
    from rowlift.model.columns import Table


def _checked(widths: dict[str, int] | None, side: str) -> dict[str, int]:
    if not widths or min(widths.values()) < 1:
        raise PipelineError(
            "a fixed-width file needs a width of at least 1 for each column",
            f"set {side}.widths, as in {{id: 6, name: 20}}",
        )
    return widths


class Layout(Struct, frozen=True):
    columns: tuple[str, ...]
    widths: tuple[int, ...]
    pad: bool

    @property
    def spans(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(accumulate(self.widths, initial=0))]

    def readable_lines(self, text: str, ledger: LineLedger) -> list[str]:
        lines = with_newlines(text).split("\n")
        if not lines[-1]:
            del lines[-1]
        last = self.spans[-1]
        # Editors trim the padding of the last value, so a line need only reach into it.
        shortest = 1 if self.pad else last.start + 1
        odd = [
            at
            for at, line in enumerate(lines)
            if not shortest <= len(line) <= last.stop or line.isspace() or not line.isascii()
        ]
        readable: list[str] = []
        for at in [*odd, len(lines)]:
            regular = lines[ledger.lines : at]
            readable += regular
            ledger.keep(len(regular), len(regular))
            if at == len(lines):
                break
            if not lines[at].strip(" \t"):
                ledger.skip()
            elif problem := _misfit(lines[at], shortest, last.stop):
                ledger.reject(lines[at], problem)
            else:
                readable.append(lines[at])
                ledger.keep(1, 1)
        return readable

    def cells(self, text: str, places: Sequence[int]) -> CellColumns:
        spans = self.spans
        return _cells(self.readable_lines(text, LineLedger({})), [spans[at] for at in places])

    def decode(self, data: bytes, columnar: bool) -> DecodedText:
        ledger = LineLedger({"format": "fixed", **msgspec.to_builtins(self)})
        lines = self.readable_lines(to_text(data), ledger)
        if not columnar:
            return DecodedText.of_cells(self.columns, _cells(lines, self.spans), ledger)
        from rowlift.io.formats.text_frame import decoded_table, sliced

        return decoded_table(self.columns, sliced(lines, self.spans), ledger)


def _cells(lines: list[str], spans: list[slice]) -> CellColumns:
    return [[line[span].strip(" ") or None for line in lines] for span in spans]


def _misfit(line: str, shortest: int, longest: int) -> Problem | None:
    if problem := bad_bytes(line):
        return problem
    if len(line) < shortest:
        code, fix = "too_few_cells", "add the missing cells, or set input.short_rows to pad"
    elif len(line.rstrip(" ")) > longest:
        code, fix = "too_many_cells", "shorten it, or check input.widths"
    else:
        return None
    found = f"the line has {len(line)} characters and the widths add up to {longest}"
    return Problem(None, code, f"{found}; {fix}")


class FixedChunk(Struct, frozen=True):
    piece: Piece
    layout: Layout

    @property
    def size(self) -> int:
        return self.piece.size

    def decode(self, columnar: bool) -> DecodedText:
        return self.layout.decode(self.piece.read(), columnar)


def read(file: InputFile, wanted: Wanted) -> Iterator[Sample | Chunk]:
    options = file.options
    widths = _checked(options.widths, "input")
    columns = named(list(widths), wanted, Place(file.name))
    layout = Layout(columns, tuple(widths.values()), options.short_rows == "pad")
    start_text(file)
    file.withhold_footer()
    skipped = skip_lines(file, options.skip or 0)
    header_lines = 0
    if options.header:
        above, header_lines = _find_header(file, layout, skipped)
        skipped += skip_lines(file, above + header_lines) - header_lines
    rows = sample_rows(file, wanted, columns, layout.cells)
    yield Sample(
        file.name,
        columns,
        rows=rows,
        first_line=skipped + header_lines + 1,
        skipped=skipped,
        size=file.remaining,
        stream=file.stream,
        only_text=True,
    )
    for piece in file.pieces(lambda data, _: last_line_end(data, len(data))):
        yield FixedChunk(piece, layout)
    file.read_footer(lambda line: [line[it] for it in layout.spans])


def _find_header(file: InputFile, layout: Layout, skipped: int) -> tuple[int, int]:
    """Count the lines above the header and through it. It must match, or a record would be lost."""
    text = next(text for text, last in heads(file) if text.strip() or last)
    lines = with_newlines(text).split("\n")
    filled = [at for at, line in enumerate(lines) if line.strip()][:HEAD_ROWS]
    if not filled:
        return 0, 0
    titles = [fold(name[:width]) for name, width in zip(layout.columns, layout.widths, strict=True)]
    for at in filled if file.options.skip is None else filled[:1]:
        if [fold(lines[at][span]) for span in layout.spans] == titles:
            return at, 1
    line = skipped + filled[0] + 1
    raise RunError(
        "this line is not a header with the names and widths of input.widths",
        f"set input.header to false, and input.skip to {line} if the line is not a record",
        Place(file.name, line),
    )


def reread(raw: bytes, context: Mapping[str, Any]) -> Row:
    """Parse a rejected line as its own file would have been. Raises `Invalid`."""
    return only_row(msgspec.convert(context, Layout).decode(raw, columnar=False))


class FixedEncoder(Struct, frozen=True):
    options: WriteOptions
    widths: dict[str, int]

    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        if not isinstance(records, list):
            # If the table fails to encode, fall back to rows to find the records at fault.
            with suppress(Invalid, UnicodeEncodeError):
                if lines := self._table_lines(cast("Table", records)):
                    return Part(PickleBuffer(lines), len(records), tuple(self.widths))
            records = records.rows()
        grid = filled_grid(records, shape, self.options, self._check, padded=True)
        absent: Texts = [None] * grid.height
        data = self.lines([grid.columns.get(name, absent) for name in self.widths])
        return Part(PickleBuffer(data), grid.height, tuple(self.widths), grid.refused)

    def _table_lines(self, table: Table) -> bytes | None:
        from rowlift.io.formats.text_frame import padded

        if not (table.height and table.columns and table.columns.keys() <= self.widths.keys()):
            return None
        require_encodable("".join(table.columns), self.options.encoding)
        data = padded(table, self.widths, self.options)
        if data and self.options.encoding != "utf-8":
            require_encodable(data.decode(), self.options.encoding)
        return data

    def lines(self, columns: list[Texts]) -> bytes:
        padded = (
            [(text or "").ljust(width) for text in texts]
            for texts, width in zip(columns, self.widths.values(), strict=True)
        )
        lines = map("".join, zip(*padded, strict=True))
        return line_end_of(self.options).join([*lines, ""]).encode()

    def _check(self, name: str, texts: Texts) -> None:
        if name not in self.widths:
            message = "the field has no column; add it to output.widths, or remove it in a step"
            raise Invalid.because("unwritable", message)
        filled = list(filter(None, texts))
        if (longest := max(map(len, filled), default=0)) > self.widths[name]:
            message = f"{longest} characters do not fit in a width of {self.widths[name]}"
            raise Invalid.because("overflow", f"{message}; widen it in output.widths")
        if "\n" in (whole := "".join(filled)) or "\r" in whole:
            message = "a fixed-width value cannot hold a line break; replace it in a step"
            raise Invalid.because("unwritable", message)


class FixedSink(FileSink):
    def __init__(self, file: OutputFile) -> None:
        super().__init__(file)
        self.encoder = FixedEncoder(file.options, _checked(file.options.widths, "output"))
        self._header = b""
        if file.options.header:
            titles = [name[:width] for name, width in self.encoder.widths.items()]
            require_header_encodable(titles, file)
            self._header = self.encoder.lines([[title] for title in titles])

    def write(self, part: Part) -> None:
        self.finish()
        self.file.write_text(part.data)

    def finish(self) -> None:
        """Write the header if no record has.

        It is delayed so that an early failure prints nothing.
        """
        self.file.write_text(self._header)
        self._header = b""


def write(file: OutputFile, shape: Shape) -> FixedSink:
    return FixedSink(file)

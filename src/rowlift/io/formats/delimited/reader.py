"""Reading CSV and TSV."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import msgspec
from msgspec import Struct

from rowlift.io.files.input_file import InputFile, Piece
from rowlift.io.formats.delimited.dialect import Dialect, delimiter_of, dialect_of
from rowlift.io.formats.delimited.records import read_cells, split_record, values_of
from rowlift.io.formats.text_table import (
    CellColumns,
    DecodedText,
    LineLedger,
    count_lines,
    only_row,
    to_bytes,
    to_text,
)
from rowlift.model.flow import Chunk, Sample, Wanted
from rowlift.model.types import Row

if TYPE_CHECKING:
    from rowlift.model.columns import Table

_EMPTY_LINES = re.compile(rb"[\r\n]{1,65536}")
_CELLS_WORTH_POLARS = 2_000_000
"""Python takes longer to split this many cells than Polars takes to load."""


class DelimitedChunk(Struct, frozen=True):
    piece: Piece
    dialect: Dialect

    @property
    def size(self) -> int:
        return self.piece.size

    def decode(self, columnar: bool) -> DecodedText:
        return decode(self.piece.read(), self.dialect, columnar)


def decode_together(chunks: Sequence[Chunk]) -> tuple[DecodedText, list[int]] | None:
    """One table, and the lines of each chunk, if they share a dialect and each line is a record."""
    alike = [it for it in chunks if isinstance(it, DelimitedChunk)]
    if len(alike) < len(chunks) or len({it.dialect for it in alike}) != 1:
        return None
    if (dialect := alike[0].dialect).span == 1 or dialect.quoting == "mysql":
        return None
    texts = [it.piece.read().removesuffix(b"\n") for it in alike]
    lines = [text.count(b"\n") + 1 for text in texts]
    decoded = decode(b"\n".join([*texts, b""]), dialect.trusting(), columnar=True)
    return (decoded, lines) if len(decoded.records) == decoded.line_count == sum(lines) else None


class EmptyLines(Struct, frozen=True):
    """Part of a run of empty lines in a one-column file."""

    columns: tuple[str, ...]
    count: int
    size: int
    nulls: bool
    """Whether a value follows the run."""

    def decode(self, columnar: bool) -> DecodedText:
        ledger = LineLedger({})
        if self.nulls:
            ledger.keep(self.count, self.count)
        else:
            ledger.skip(self.count)
        return DecodedText.of_cells(self.columns, [[None] * ledger.records], ledger)


def _empty_lines(file: InputFile, dialect: Dialect) -> list[EmptyLines]:
    """Consume the next empty lines, keeping only their count until their meaning is known."""
    runs = []
    are_nulls = dialect.span == 1 and dialect.quoting != "mysql"
    while are_nulls and (found := _EMPTY_LINES.match(file.peek(2))):
        text = found[0].decode()
        # A final CR may be half of a CRLF.
        text = text.removesuffix("\r") or text
        runs.append((count_lines(text), file.take(len(text)).size))
    return [EmptyLines(dialect.columns, *run, nulls=bool(file.peek(2))) for run in runs]


def decode(data: bytes, dialect: Dialect, columnar: bool) -> DecodedText:
    if columnar and dialect.delimiter.isascii():
        from rowlift.io.formats.delimited.frames import read_table

        return read_table(data, dialect)
    ledger = LineLedger(dialect.context())
    columns = read_cells(to_text(data), dialect, ledger, range(len(dialect.columns)))
    return DecodedText.of_cells(dialect.columns, columns, ledger)


def _sampled(dialect: Dialect, text: str, places: Sequence[int]) -> CellColumns:
    if dialect.span * text.count("\n") < _CELLS_WORTH_POLARS or not dialect.delimiter.isascii():
        return read_cells(text, dialect, LineLedger({}), places)
    table = cast("Table", decode(to_bytes(text), dialect, columnar=True).records)
    return [table.columns[dialect.columns[at]].values() for at in places]


def read(file: InputFile, wanted: Wanted) -> Iterator[Sample | Chunk]:
    # A worker that only decodes chunks starts sooner without these.
    from rowlift.io.formats.delimited.cuts import cut, cut_in_tail
    from rowlift.io.formats.delimited.head import read_start
    from rowlift.io.formats.delimited.sample import sample_of

    start = read_start(file, wanted)
    dialect = start.dialect
    sample = Sample(
        file.name, first_line=start.first_line, skipped=start.skipped, stream=file.stream
    )
    if dialect is None:
        yield sample
        options = file.options
        _read_footer(file, dialect_of(delimiter_of(options.delimiter, options.format), options))
        return
    rows = sample_of(file, wanted, dialect, partial(_sampled, dialect.trusting()))
    yield msgspec.structs.replace(
        sample, columns=dialect.columns, rows=rows, size=file.remaining, only_text=True
    )

    def boundary(data: bytearray, at_limit: bool) -> int:
        at_end = not at_limit and file.ended and len(data) == len(file.peek(0))
        return cut(data, dialect, at_limit=at_limit, at_end=at_end and not file.unfinished)

    file.start_records()
    yield from _empty_lines(file, dialect)
    any_line = dialect.span > 1 and dialect.quoting == "standard"
    for piece in file.pieces(boundary, lambda it: cut_in_tail(it, dialect), any_line=any_line):
        yield DelimitedChunk(piece, dialect)
        yield from _empty_lines(file, dialect)
    _read_footer(file, dialect)


def _read_footer(file: InputFile, dialect: Dialect) -> None:
    file.read_footer(lambda line: values_of(split_record(line, dialect)))


def reread(raw: bytes, context: Mapping[str, Any]) -> Row:
    """Parse a rejected row as its own file would have been. Raises `Invalid`."""
    return only_row(decode(raw, msgspec.convert(context, Dialect), columnar=False))

"""Reading CSV and TSV."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from rowlift.formats.delimited.cuts import cut
from rowlift.formats.delimited.dialect import Dialect
from rowlift.formats.delimited.head import read_start
from rowlift.formats.delimited.records import read_cells
from rowlift.formats.input_file import InputFile, Piece
from rowlift.formats.text_table import DecodedText, Ledger, only_row, sample_rows, to_text
from rowlift.model.flow import Chunk, Sample, Wanted
from rowlift.model.types import Row


class DelimitedChunk(Struct, frozen=True):
    piece: Piece
    dialect: Dialect

    @property
    def size(self) -> int:
        return self.piece.size

    def decode(self, columnar: bool) -> DecodedText:
        return decode(self.piece.read(), self.dialect, columnar)


def decode(data: bytes, dialect: Dialect, columnar: bool) -> DecodedText:
    if columnar and dialect.delimiter.isascii():
        from rowlift.formats.delimited.frames import read_table

        return read_table(data, dialect)
    ledger = Ledger(dialect.context())
    columns = read_cells(to_text(data), dialect, ledger, range(len(dialect.columns)))
    return DecodedText.of_cells(dialect.columns, columns, ledger)


def read(file: InputFile, wanted: Wanted) -> Iterator[Sample | Chunk]:
    start = read_start(file, wanted)
    dialect = start.dialect
    sample = Sample(
        file.name, first_line=start.first_line, skipped=start.skipped, stream=file.stream
    )
    if dialect is None:
        yield sample
        return
    rows = sample_rows(
        file, wanted, dialect.columns, lambda text, at: read_cells(text, dialect, Ledger({}), at)
    )
    yield msgspec.structs.replace(sample, columns=dialect.columns, rows=rows, size=file.remaining)

    def boundary(data: bytearray, at_limit: bool) -> int:
        at_end = not at_limit and file.ended and len(data) == len(file.peek(0))
        return cut(data, dialect, at_limit=at_limit, at_end=at_end)

    for piece in file.pieces(boundary):
        yield DelimitedChunk(piece, dialect)


def reread(raw: bytes, context: Mapping[str, Any]) -> Row:
    """Parse a rejected row as its own file would have been. Raises `Invalid`."""
    return only_row(decode(raw, msgspec.convert(context, Dialect), columnar=False))

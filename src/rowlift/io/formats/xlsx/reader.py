"""Reads one sheet of a workbook. The supervisor holds the sheet, and workers get its rows."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import islice
from typing import Any

from rowlift.io.files.input_file import InputFile
from rowlift.io.formats.arrow.chunks import damage, share_of
from rowlift.io.formats.header import Cells, named, read_header
from rowlift.io.formats.xlsx.chunks import Fault, SheetChunk
from rowlift.io.formats.xlsx.sheets import COMPOUND_FILE, Sheet, open_sheet
from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Chunk, Sample, Wanted

_CELL_BYTES = 32


def read(file: InputFile, wanted: Wanted) -> Iterator[Sample | Chunk]:
    with file.seekable() as data, damage(file.name, file.options.format or ""):
        if data.read(len(COMPOUND_FILE)) == COMPOUND_FILE and file.options.format != "xls":
            cause = "it has a password, or is an older .xls workbook"
            fix = "save it with no password, or set input.format to xls"
            raise RunError(cause, fix, Place(file.name))
        size = file.size or os.fstat(data.fileno()).st_size
        sheet = open_sheet(data, file, wanted)
    head = sheet.head(file.options.skip or 0)
    header = read_header(head, file.options, wanted, file.name)
    if header is None:
        yield Sample(file.name, size=0)
        return
    columns = dict(enumerate(header.columns))
    if file.options.header:
        columns = _columns(sheet, header.line, dict(head)[header.line], wanted, file.name)
    names, count = tuple(columns.values()), sheet.height - header.line

    nulls = {at: words for at, name in enumerate(names) if (words := wanted.null_values(name))}

    def chunks(step: int) -> Iterator[SheetChunk]:
        rows = islice(sheet.rows(), header.line, None)
        if len(columns) < len(sheet.columns):
            rows = ([cells[at] for at in columns] for cells in rows)  # type: ignore[assignment]
        for start in range(0, count, step):
            taken = list(islice(rows, step))
            _spell_listed_errors(taken, nulls)
            yield SheetChunk(names, taken, share_of(size, count, start, start + len(taken)))

    step = max(file.limits.chunk_bytes // (_CELL_BYTES * len(names)), 1)
    records = (row for chunk in chunks(min(step, 1000)) for row in chunk.decode(False).rows())
    yield Sample(
        file.name,
        names,
        rows=list(islice(records, wanted.sample_rows)),
        first_line=header.line + 1,
        skipped=header.line - file.options.header,
        size=size if count else 0,
        only_text=False,
    )
    yield from chunks(step)


def _spell_listed_errors(rows: list[list[Any]], nulls: dict[int, set[str]]) -> None:
    """An error that a schema lists as null becomes its text, as it would be in a CSV file."""
    for at, words in nulls.items():
        for cells in rows:
            if type(cells[at]) is Fault and cells[at].shown in words:
                cells[at] = cells[at].shown


def _columns(sheet: Sheet, line: int, cells: Cells, wanted: Wanted, source: str) -> dict[int, str]:
    """Names by position in a row, leaving out columns that have neither a name nor a value."""
    unused = {at for at, cell in enumerate(cells) if not (cell or "").strip()}
    for row in islice(sheet.rows(), line, None):
        if not unused:
            break
        unused = {at for at in unused if row[at] is None or row[at] == ""}
    margin = sheet.columns.start
    names = named([*[None] * margin, *cells], wanted, Place(source, line))[margin:]
    return {at: name for at, name in enumerate(names) if at not in unused}

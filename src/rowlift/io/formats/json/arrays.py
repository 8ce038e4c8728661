"""Records that are JSON arrays: the rows of a table, of which the first is the header."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from typing import Any, cast

from msgspec.structs import replace

from rowlift.io.files.input_file import InputFile
from rowlift.io.formats.header import named
from rowlift.io.formats.json.codec import dumps, load_record, loads
from rowlift.io.formats.json.decoded import RowChunk, Rows, sampled
from rowlift.io.formats.json.structure import spans
from rowlift.model.errors import Invalid, Place, Problem, RunError
from rowlift.model.flow import Chunk, Columnar, Original, Sample, Wanted
from rowlift.model.rows import rows_from
from rowlift.model.specs import ReadOptions
from rowlift.model.types import Row


class ArraysChunk(RowChunk, frozen=True):
    in_array: bool
    """Whether the rows are the elements of an array, and not lines."""
    line_end: bytes
    lines_above: int
    columns: tuple[str, ...] = ()
    header: bool = False
    """Whether the chunk's first row is the header."""

    def located(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """Each row's line and text."""
        if not self.in_array:
            yield from (it for it in enumerate(data.split(self.line_end)) if it[1].strip())
            return
        line, counted = self.lines_above, 0
        for start, end in spans(data, whole=True):
            line, counted = line + data.count(self.line_end, counted, start), start
            yield line, data[start:end]

    def decode(self, columnar: bool) -> Rows:
        data = self.piece.read()
        located = cache(lambda: list(self.located(data))[self.header :])
        unreadable: list[tuple[Original, Problem]] = []
        if (cells := self._all_at_once(data)) is None:
            cells, readable = [], []
            for line, text in located():
                try:
                    cells.append(_cells(text, self.columns, self.nesting))
                    readable.append((line, text))
                except Invalid as bad:
                    context = {"format": "jsonl", "columns": self.columns}
                    unreadable.append((Original(line, raw=text, context=context), bad.problems[0]))
            located()[:] = readable

        def originals(origins: Sequence[int]) -> list[Original]:
            found = [located()[origin] for origin in origins]
            rows = rows_from(self.columns, [loads(text, self.nesting) for _, text in found])
            pairs = zip(found, rows, strict=True)
            return [Original(line, dumps(row, self.nesting)) for (line, _), row in pairs]

        lines = self.lines_above + data.count(self.line_end)
        filled = len(cells) + len(unreadable) + self.header
        blank = 0 if self.in_array else lines + (not data.endswith(self.line_end)) - filled
        return Rows(self._records(cells, columnar), unreadable, lines, originals, blank)

    def _all_at_once(self, data: bytes) -> list[list[Any]] | None:
        with suppress(Invalid):
            if self.in_array:
                cells: list[list[Any]] = loads(b"[%b]" % data, self.nesting + 1)[self.header :]
                if set(map(type, cells)) <= {list} and set(map(len, cells)) <= {len(self.columns)}:
                    return cells
        return None

    def _records(self, cells: list[list[Any]], columnar: bool) -> list[Row] | Columnar:
        if not (columnar and cells):
            return rows_from(self.columns, cells)
        from rowlift.model.columns import Table, column_of

        columns = [column_of(list(it)) for it in zip(*cells, strict=True)]
        return Table(dict(zip(self.columns, columns, strict=True)), len(cells))


def _cells(text: bytes, columns: Sequence[str], nesting: int) -> list[Any]:
    if type(cells := loads(text, nesting)) is not list:
        raise Invalid.because("not_a_record", "the other rows are arrays, and this is not")
    if len(cells) != len(columns):
        code = "too_few_cells" if len(cells) < len(columns) else "too_many_cells"
        raise Invalid.because(code, f"the row has {len(cells)} values for {len(columns)} columns")
    return cells


def reread(raw: bytes, context: dict[str, Any], options: ReadOptions, nesting: int) -> Row:
    if (columns := context.get("columns")) is None:
        return load_record(raw, nesting)
    return dict(zip(columns, _cells(raw, columns, nesting), strict=True))


def _as_arrays(chunk: Any) -> ArraysChunk:
    in_array, above = getattr(chunk, "in_array", False), getattr(chunk, "lines_above", 0)
    return ArraysChunk(chunk.piece, chunk.nesting, in_array, chunk.line_end, above)


def read_table(
    file: InputFile, wanted: Wanted, chunks: Iterator[RowChunk]
) -> Iterator[Sample | Chunk]:
    """Read chunks that start with an array: as a table, unless an object comes next."""
    held: list[RowChunk] = []
    texts: list[bytes] = []
    for chunk in chunks:
        held.append(chunk)
        texts += (it for _, it in islice(_as_arrays(chunk).located(chunk.piece.read()), 2))
        if len(texts) > 1:
            break
    first = None
    with suppress(Invalid):
        first = loads(texts[0], file.limits.nesting)
    if not first or (texts[1:] and not texts[1].lstrip().startswith(b"[")):
        yield from sampled(file, wanted, chain(held, chunks))
        return
    columns = _columns(first, file, wanted)
    tables = (
        replace(_as_arrays(chunk), columns=columns, header=file.options.header and not at)
        for at, chunk in enumerate(chain(held, chunks))
    )
    items = sampled(file, wanted, tables)
    yield replace(cast(Sample, next(items)), columns=columns, only_text=False)
    yield from items


def _columns(first: list[Any], file: InputFile, wanted: Wanted) -> tuple[str, ...]:
    if not file.options.header:
        first = [wanted.positions.get(at) for at in range(len(first))]
    elif not all(isinstance(it, str | None) for it in first):
        cause = "the records are arrays, and the first is not a header, as it holds more than text"
        fix = "set input.header to false, and name the columns by position in a schema"
        raise RunError(cause, fix, Place(file.name))
    return named(first, wanted, Place(file.name))

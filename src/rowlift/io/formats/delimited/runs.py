"""Keeps neighbouring CSV columns that no step reads as one text, which is written as it came.

Polars spends its time on each cell, and little on each byte. So the delimiters between groups of
columns are changed to another byte, and it reads the groups as its cells. A run is split only if
one of its columns is asked for, so a wrong guess at what is read costs nothing but time.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, groupby, pairwise
from typing import Any

import polars as pl

from rowlift.io.formats.blank_rows import has_null_row
from rowlift.io.formats.delimited.dialect import Dialect
from rowlift.model.columns import Column, SeriesColumn
from rowlift.model.columns.codes import BYTES, byte, codes_of, counting, positions
from rowlift.model.columns.values import TEXT, to_values
from rowlift.model.projection import Projection

BETWEEN_GROUPS = "\x1f"
_QUOTE, _LF = b'"\n'
_FEWEST_COLUMNS = 24
"""In a narrower table, finding the groups costs more than it saves."""


class Run:
    """The texts of several cells with their delimiters. None of the cells has a quote."""

    def __init__(self, texts: pl.Series, width: int, delimiter: str) -> None:
        self.texts, self.width, self.delimiter = texts, width, delimiter
        self._taken: tuple[pl.Series, Run] | None = None

    @cached_property
    def cells(self) -> list[pl.Series]:
        parts = self.texts.str.splitn(self.delimiter, self.width).struct.unnest()
        return [it.set(it == "", None) for it in parts]

    def take(self, rows: pl.Series) -> Run:
        # A table takes the same rows of each column in turn, and those must stay one run.
        if not self._taken or self._taken[0] is not rows:
            self._taken = rows, Run(self.texts[rows], self.width, self.delimiter)
        return self._taken[1]

    def __reduce__(self) -> tuple[Any, ...]:
        return Run, (self.texts, self.width, self.delimiter)


class RunColumn:
    def __init__(self, run: Run, place: int) -> None:
        self.run, self.place = run, place

    def series(self) -> pl.Series:
        return self.run.cells[self.place]

    def values(self) -> list[Any]:
        return to_values(self.series())

    def take(self, positions: pl.Series) -> RunColumn:
        return RunColumn(self.run.take(positions), self.place)


def columns_of(texts: pl.Series, width: int, delimiter: str) -> list[Column]:
    if width == 1:
        return [SeriesColumn(texts)]
    run = Run(texts, width, delimiter)
    return [RunColumn(run, place) for place in range(width)]


def grouped(data: bytes, dialect: Dialect, read: Projection) -> tuple[bytes, list[int]] | None:
    """The data with `BETWEEN_GROUPS` between the groups, and the width of each.

    The result is None unless each line is a full record, and grouping halves the cells.
    """
    span, alone = dialect.span, _places_read(read, dialect.columns)
    if dialect.trailing or not _widths(alone, span) or ord(BETWEEN_GROUPS) in data:
        return None
    if data.count(b'"', 0, data.find(b"\n")) > span:
        return None
    codes = codes_of(data if data.endswith(b"\n") else data + b"\n")
    is_feed = codes == byte(_LF)
    ends, height = positions(is_feed | (codes == byte(ord(dialect.delimiter)))), int(is_feed.sum())
    if _QUOTE in data:
        quotes = positions(codes == byte(_QUOTE))
        if len(quotes) % 2:
            return None
        ends = _outside(quotes, ends)
        alone = alone.union((ends.search_sorted(quotes) % span).unique())
    if len(ends) != height * span or not (widths := _widths(alone, span)):
        return None
    feeds = ends.gather_every(span, span - 1)
    # A line of nothing but delimiters is blank, which its runs would not show.
    shortest: Any = feeds.cast(pl.Int64).diff().fill_null(feeds[0] + 1).min()
    if not is_feed[feeds].all() or shortest <= span + 1:
        return None
    if len(widths) == 1:
        return data, widths
    between = _between_groups(tuple(widths), 1 << height.bit_length())
    codes = codes.scatter(ends[between.head(height * (len(widths) - 1))], ord(BETWEEN_GROUPS))
    return codes.implode().cast(pl.Binary)[0], widths


@lru_cache(maxsize=2)
def _between_groups(widths: tuple[int, ...], height: int) -> pl.Series:
    """Among the ends of all the cells of so many records, those that end a group but no record."""
    *lasts, span = accumulate(widths)
    index, places = counting(height * len(lasts)), pl.Series(lasts, dtype=pl.UInt32) - 1
    return index // len(lasts) * span + places[index % len(lasts)]


def _outside(quotes: pl.Series, ends: pl.Series) -> pl.Series:
    """Those of the positions that are not between an opening quote and the next quote."""
    before = ends.search_sorted(quotes)
    ranges = pl.int_ranges(before.gather_every(2), before.gather_every(2, 1), eager=True)
    inside = ranges.explode().drop_nulls()
    return ends.filter(pl.repeat(True, len(ends), eager=True).scatter(inside, False))


@lru_cache(maxsize=8)
def _places_read(read: Projection, names: tuple[str, ...]) -> frozenset[int]:
    return frozenset(at for at, name in enumerate(names) if read.under(name))


def _widths(alone: frozenset[int], span: int) -> list[int]:
    """The width of each group, or nothing if the groups are too many to pay."""
    edges = sorted({0, span, *alone, *(at + 1 for at in alone)})
    widths = [stop - start for start, stop in pairwise(edges)]
    return widths if span >= max(2 * len(widths), _FEWEST_COLUMNS) else []


def whole_runs(columns: Sequence[Column], delimiter: str) -> Iterator[Column | Run]:
    """The columns, with its run in place of each row of them that is still one."""
    for run, some in groupby(columns, lambda it: it.run if isinstance(it, RunColumn) else None):
        members: list[Any] = list(some)
        in_order = run and [it.place for it in members] == list(range(run.width))
        yield from [run] if run and in_order and run.delimiter == delimiter else members


def has_blank_line(cells: list[pl.Series], runs: list[Run]) -> bool:
    if not all(it.has_nulls() for it in cells):
        return False
    filled = [it.texts.set(it.texts.str.len_bytes() < it.width, None) for it in runs]
    return has_null_row([*cells, *filled])


def _needs_quotes(texts: pl.Series, delimiter: str) -> bool:
    codes = texts.str.join().cast(pl.Binary).cast(BYTES)[0]
    special = (codes == byte(code) for code in f'{delimiter}"\r\n'.encode())
    return any(it.any() for it in special) or (texts == "").any()


def with_quotes(frame: pl.DataFrame, names: list[str], delimiter: str) -> pl.DataFrame:
    """The frame with quotes around those texts of the named columns that need them."""
    needs = f'[{pl.escape_regex(delimiter)}"\r\n]|\\A\\z'
    texts = [it for it in map(frame.get_column, names) if it.dtype == TEXT]
    # One search of all the bytes takes a tenth of the time of one for each cell.
    if not texts or not _needs_quotes(pl.concat(texts), delimiter):
        return frame
    flags = pl.DataFrame(texts).select(pl.all().str.contains(needs))
    return frame.with_columns(
        pl.when(it)
        .then('"' + pl.col(it.name).str.replace_all('"', '""', literal=True) + '"')
        .otherwise(it.name)
        .alias(it.name)
        for it in flags
        if it.any()
    )

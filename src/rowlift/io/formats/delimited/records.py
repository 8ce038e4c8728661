"""The codec that defines how delimited text is read.

A record is cells up to a line end outside quotes. If a quote is never closed, or is followed by
more text, the record is its first physical line and is unreadable. Regular lines are passed on in
runs, to be split in bulk here or by Polars; every other record is parsed on its own.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import cast

from rowlift.io.formats.delimited import mysql
from rowlift.io.formats.delimited.dialect import Dialect, grammar_of, quoted
from rowlift.io.formats.text_table import (
    BAD_BYTE,
    CellColumns,
    LineLedger,
    bad_bytes,
    count_lines,
    has_bad_bytes,
    with_newlines,
)
from rowlift.model.errors import Place, Problem, RunError

Cells = list[str | None]

MOST_CELLS = 1 << 20
"""The most cells that a row is split into, since each costs many times its separator."""
EMPTY_LINES = re.compile(r"[\r\n]*+")
_OTHER_QUOTING = 'or set input.quoting to backslash (for \\") or none'

# One message for every fault beyond the first line: a chunk may end before the fault itself.
UNCLOSED = Problem(
    None,
    "quote",
    "a quote opens a cell and is not closed at the end of one, within limits.record_bytes; "
    f"close it and double any quotes inside the cell, {_OTHER_QUOTING}",
)
TEXT_AFTER_QUOTE = Problem(
    None,
    "quote",
    "text follows a cell's closing quote; "
    f"quote the whole cell and double the quotes inside it, {_OTHER_QUOTING}",
)

_RUN_CHARACTERS = 1 << 16
"""A run this short stays in the processor's cache while its cells are sorted into columns."""
_LINE = re.compile(r"[^\r\n]*+")
_ESCAPE = re.compile(r'\\(["\\\r\n])')


class Framer:
    """Finds where records end, in time linear in the text however its quotes are broken."""

    def __init__(self, text: str, dialect: Dialect) -> None:
        self._text, self._dialect = text, dialect
        self._record = grammar_of(dialect).record
        # A broken record was inside quotes at every line end before this place. A later record
        # that is inside quotes at one of them would break in the same way.
        self._broken_at = 0

    @property
    def open_ended(self) -> bool:
        """Whether a record has run into the end of the text inside quotes."""
        return self._broken_at == len(self._text)

    def frame(self, start: int) -> tuple[int, int, Problem | None]:
        """Where a record's text ends, where the next starts, and what is wrong with its quotes."""
        text, problem = self._text, None
        if self._dialect.quoting == "mysql":
            return *mysql.frame(text, start, self._dialect.crlf), None
        line_end = end_of(_LINE, text, start, len(text))
        stop = line_end if line_end < self._broken_at else len(text)
        quotes = text.find('"', start, line_end) >= 0
        end = end_of(self._record, text, start, stop) if quotes else line_end
        if end < stop and text[end] not in "\r\n":
            unclosed = text[end] == '"' and not text.endswith('"', start, end)
            self._broken_at = max(self._broken_at, stop if unclosed else end)
            problem = UNCLOSED if unclosed or end > line_end else TEXT_AFTER_QUOTE
            end = line_end
        return end, min(end + 1 + text.startswith("\r\n", end), len(text)), problem


def end_of(pattern: re.Pattern[str], text: str, start: int, stop: int) -> int:
    found = pattern.match(text, start, stop)
    return found.end() if found else start


def split_record(record: str, dialect: Dialect) -> list[str]:
    """The cells of one well-framed record, as standard quoting writes them.

    Of more than `MOST_CELLS`, it gives only enough to show that.
    """
    mark = dialect.delimiter
    if dialect.quoting == "mysql":
        return mysql.split(record, dialect, MOST_CELLS)
    if not (dialect.spaced or record.startswith('"') or mark + '"' in record):
        return record.split(mark, MOST_CELLS)
    # Put a separator first, with its space, so that a leading space in the record is kept.
    pattern, record = grammar_of(dialect).cells, mark + " " * dialect.spaced + record
    if len(record) <= MOST_CELLS:
        cells = pattern.findall(record)
    else:
        cells = [found[1] for found in islice(pattern.finditer(record), MOST_CELLS + 1)]
    if dialect.quoting == "standard":
        return cells
    escaped = dialect.quoting == "backslash"
    return [
        quoted(_ESCAPE.sub(r"\1", cell[1:-1]) if escaped else cell) if cell[:1] == '"' else cell
        for cell in cells
    ]


def values_of(written: list[str]) -> Cells:
    if '"' not in "".join(written):
        return cast(Cells, written) if all(written) else [cell or None for cell in written]
    return [
        (cell[1:-1].replace('""', '"') if cell[0] == '"' else cell) if cell else None
        for cell in written
    ]


def fit(record: str, dialect: Dialect) -> list[str] | Problem:
    """The cells of a record as written, as many as a regular line has."""
    if problem := bad_bytes(record):
        return problem
    cells, width = split_record(record, dialect), len(dialect.columns)
    count = len(cells)
    # Where rows end in a separator, one whose last column is that empty cell has lost a cell.
    if dialect.trailing and count == width and not cells[-1]:
        count -= 1
    if (width <= count or dialect.pad) and count <= dialect.span and not any(cells[width:]):
        return cells + [""] * (dialect.span - len(cells))
    counted = f"over {MOST_CELLS}" if count > MOST_CELLS else count
    found = f"the row has {counted} cell{'s' * (count != 1)} and the table has {width}"
    if count < width:
        fix = "add the missing cells, or set input.short_rows to pad"
        return Problem(None, "too_few_cells", f"{found}; {fix}")
    fix = f"put quotes around a value that holds {dialect.delimiter!r}"
    return Problem(None, "too_many_cells", f"{found}; {fix}")


def refuse_joined_rows(record: str, dialect: Dialect, line: int) -> None:
    """Raise `RunError` if a cell of several lines could as well be rows between two stray quotes.

    `line` is where the record starts, counted from 0 at the start of its chunk.
    """
    mark, marks = dialect.delimiter, dialect.span - 1
    lines = list(filter(None, with_newlines(record).split("\n")))
    if len(lines) < 2 or not marks or any(it.count(mark) != marks for it in lines[1:-1] or lines):
        return
    # Two lines are weak evidence, which any other quote in the record outweighs.
    if len(lines) == 2 and record.count('"') > 2:
        return
    # A comma in a sentence or an address has a space after it, which no separator here has.
    inside = "".join(record.split('"')[1::2])
    prose = 0 if mark == "\t" or dialect.spaced else inside.count(mark + " ")
    # A line between two cells that each hold a line break may have as many separators by chance.
    if inside.count(mark) == prose or inside.count(mark) < marks * (len(lines) - 2):
        return
    raise RunError(
        f"a quoted cell runs over {count_lines(record)} lines that look like whole rows",
        "set input.quoting to none if quotes are plain characters in this file, "
        "or to standard if this is one cell",
        Place("", line + 1),
    )


def scan(text: str, dialect: Dialect, ledger: LineLedger) -> Iterator[str | list[str]]:
    """The readable records in order, as runs of regular lines or as the written cells of one."""
    # In a MySQL dump no line is blank, since an empty cell is empty text.
    blanks = dialect.quoting != "mysql"
    if blanks and '"' not in text:
        text = with_newlines(text)
    grammar, framer = grammar_of(dialect), Framer(text, dialect)
    # In a one-column file, a blank line with a value after it is a null.
    nulls_until = len(text.rstrip("\r\n")) if dialect.span == 1 else 0
    regular_until = nulls_until if dialect.span == 1 else len(text)
    start, clean_until = 0, -1 if has_bad_bytes(text) else len(text)
    while start < len(text):
        if clean_until < start:
            bad = BAD_BYTE.search(text, start)
            clean_until = bad.start() if bad else len(text)
        stop = min(clean_until, regular_until, start + _RUN_CHARACTERS)
        if (end := end_of(grammar.regular_lines, text, start, stop)) > start:
            lines = text.count("\n", start, end)
            ledger.keep(lines, lines)
            yield text[start:end]
            if (start := end) == len(text):
                return
        if blanks and text[start] in "\r\n" and start >= nulls_until:
            end = end_of(EMPTY_LINES, text, start, len(text))
            ledger.skip(count_lines(text[start:end]))
            start = end
            continue
        end, following, problem = framer.frame(start)
        record = text[start:end]
        lines = count_lines(record) or 1
        if lines > 1 and dialect.assumed_quoting:
            refuse_joined_rows(record, dialect, ledger.lines)
        if blanks and record and grammar.blank.fullmatch(record):
            ledger.skip()
        elif isinstance(cells := problem or fit(record, dialect), Problem):
            ledger.reject(record, cells)
        else:
            ledger.keep(1, lines)
            yield cells
        start = following


def read_cells(
    text: str, dialect: Dialect, ledger: LineLedger, places: Sequence[int]
) -> CellColumns:
    """The values of the columns at these places."""
    columns: list[Cells] = [[] for _ in places]
    written: list[str] = []

    def sort_into_columns() -> None:
        for column, place in zip(columns, places, strict=True):
            column.extend(values_of(written[place :: dialect.span]))
        written.clear()

    for found in scan(text, dialect, ledger):
        written += (
            split_lines(tightened(found, dialect), dialect.delimiter)
            if isinstance(found, str)
            else found
        )
        if len(written) > 100 * dialect.span:
            sort_into_columns()
    sort_into_columns()
    return columns


def tightened(lines: str, dialect: Dialect) -> str:
    """Regular lines without the spaces that belong to their separators."""
    if not dialect.spaced:
        return lines
    mark = dialect.delimiter
    return _outside_quotes(lines, lambda text: text.replace(mark + " ", mark))


def split_lines(lines: str, delimiter: str) -> list[str]:
    """Every cell, quotes and all, of whole records whose quotes stand only around cells."""
    cut = delimiter
    if '"' in lines:
        # No decoded text holds this surrogate, but it makes the string wider and slower.
        cut = "\ud800" if "\0" in lines else "\0"
    marked = _outside_quotes(
        lines, lambda text: with_newlines(text).replace("\n", cut).replace(delimiter, cut)
    )
    cells = marked.split(cut)
    del cells[-1]
    return cells


def _outside_quotes(lines: str, change: Callable[[str], str]) -> str:
    if '"' not in lines:
        return change(lines)
    parts = lines.split('"')
    parts[::2] = change('"'.join(parts[::2])).split('"')
    return '"'.join(parts)

"""Delimited text through Polars, with the Python codec's results.

Polars pads short rows, reads a blank line as nulls and has its own ideas about stray quotes and
carriage returns. So its reading of a chunk stands only if every byte is accounted for. Otherwise
the Python codec takes the odd records, and Polars reads the regular lines that result.
"""

from __future__ import annotations

import polars as pl
from msgspec.structs import replace

from rowlift.io.formats.blank_rows import has_null_row
from rowlift.io.formats.delimited import runs
from rowlift.io.formats.delimited.dialect import Dialect, quoted
from rowlift.io.formats.delimited.records import refuse_joined_rows, scan, tightened
from rowlift.io.formats.text_frame import decoded_table
from rowlift.io.formats.text_table import DecodedText, LineLedger, to_text
from rowlift.model.columns import Column
from rowlift.model.columns.codes import byte, codes_of, counting, positions
from rowlift.model.columns.values import TEXT
from rowlift.model.projection import HINTS

_QUOTE, _CR, _LF = b'"\r\n'
# Polars takes these for a byte-order mark or a compressed stream when they start its input.
_MAGIC = (b"\xef", b"\x1f", b"x", b"(")


def read_table(data: bytes, dialect: Dialect) -> DecodedText:
    ledger = LineLedger(dialect.context())
    alike = dialect.quoting == "standard" or (dialect.quoting != "mysql" and _QUOTE not in data)
    alike &= not dialect.spaced
    if alike and (grouped := _in_runs(data, dialect, ledger)):
        return decoded_table(dialect.columns, grouped, ledger)
    frame = _vouched(data, dialect, ledger) if alike else None
    if frame is None:
        lines = [
            tightened(found, dialect) if isinstance(found, str) else _regular_line(found, dialect)
            for found in scan(to_text(data), dialect, ledger)
        ]
        frame = _parse("".join(lines).encode(), dialect)
    columns = frame.rechunk().get_columns()[: len(dialect.columns)]
    return decoded_table(dialect.columns, columns, ledger)


def _in_runs(data: bytes, dialect: Dialect, ledger: LineLedger) -> list[Column] | None:
    if not (found := runs.grouped(data, dialect, HINTS.get().columns)):
        return None
    data, widths = found
    coarse = replace(dialect, delimiter=runs.BETWEEN_GROUPS, columns=dialect.columns[: len(widths)])
    if (frame := _vouched(data, coarse, ledger)) is None:
        return None
    groups = zip(frame.rechunk(), widths, strict=True)
    return [it for group in groups for it in runs.columns_of(*group, dialect.delimiter)]


def _regular_line(written: list[str], dialect: Dialect) -> str:
    cells = [quoted(cell) if '"' in cell and cell[0] != '"' else cell for cell in written]
    return dialect.delimiter.join(cells) + "\n"


def _parse(data: bytes, dialect: Dialect) -> pl.DataFrame:
    schema = dict.fromkeys(map(str, range(dialect.span)), TEXT)
    guarded = not data or data.startswith(_MAGIC)
    frame = pl.read_csv(
        _regular_line(["0"] * dialect.span, dialect).encode() + data if guarded else data,
        has_header=False,
        schema=schema,
        separator=dialect.delimiter,
        quote_char='"' if _QUOTE in data else None,
    )
    return frame.slice(1) if guarded else frame


def _vouched(data: bytes, dialect: Dialect, ledger: LineLedger) -> pl.DataFrame | None:
    """Read with Polars and note the lines, or give None if the Python codec could differ."""
    if not data.endswith(b"\n"):
        data += b"\n"
    markup = _Markup(data, dialect) if _QUOTE in data or _CR in data else None
    if markup and not markup.sound:
        return None
    try:
        frame = _parse(data, dialect)
    except pl.exceptions.PolarsError:
        return None
    columns = frame.get_columns()
    # The sizes must add up: a short row or a blank line has fewer separators than this counts.
    size = sum(frame.select(pl.all().str.len_bytes().sum()).row(0)) + frame.height * frame.width
    if size + (markup.size if markup else 0) != len(data):
        return None
    if any(spare.null_count() < frame.height for spare in columns[len(dialect.columns) :]):
        return None
    if _has_blank_row(frame):
        return None
    origins, leads = markup.long_records(frame.height) if markup else ([], [])
    ledger.keep_all(frame.height, origins, leads)
    if markup and origins and dialect.assumed_quoting and _has_bare_separator(frame, dialect):
        doubtful, starts, ends = markup.records_with_full_lines(dialect)
        for line, start, end in zip(ledger.lines_of(doubtful), starts, ends, strict=True):
            refuse_joined_rows(to_text(data[start:end]), dialect, line)
    return frame


def _has_bare_separator(frame: pl.DataFrame, dialect: Dialect) -> bool:
    """Whether a cell holds a separator that is not plainly punctuation, as merged rows do."""
    mark = dialect.delimiter
    bare = mark if mark == "\t" else pl.escape_regex(mark) + "(?:[^ ]|$)"
    return bool(frame.select(pl.any_horizontal(pl.all().str.contains(bare).any())).item())


def _has_blank_row(frame: pl.DataFrame) -> bool:
    if frame.width == 1:
        return frame.item(-1, 0) is None
    return has_null_row(frame.get_columns())


class _Markup:
    """The quotes and carriage returns of bytes that end in a line feed."""

    def __init__(self, data: bytes, dialect: Dialect) -> None:
        self._bytes = codes_of(data)
        self._quotes = self._find(_QUOTE) if _QUOTE in data else pl.Series(dtype=pl.UInt32)
        self.size = 0
        """How many quotes and carriage returns are not part of any value."""
        self.sound = self._check_quotes(ord(dialect.delimiter)) and (
            _CR not in data or self._check_returns()
        )
        """Whether quotes stand only around cells or doubled in them, and each CR before a LF."""

    def _find(self, code: int) -> pl.Series:
        return positions(self._bytes == byte(code))

    def _quoted(self, places: pl.Series) -> pl.Series:
        return self._quotes.search_sorted(places) % 2 == 1

    def _check_quotes(self, delimiter: int) -> bool:
        if len(self._quotes) % 2:
            return False
        evens = counting(len(self._quotes) // 2) * 2
        opening, closing = self._quotes[evens], self._quotes[evens + 1]
        # For a quote at the very start this wraps round to the final line feed.
        before, after = self._bytes[opening.cast(pl.Int64) - 1], self._bytes[closing + 1]
        doubled = before == _QUOTE
        self.size += len(self._quotes) - int(doubled.sum())
        opens = doubled | (before == delimiter) | (before == _LF)
        closes = (after == delimiter) | (after == _LF) | (after == _QUOTE) | (after == _CR)
        return bool(opens.all() and closes.all())

    def _check_returns(self) -> bool:
        returns = self._find(_CR)
        self.size += len(returns) - int(self._quoted(returns).sum())
        return bool((self._bytes[returns + 1] == _LF).all())

    def records_with_full_lines(self, dialect: Dialect) -> tuple[list[int], list[int], list[int]]:
        """The origin, start and end of each record that has a later line as full as a row."""
        feeds = self._find(_LF)
        inside = self._quoted(feeds)
        marks = self._find(ord(dialect.delimiter)).search_sorted(feeds).cast(pl.Int64).diff()
        full = inside.shift(fill_value=False) & (marks == dialect.span - 1)
        ends = feeds.filter(~inside).cast(pl.Int64)
        origins = ends.search_sorted(feeds.filter(full).cast(pl.Int64)).unique().sort()
        starts = ends.shift(fill_value=-1) + 1
        return origins.to_list(), starts.gather(origins).to_list(), ends.gather(origins).to_list()

    def long_records(self, height: int) -> tuple[list[int], list[int]]:
        """The origin after each record of several lines, and the extra lines up to there."""
        if (self._bytes == byte(_LF)).sum() == height:
            return [], []
        last_lines = (~self._quoted(self._find(_LF))).arg_true().cast(pl.Int64)
        lines = last_lines - last_lines.shift(fill_value=-1)
        origins = (lines > 1).arg_true()
        return (origins + 1).to_list(), (lines.gather(origins) - 1).cum_sum().to_list()

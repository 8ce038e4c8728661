"""Reading a file's dialect and column names from its first lines."""

from __future__ import annotations

import re
from functools import lru_cache

from msgspec import Struct, structs

from rowlift.formats.delimited.dialect import DELIMITERS, Dialect, delimiter_of, grammar_of
from rowlift.formats.delimited.records import (
    EMPTY_LINES,
    MOST_CELLS,
    UNCLOSED,
    Cells,
    Framer,
    end_of,
    split_record,
    values_of,
)
from rowlift.formats.header import (
    HEAD_ROWS,
    header_index,
    matches,
    reach,
    read_header,
    refuse_title,
)
from rowlift.formats.input_file import InputFile
from rowlift.formats.text_table import bad_bytes, count_lines, heads, skip_lines, start_text
from rowlift.model.errors import Place, Problem, RunError
from rowlift.model.flow import Wanted
from rowlift.model.names import respell
from rowlift.model.specs import MIB, ReadOptions

_EXCEL_HINT = re.compile(r'("?)sep=([^\w"\r\n])\1\2*(?:[\r\n]|\Z)', re.IGNORECASE)


class Start(Struct, frozen=True):
    dialect: Dialect | None
    """None if the file has no rows."""
    first_line: int
    skipped: int


class _Row(Struct, frozen=True):
    line: int
    text: str
    cells: Cells
    problem: Problem | None


def read_start(file: InputFile, wanted: Wanted) -> Start:
    """Consume all that stands above the first record."""
    options = file.options
    start_text(file)
    text, whole = next(head for head in heads(file) if any(head))
    hint = _EXCEL_HINT.match(text)
    if whole and not hint and (dialect := _plain_dialect(text, file, wanted)):
        return Start(dialect, skip_lines(file, 1) + 1, 0)
    above = skip_lines(file, max(options.skip or 0, bool(hint)))
    text, dialect = _separators(file, wanted, above, options.delimiter or (hint and hint[2]))
    rows = _rows(text, above, dialect)
    # With no header, any of these rows may set the width.
    for row in [rows[_header_at(rows, options, wanted)]] if rows and options.header else rows:
        if options.header:
            _refuse_unreadable(row, file.name)
        if len(row.cells) > MOST_CELLS:
            cause = f"the table has more than {MOST_CELLS:,} columns"
            raise RunError(cause, "check input.delimiter", Place(file.name, row.line))
    header = read_header(_numbered(rows), options, wanted, file.name)
    if header is None:
        lines = above + skip_lines(file, count_lines(text))
        if file.peek(1):
            raise file.too_long()
        return Start(None, lines + 1, lines)

    trailing, skipped, header_lines = 0, above, 0
    if options.header:
        row, *below = (row for row in rows if row.line >= header.line)
        trailing = _trailing(row.cells, len(header.columns), [row.cells for row in below])
        skipped, header_lines = header.line - 1, count_lines(row.text)
    skip_lines(file, skipped + header_lines - above)
    pad = options.short_rows == "pad"
    dialect = structs.replace(dialect, columns=header.columns, trailing=trailing, pad=pad)
    return Start(dialect, skipped + header_lines + 1, skipped)


def _plain_dialect(text: str, file: InputFile, wanted: Wanted) -> Dialect | None:
    """Of a whole text that leaves nothing to weigh: a full row of names, then regular lines."""
    options = file.options
    line = text[: text.find("\n") + 1].rstrip("\r\n")
    # Widths are for another format, and cannot be hashed.
    dialect = _named_by(line, structs.replace(options, widths=None), wanted.names)
    if dialect is None:
        return None
    rivals = "" if options.delimiter else DELIMITERS.replace(dialect.delimiter, "")
    if any(it in text for it in rivals):
        return None
    return (
        dialect if grammar_of(dialect).regular_lines.fullmatch(text.rstrip("\n") + "\n") else None
    )


@lru_cache(maxsize=8)
def _named_by(line: str, options: ReadOptions, names: tuple[str, ...]) -> Dialect | None:
    """If the line is plainly a header. Many files often have the same one."""
    mark, wanted = delimiter_of(options.delimiter, options.format), Wanted(names)
    cells = line.split(mark)
    if not (options.header and options.skip is None and len(cells) > 1 and not bad_bytes(line)):
        return None
    if '"' in line or not all(cell and cell == cell.strip() for cell in cells):
        return None
    columns = tuple(respell(cells, names))
    if (names and not matches(cells, wanted)) or len(set(columns)) < len(columns):
        return None
    return Dialect(mark, columns=columns, pad=options.short_rows == "pad", quoting=options.quoting)


def _separators(
    file: InputFile, wanted: Wanted, above: int, given: str | None
) -> tuple[str, Dialect]:
    """Enough of the text to hold the header and a record, and what separates its cells."""
    options = file.options
    usual = delimiter_of(given, options.format)
    for text, last in heads(file):
        others = [] if given else [mark for mark in DELIMITERS if mark != usual and mark in text]
        readings = {
            mark: _rows(text, above, Dialect(mark, mark != " ", quoting=options.quoting))
            for mark in (usual, *others)
        }
        delimiter = max(readings, key=lambda mark: _merit(readings[mark], options, wanted))
        rows = readings[delimiter]
        usable = len(rows) > options.header and rows[0].problem is not UNCLOSED
        if last or (usable and (file.stream or len(rows) == HEAD_ROWS or len(text) > MIB)):
            break
    if rows and options.header:
        at = _header_at(rows, options, wanted)
        lone = any(len(row.cells) == 1 and not row.problem for row in rows[at : at + 2])
        if lone and options.skip is None and not matches(rows[at].cells, wanted):
            # This may be a title over a table that has another delimiter. Decimal commas split
            # its rows too, but not its header, so the reading that splits most rows comes first.
            for reading in sorted(filter(None, readings.values()), key=_unsplit):
                refuse_title(_numbered(reading), file.name)
        rows = [rows[at]]
    return text, Dialect(delimiter, _spaced(rows, delimiter), quoting=options.quoting)


def _rows(text: str, above: int, dialect: Dialect) -> list[_Row]:
    """The first rows that are not blank."""
    framer, blank = Framer(text, dialect), grammar_of(dialect).blank
    rows: list[_Row] = []
    start, line = 0, above + 1
    while start < len(text) and len(rows) < HEAD_ROWS:
        end, following, problem = framer.frame(start)
        record = text[start:end]
        if not blank.fullmatch(record):
            cells = values_of(split_record(record.replace('"', "") if problem else record, dialect))
            if reach(cells):
                rows.append(_Row(line, record, cells, problem))
        start = end_of(EMPTY_LINES, text, following, len(text))
        line += (count_lines(record) or 1) + count_lines(text[following:start])
    return rows


def _unsplit(rows: list[_Row]) -> int:
    return sum(len(row.cells) == 1 for row in rows)


def _numbered(rows: list[_Row]) -> list[tuple[int, Cells]]:
    return [(row.line, row.cells) for row in rows]


def _header_at(rows: list[_Row], options: ReadOptions, wanted: Wanted) -> int:
    return header_index(_numbered(rows), wanted) if options.header and options.skip is None else 0


def _merit(rows: list[_Row], options: ReadOptions, wanted: Wanted) -> tuple[int, ...]:
    """How well one delimiter explains the first rows. Earlier items count for more."""
    if not rows:
        return ()
    at = _header_at(rows, options, wanted)
    header, below = rows[at], rows[at + 1 :]
    known, width = matches(header.cells, wanted), len(header.cells)
    if width == 1 or header.problem:
        return (known, width > 1)
    agreeing = sum(len(row.cells) == width and not row.problem for row in below)
    stray_quotes = sum(cell.count('"') for cell in header.cells if cell)
    return (known, 2, -stray_quotes, agreeing, width)


def _spaced(rows: list[_Row], mark: str) -> bool:
    """Whether a space follows every separator outside quotes, other than a trailing one."""
    bare = "\n".join('"'.join(row.text.rstrip(mark).split('"')[::2]) for row in rows)
    return mark != " " and 0 < bare.count(mark) == bare.count(mark + " ")


def _trailing(header: Cells, width: int, below: list[Cells]) -> int:
    """How many separators end a row.

    It has to be the file's habit: in a file without it, one empty cell too many is more likely
    an unquoted separator in a row whose last value is null.
    """
    longer = [cells for cells in below if len(cells) > width >= reach(cells)]
    if len(header) > width:
        return len(header) - width if longer or not below else 0
    habit = 2 * len(longer) > len(below) and all(len(cells) != width for cells in below)
    return len(longer[0]) - width if habit else 0


def _refuse_unreadable(header: _Row, source: str) -> None:
    place = Place(source, header.line)
    if bad_bytes(header.text):
        raise RunError(
            "the header holds bytes that are not text in this encoding",
            "set input.encoding to the file's own, such as cp1252, or input.compression if it is "
            "gzip or zstd, or check input.format",
            place,
        )
    if header.problem:
        cause, fix = header.problem.message.split("; ")
        fix += f"; if this line is a title, set input.skip to {header.line}"
        raise RunError(f"in the header, {cause}", fix, place)

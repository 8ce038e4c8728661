"""Reading a file's dialect and column names from its first lines."""

from __future__ import annotations

import re
from functools import lru_cache

from msgspec import Struct, structs

from rowlift.io.files.input_file import InputFile
from rowlift.io.formats.delimited import mysql
from rowlift.io.formats.delimited.delimiters import (
    HeadRow,
    header_at,
    numbered,
    possible_delimiters,
)
from rowlift.io.formats.delimited.dialect import (
    DELIMITERS,
    Dialect,
    delimiter_of,
    dialect_of,
    full_lines,
    grammar_of,
)
from rowlift.io.formats.delimited.records import (
    EMPTY_LINES,
    MOST_CELLS,
    UNCLOSED,
    Cells,
    Framer,
    end_of,
    split_record,
    values_of,
)
from rowlift.io.formats.header import (
    HEAD_ROWS,
    matches,
    reach,
    read_header,
    refuse_title,
    skip_advice,
    usual_width,
)
from rowlift.io.formats.text_table import bad_bytes, count_lines, heads, skip_lines, start_text
from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Wanted
from rowlift.model.names import respell
from rowlift.model.specs import MIB, ReadOptions

_EXCEL_HINT = re.compile(r'("?)sep=([^\w"\r\n])\1\2*(?:[\r\n]|\Z)', re.IGNORECASE)


class Start(Struct, frozen=True):
    dialect: Dialect | None
    """The file's dialect, or None if it has no rows."""
    first_line: int
    skipped: int


def read_start(file: InputFile, wanted: Wanted) -> Start:
    """Consume all that stands above the first record."""
    options = file.options
    start_text(file)
    file.withhold_footer()
    text, whole = next(head for head in heads(file) if any(head))
    hint = _EXCEL_HINT.match(text)
    plain = not hint and options.quoting != "mysql"
    if plain and (dialect := _plain_dialect(text, whole, file, wanted)):
        return Start(dialect, skip_lines(file, 1) + 1, 0)
    above = skip_lines(file, max(options.skip or 0, bool(hint)))
    text, dialect = _separators(file, wanted, above, options.delimiter or (hint and hint[2]))
    rows = _rows(text, above, dialect)
    # With no header, any of these rows may set the width.
    for row in [rows[header_at(rows, options, wanted)]] if rows and options.header else rows:
        if options.header:
            _refuse_unreadable(row, file.name)
        if len(row.cells) > MOST_CELLS:
            cause = f"the table has more than {MOST_CELLS:,} columns"
            raise RunError(cause, "check input.delimiter", Place(file.name, row.line))
    header = read_header(numbered(rows), options, wanted, file.name)
    if header is None:
        lines = above + skip_lines(file, count_lines(text))
        if file.peek(1):
            raise file.too_long()
        return Start(None, lines + 1, lines)

    trailing, skipped, header_lines = 0, above, 0
    if options.header:
        row, *below = (row for row in rows if row.line >= header.line)
        if dialect.quoting != "mysql":
            trailing = _trailing(row.cells, len(header.columns), [row.cells for row in below])
        skipped, header_lines = header.line - 1, count_lines(row.text)
    skip_lines(file, skipped + header_lines - above)
    dialect = structs.replace(dialect, columns=header.columns, trailing=trailing)
    return Start(dialect, skipped + header_lines + 1, skipped)


def _plain_dialect(text: str, whole: bool, file: InputFile, wanted: Wanted) -> Dialect | None:
    """The dialect of a text that is unambiguous: a full header, then regular lines."""
    options = file.options
    line = text[: text.find("\n") + 1].rstrip("\r\n")
    # Widths are for another format, and cannot be hashed.
    dialect = _named_by(line, structs.replace(options, widths=None), wanted.names)
    if dialect is None:
        return None
    rivals = "" if options.delimiter else DELIMITERS.replace(dialect.delimiter, "")
    if any(it in text for it in rivals):
        return None
    # The slow way looks at no more rows than these.
    lines = text.rstrip("\n").split("\n", HEAD_ROWS)[:HEAD_ROWS]
    head = "\n".join(lines) + "\n"
    regular = full_lines(head, dialect) or grammar_of(dialect).regular_lines.fullmatch(head)
    return dialect if regular and (whole or len(lines) == HEAD_ROWS) else None


@lru_cache(maxsize=8)
def _named_by(line: str, options: ReadOptions, names: tuple[str, ...]) -> Dialect | None:
    """The dialect, if the line is plainly a header. Cached, as many files share a header."""
    mark, wanted = delimiter_of(options.delimiter, options.format), Wanted(names)
    cells = line.split(mark)
    if not (options.header and options.skip is None and len(cells) > 1 and not bad_bytes(line)):
        return None
    if '"' in line or line[0] == "#" or not all(cell and cell == cell.strip() for cell in cells):
        return None
    columns = tuple(respell(cells, names))
    if (names and not matches(cells, wanted)) or len(set(columns)) < len(columns):
        return None
    return structs.replace(dialect_of(mark, options), columns=columns)


def _separators(
    file: InputFile, wanted: Wanted, above: int, given: str | None
) -> tuple[str, Dialect]:
    """Enough of the text to hold the header and a record, and what separates its cells."""
    options = file.options
    usual = delimiter_of(given, options.format)
    # In a column of decimal commas there is no other delimiter to be seen.
    unseen = ";" if any(it.decimal == "," for it in wanted.fields) and not options.header else ""
    for text, last in heads(file):
        dialect = dialect_of(usual, options)
        if dumped := dialect.quoting == "mysql":
            dialect = structs.replace(dialect, crlf=mysql.starts_with_crlf_line(text))
        others = [] if given else [it for it in DELIMITERS if it in text or it == unseen]
        readings = {
            mark: _rows(text, above, structs.replace(dialect, delimiter=mark, spaced=mark != " "))
            for mark in dict.fromkeys((usual, *others))
        }
        delimiter, *rivals = possible_delimiters(readings, options, wanted)
        rows = readings[delimiter]
        usable = len(rows) > options.header and rows[0].problem is not UNCLOSED
        if last or (usable and (file.stream or len(rows) == HEAD_ROWS or len(text) > MIB)):
            break
    if rows and options.header:
        at = header_at(rows, options, wanted)
        if options.skip is None and not matches(rows[at].cells, wanted):
            _refuse_comment(rows, file.name)
            if any(len(row.cells) == 1 and not row.problem for row in rows[at : at + 2]):
                # This may be a title over a table that has another delimiter. Decimal commas split
                # its rows too, but not its header, so the reading that splits most comes first.
                for reading in sorted(filter(None, readings.values()), key=_unsplit):
                    refuse_title(numbered(reading), file.name)
        rows = [rows[at]]
    if rivals:
        shown = " or ".join("tab" if it == "\t" else f'"{it}"' for it in (delimiter, *rivals))
        cause = f"the cells could be separated by {shown}"
        raise RunError(
            cause, "set input.delimiter to the right one", Place(file.name, rows[0].line)
        )
    spaced = not dumped and _spaced(rows, delimiter)
    return text, structs.replace(dialect, delimiter=delimiter, spaced=spaced)


def _rows(text: str, above: int, dialect: Dialect) -> list[HeadRow]:
    """The first rows that are not blank."""
    framer, blank = Framer(text, dialect), grammar_of(dialect).blank
    rows: list[HeadRow] = []
    start, line = 0, above + 1
    while start < len(text) and len(rows) < HEAD_ROWS:
        end, following, problem = framer.frame(start)
        record = text[start:end]
        if not blank.fullmatch(record):
            cells = values_of(split_record(record.replace('"', "") if problem else record, dialect))
            if reach(cells):
                rows.append(HeadRow(line, record, cells, problem))
        start = end_of(EMPTY_LINES, text, following, len(text))
        line += (count_lines(record) or 1) + count_lines(text[following:start])
    return rows


def _unsplit(rows: list[HeadRow]) -> int:
    return sum(len(row.cells) == 1 for row in rows)


def _refuse_comment(rows: list[HeadRow], source: str) -> None:
    """Raise `RunError` if the first row is a comment. A header such as `#,name` is not."""
    comments = next((at for at, row in enumerate(rows) if not row.text.startswith("#")), 0)
    if not comments:
        return
    first, header = rows[0], rows[comments]
    as_wide = 1 < len(first.cells) == usual_width(numbered(rows[comments:]))
    if comments > 1 or first.text.startswith(("# ", "##")) or not as_wide:
        raise RunError(
            f"line {first.line} looks like a comment",
            skip_advice(first.line, header.line),
            Place(source, first.line),
        )


def _spaced(rows: list[HeadRow], mark: str) -> bool:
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


def _refuse_unreadable(header: HeadRow, source: str) -> None:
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

"""Finding and naming the header of a table, given its first rows as cells of text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Wanted
from rowlift.model.names import column_letters, fold, respell
from rowlift.model.specs import ReadOptions

HEAD_ROWS = 100
"""How many rows, after those that `skip` names, a reader should offer."""

Cells = Sequence[str | None]
Head = Sequence[tuple[int, Cells]]
"""Rows with their line numbers, from 1. Blank ones may be left out."""


class Header(Struct, frozen=True):
    columns: tuple[str, ...]
    line: int
    """The header's line, below which the records start. With no header, the last line skipped."""


def read_header(head: Head, options: ReadOptions, wanted: Wanted, source: str) -> Header | None:
    """Name the columns of a table, or give None if it has no rows. Raises `RunError`."""
    rows = [(line, cells) for line, cells in head if line > (options.skip or 0) and reach(cells)]
    if not rows:
        return None
    if not options.header:
        return Header(_by_position(rows, options, wanted), options.skip or 0)
    index = 0 if options.skip is not None else header_index(rows, wanted)
    line, cells = rows[index]
    below = [row for _, row in rows[index + 1 :]]
    if options.skip is None and not matches(cells, wanted):
        refuse_title(rows, source)
    # Empty cells at the end of the header are trailing separators, unless values stand under them.
    width = max([reach(cells), *(reach(row) for row in below if len(row) <= len(cells))])
    return Header(named(cells[:width], wanted, Place(source, line)), line)


def header_index(rows: Head, wanted: Wanted) -> int:
    """The first row, unless the pipeline's names show that a later one is the header."""
    first = rows[0][1] if rows else ()
    widest = max((len(cells) for _, cells in rows), default=0)
    if not wanted.names or (reach(first) == widest and matches(first, wanted)):
        return 0
    scores = [matches(cells, wanted) for _, cells in rows]
    best = scores.index(max(scores))
    if scores[best] > 1 and not scores[0]:
        return best
    # A value can happen to equal a name, so weaker evidence needs the table's shape as well.
    cells = rows[best][1]
    titled = all(reach(above) < reach(cells) for _, above in rows[:best])
    return best if titled and len(cells) <= usual_width(rows[best + 1 :] or rows[best:]) else 0


def matches(cells: Cells, wanted: Wanted) -> int:
    """How many of the pipeline's names a row holds."""
    return len({fold(cell) for cell in cells if cell}.intersection(map(fold, wanted.names)))


def reach(cells: Cells) -> int:
    """The number of cells up to the last that is not blank."""
    end = len(cells)
    while end and not (cells[end - 1] or "").strip():
        end -= 1
    return end


def usual_width(rows: Head) -> int:
    return Counter(len(cells) for _, cells in rows).most_common(1)[0][0]


def refuse_title(rows: Head, source: str) -> None:
    """Raise `RunError` if the first row is too narrow to be the header of those below it."""
    (line, first), below = rows[0], rows[1:]
    wider = [(number, cells) for number, cells in below if reach(cells) > reach(first)]
    # A spreadsheet pads a title with empty cells, so most of such a row has no text.
    padded = 2 * sum(1 for cell in first if cell) <= len(first)
    if not (padded or (wider and _starts_table(rows, wider[0][0]))):
        wider = [row for row in wider if reach(row[1]) > len(first)]
    if not wider:
        return
    width = usual_width(wider)
    table = [(number, cells) for number, cells in wider if len(cells) == width]
    start = table[0][0]
    rest = sum(number >= start for number, _ in below)
    if len(table) > 1 and 4 * len(table) > 3 * rest:
        raise RunError(
            f"line {line} looks like a title: the table below it has {width} columns, "
            f"and this line has names for only {sum(1 for cell in first if cell)}",
            skip_advice(line, start),
            Place(source, line),
        )


def skip_advice(first: int, likelier: int) -> str:
    return (
        f"set input.skip to {likelier - 1} if the header is line {likelier}, "
        f"or to {first - 1} if it is line {first}"
    )


def _starts_table(rows: Head, line: int) -> bool:
    """Whether the row at this line reads as a header, and not as a record of the first row's."""
    at = next(at for at, (number, _) in enumerate(rows) if number == line)
    if rows[at - 1][0] < line - 1:
        return True
    numbers_below = any(_has_number(cells) for _, cells in rows[at + 1 : at + 2])
    return not _has_number(rows[at][1]) and (at > 1 or numbers_below)


def _has_number(cells: Cells) -> bool:
    return any(cell.lstrip(" +-")[:1].isdigit() for cell in cells if cell)


def _by_position(rows: Head, options: ReadOptions, wanted: Wanted) -> tuple[str, ...]:
    padded = options.short_rows == "pad"
    width = max(len(cells) for _, cells in rows) if padded else usual_width(rows)
    given = [wanted.positions.get(position) for position in range(width)]
    return tuple(respell(_lettered(given), wanted.names))


def _lettered(cells: Cells) -> list[str]:
    """The column names. A column without one is named by its letters, as in a spreadsheet."""
    taken = {fold(cell) for cell in cells if cell}
    names = []
    for position, cell in enumerate(cells):
        if not cell or not cell.strip():
            cell = column_letters(position)
            while fold(cell) in taken:
                cell += "_"
        names.append(cell)
    return names


def named(cells: Cells, wanted: Wanted, place: Place) -> tuple[str, ...]:
    """The names of the columns under these cells. Raises `RunError` if one is repeated."""
    names = respell(_lettered(cells), wanted.names)
    seen: dict[str, int] = {}
    for position, name in enumerate(names, 1):
        if (first := seen.setdefault(name, position)) != position:
            raise RunError(
                f'columns {first} and {position} of the header are both called "{name}"',
                "rename one, or set input.header to false and input.skip to "
                f"{place.line} and name the columns by position in a schema",
                place,
            )
    return tuple(names)

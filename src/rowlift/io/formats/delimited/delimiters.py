"""Which delimiters can explain the first rows of a file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from rowlift.io.formats.delimited.records import Cells
from rowlift.io.formats.header import header_index, matches
from rowlift.model.errors import Problem
from rowlift.model.flow import Wanted
from rowlift.model.specs import ReadOptions
from rowlift.model.types import NUMBERS, PYTHON_CLASSES

_MARGIN = 0.1
"""A delimiter within this share of the best score stays possible, since a few rows may be bad."""


class HeadRow(Struct, frozen=True):
    line: int
    text: str
    cells: Cells
    problem: Problem | None


class _Evidence(NamedTuple):
    """How well one delimiter explains the rows. Earlier attributes count for more."""

    names: int = -1
    """The pipeline's names in the header or, with no header, its positions that a row has."""
    numbers: int = 0
    splits: int = 0
    """2 if the first row has several cells, and 1 if it would have but for its quotes."""
    tidiness: int = 0
    """Goes below 0 for each quote or bracket that the split leaves unpaired in the first row."""
    agreeing: int = 0
    """The rows that have as many cells as the first."""


def numbered(rows: Sequence[HeadRow]) -> list[tuple[int, Cells]]:
    return [(row.line, row.cells) for row in rows]


def header_at(rows: Sequence[HeadRow], options: ReadOptions, wanted: Wanted) -> int:
    return header_index(numbered(rows), wanted) if options.header and options.skip is None else 0


def possible_delimiters(
    readings: Mapping[str, Sequence[HeadRow]], options: ReadOptions, wanted: Wanted
) -> list[str]:
    """The keys of `readings` that may be the delimiter, in order. There is at least one."""
    if len(readings) == 1:
        return list(readings)
    tables = {mark: rows[header_at(rows, options, wanted) :] for mark, rows in readings.items()}
    tabbed = [len(row.cells) > 1 for row in tables["\t"]] if options.format == "tsv" else []
    if tabbed and tabbed[0] and tabbed.count(False) <= _MARGIN * len(tabbed):
        return ["\t"]
    found = {mark: _evidence(rows, options, wanted) for mark, rows in tables.items()}
    for at in range(len(_Evidence._fields)):
        best = max(it[at] for it in found.values())
        found = {mark: it for mark, it in found.items() if it[at] >= best - _MARGIN * abs(best)}
    first = next(iter(found))
    return list(found) if found[first].splits == 2 else [first]


def _evidence(rows: Sequence[HeadRow], options: ReadOptions, wanted: Wanted) -> _Evidence:
    if not rows:
        return _Evidence()
    first, width = rows[0], len(rows[0].cells)
    if options.header:
        names, numbers = matches(first.cells, wanted), 0
    else:
        names, numbers = sum(at < width for at in wanted.positions), _numbers(rows, wanted)
    if width == 1 or first.problem:
        return _Evidence(names, numbers, int(width > 1))
    unpaired = sum(map(_unpaired, filter(None, first.cells)))
    agreeing = sum(len(row.cells) == width and not row.problem for row in rows[1:])
    return _Evidence(names, numbers, 2, -unpaired, agreeing)


def _unpaired(cell: str) -> int:
    brackets = sum(abs(cell.count(left) - cell.count(right)) for left, right in ("()", "[]"))
    return cell.count('"') + brackets


def _numbers(rows: Sequence[HeadRow], wanted: Wanted) -> int:
    """The numbers that stand where a schema has them. One with its decimal comma counts twice."""
    from rowlift.model.spelling.numbers import read

    count = 0
    for field in wanted.fields:
        if field.position is None or PYTHON_CLASSES.get(field.type) not in NUMBERS:
            continue
        for row in rows:
            cell = (row.cells[field.position] or "") if field.position < len(row.cells) else ""
            if any(read(cell.strip(), mark) is not None for mark in field.decimal or ".,"):
                count += 1 + (field.decimal == "," and "," in cell)
    return count

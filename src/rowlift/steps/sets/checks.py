"""Judges the checks of an `expect` step, once it has seen every record."""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterable
from datetime import date, datetime, time
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from rowlift.io.files.tasks import result_of
from rowlift.io.formats.arrow.json_text import json_text
from rowlift.io.formats.moments import to_nanos
from rowlift.model.errors import Invalid
from rowlift.model.sets import (
    AggregateStep,
    Checked,
    Expectation,
    ExpectStep,
    Field,
    FooterCell,
    Measure,
    Percent,
)
from rowlift.model.spelling.numbers import to_decimal
from rowlift.model.types import Row
from rowlift.steps.sets.database import as_bytes
from rowlift.steps.sets.footers import Cell, FooterFault, Footers, with_footers
from rowlift.steps.sets.grouping import groups
from rowlift.steps.sets.pieces import LINE, SOURCE
from rowlift.steps.sets.results import ResultChunk
from rowlift.steps.sets.spill import PIECE, POSITION, TABLE, Spill

if TYPE_CHECKING:
    from rowlift.steps.sets.sql import SqlInput

MOST_EXAMPLES = 5
_LONGEST_EXAMPLE = 200
_HIDDEN = "(concealed)"
_TESTS = {"min": operator.ge, "max": operator.le, "equals": operator.eq}
_WORDS = {"min": "at least", "max": "at most", "equals": "exactly"}
_FIGURE, _RECORDS = " figure", " records"
"""Names for a group's measures, which no field that a pipeline groups by is likely to have."""


class _Findings(Struct):
    groups: int = 0
    failed: int = 0
    figure: str = ""
    examples: list[str] = []


def judged(
    step: ExpectStep,
    spill: Spill,
    sql: SqlInput | None,
    hidden: Collection[str | None],
    footers: Footers,
) -> list[Checked]:
    """`hidden` are the fields whose values may not be shown. None among them stands for any."""
    outcomes = []
    for written in step.checks:
        if footers is None and written.footer_cells:
            continue
        try:
            check, fault = with_footers(written, footers or ()), ""
        except FooterFault as error:
            check, fault = written, str(error)
        if fault:
            found = _Findings(1, 1, fault)
        elif check.kind == "sql":
            assert sql
            found = _by_query(check, spill, sql, None in hidden)
        elif check.kind == "unique":
            found = _unique(check, spill, hidden)
        else:
            found = _measured(step, check, spill, hidden)
        if check.by and not fault:
            found.figure = f"{found.failed:,} of {found.groups:,} groups fail"
        examples = tuple(it[:_LONGEST_EXAMPLE] for it in found.examples[:MOST_EXAMPLES])
        place = str(check.place) if check.place else None
        # Where a footer is missing, a record takes its place, and its values may be concealed.
        words = _described(written, written if None in hidden else check)
        outcomes.append(Checked(step.name, words, not found.failed, found.figure, examples, place))
    return outcomes


def _described(check: Expectation, filled: Expectation) -> str:
    """`filled` has the values of the bounds that come from a footer, if they may be shown."""
    if check.kind == "sql":
        return f"no rows from {' '.join(check.query.split())}"[:_LONGEST_EXAMPLE]
    names = ", ".join(it.name for it in check.of)
    subject = {"rows": "rows", "unique": f"repeats of {names}", "nulls": f"nulls in {names}"}
    each = f" for each {', '.join(it.name for it in check.by)}" if check.by else ""
    bounds = " and ".join(
        f"{_WORDS[key]} {_shown(it)}"
        + (f" ({_shown(check.bounds[key])})" if it != check.bounds[key] else "")
        for key, it in filled.bounds.items()
    )
    return f"{subject.get(check.kind, f'{check.kind} of {names}')}{each}: {bounds}"


def _shown(value: Any) -> str:
    if isinstance(value, Percent):
        return f"{value.value}%"
    if isinstance(value, FooterCell):
        return f"cell {value.number} of the footer"
    try:
        return f"{value:,}" if type(value) in (int, Decimal) else json_text(value)
    except (Invalid, ValueError):
        return f"a value of type {type(value).__name__}"


def _figure(check: Expectation, figure: Any, records: int) -> str:
    shares = any(isinstance(it, Percent) for it in check.bounds.values())
    return _shown(figure) + (f" ({figure / records:.2%})" if shares and records else "")


def _holds(check: Expectation, figure: Any, records: int) -> bool:
    """A figure that is null, or of another type than its bound, meets no bound."""
    try:
        return all(
            _TESTS[key](*_comparable(figure, _like(figure, bound, records)))
            for key, bound in check.bounds.items()
        )
    except (TypeError, ValueError, ArithmeticError):
        return False


def _comparable(figure: Any, bound: Any) -> tuple[Any, Any]:
    """A date is its midnight, and a time with no offset is in UTC, as they are for a window."""
    if isinstance(figure, date) and isinstance(bound, date):
        return to_nanos(figure), to_nanos(bound)
    return figure, bound


def _like(figure: Any, bound: Any, records: int) -> Any:
    """A bound in the type of the figure, where YAML has no way to write that type."""
    if isinstance(bound, Percent):
        return Fraction(bound.value) * records / 100
    if isinstance(bound, Cell) and isinstance(figure, int | float | Decimal):
        bound = to_decimal(str(bound), None)
    if isinstance(figure, float) and isinstance(bound, Decimal):
        return float(bound)
    if isinstance(bound, str) and isinstance(figure, date | time):
        return (time if isinstance(figure, time) else datetime).fromisoformat(bound)
    return str(bound) if isinstance(figure, str) else bound


def _measured(
    step: ExpectStep, check: Expectation, spill: Spill, hidden: Collection[str | None]
) -> _Findings:
    kind = "count" if check.kind in ("rows", "nulls") else check.kind
    measure = Measure(_FIGURE, kind, check.of[0] if check.of else None)
    grouping = AggregateStep(
        step.name, check.place, check.by, (measure, Measure(_RECORDS, "count"))
    )
    found = _Findings()
    for chunk in groups(grouping, spill):
        more = result_of(spill.workers.call(_judge_groups, chunk, check, hidden))
        examples = [*found.examples, *more.examples][:MOST_EXAMPLES]
        found = _Findings(
            found.groups + more.groups, found.failed + more.failed, more.figure, examples
        )
    if check.by:
        return found
    if check.kind == "nulls" and found.failed and spill.count:
        nulls = f"{spill.column(check.of[0])} IS NULL"
        found.examples = _records(spill, nulls, check.of, hidden)
    else:
        found.examples = []
    return found


def _judge_groups(
    chunk: ResultChunk, check: Expectation, hidden: Collection[str | None]
) -> _Findings:
    found = _Findings()
    quotes = check.kind in ("min", "max", "first", "last", "median") and check.of[0].name in hidden
    for row in chunk.decode(False).records:
        figure, records = row.pop(_FIGURE), row.pop(_RECORDS)
        if check.kind == "nulls":
            figure = records - figure
        elif check.kind == "sum" and figure is None:
            figure = 0
        holds = _holds(check, figure, records)
        found.groups, found.failed = found.groups + 1, found.failed + (not holds)
        if not check.by or (not holds and len(found.examples) < MOST_EXAMPLES):
            found.figure = _HIDDEN if quotes else _figure(check, figure, records)
            found.examples += [] if holds else [f"{_values(row, hidden)}: {found.figure}"]
    return found


def _values(row: Row, hidden: Collection[str | None]) -> str:
    return ", ".join(f"{key} {_HIDDEN if key in hidden else _shown(it)}" for key, it in row.items())


def _unique(check: Expectation, spill: Spill, hidden: Collection[str | None]) -> _Findings:
    if not spill.count:
        return _Findings() if check.by else _Findings(1, not _holds(check, 0, 0), "0")
    fields = *check.by, *check.of
    by = [f"{spill.key(it)} AS by{at}" for at, it in enumerate(check.by)]
    figures = ["count(*) - 1 AS extra", f"min({POSITION}) AS first", f"max({POSITION}) AS last"]
    keys = ", ".join(map(spill.key, fields))
    values = f"SELECT {', '.join(by + figures)} FROM {TABLE} GROUP BY {keys}"
    if by:
        # Groups with the same counts have the same verdict, so few rows come back.
        query = (
            "SELECT repeats, records, count(*), arg_min([since, until], since, 2) FROM ("
            "SELECT sum(extra) AS repeats, sum(extra + 1) AS records,"
            " min(first) FILTER (extra > 0) AS since,"
            f" arg_min(last, first) FILTER (extra > 0) AS until FROM ({values})"
            f" GROUP BY {', '.join(f'by{at}' for at in range(len(by)))}) GROUP BY repeats, records"
        )
    else:
        query = (
            f"SELECT coalesce(sum(extra), 0), {spill.count}, 1, arg_min([first, last], first, 2)"
            f" FROM ({values}) WHERE extra > 0"
        )
    found, repeated = _Findings(), list[list[int]]()
    for repeats, records, count, earliest in spill.database.rows(query):
        found.groups, found.figure = found.groups + count, _figure(check, repeats, records)
        if not _holds(check, repeats, records):
            found.failed += count
            repeated += earliest or ()
    for pair in sorted(repeated)[:2]:
        found.examples += _records(spill, f"{POSITION} IN {tuple(pair)}", fields, hidden)
    return found


def _records(
    spill: Spill, condition: str, fields: Iterable[Field], hidden: Collection[str | None]
) -> list[str]:
    """The place and these fields of the first records that meet a condition."""
    columns = {it.name: (spill.column(it), spill.profile(it).form) for it in fields}
    wanted = ", ".join([PIECE, SOURCE, LINE, *(column for column, _ in columns.values())])
    query = f"SELECT {wanted} FROM {TABLE} WHERE {condition} ORDER BY {POSITION}"
    _, batches = spill.database.read(f"{query} LIMIT {MOST_EXAMPLES}", MOST_EXAMPLES)
    chunks = [ResultChunk(as_bytes(it), "picked", (columns, spill.starts)) for it in batches]
    return [it for chunk in chunks for it in result_of(spill.workers.call(_lines, chunk, hidden))]


def _lines(chunk: ResultChunk, hidden: Collection[str | None]) -> list[str]:
    made = chunk.made()
    pairs = zip(made.places().rows(), made.records.rows(), strict=True)
    return [f"{source}:{line}: {_values(row, hidden)}" for (source, line), row in pairs]


def _by_query(check: Expectation, spill: Spill, sql: SqlInput, hidden: bool) -> _Findings:
    found = _Findings()
    for chunk in sql.select(check.query, check.place)[1]:
        count, examples = result_of(spill.workers.call(_first_rows, chunk))
        found.failed += count
        found.examples = [] if hidden else [*found.examples, *examples][:MOST_EXAMPLES]
    found.figure = f"{found.failed:,} row{'s' * (found.failed != 1)}"
    return found


def _first_rows(chunk: ResultChunk) -> tuple[int, list[str]]:
    import polars as pl

    table = chunk.made().records
    first = table.take(pl.Series(range(min(len(table), MOST_EXAMPLES)), dtype=pl.UInt32))
    return len(table), [_values(row, ()) for row in first.rows()]

"""Runs a function once for each distinct value, where a column repeats itself enough."""

from __future__ import annotations

from collections.abc import Callable
from time import process_time

import polars as pl

from rowlift.engine.lift.results import Outcome
from rowlift.model.columns import Column, ObjectColumn, SeriesColumn, Table
from rowlift.model.columns.codes import byte
from rowlift.model.columns.values import DATE, INT, TEXT

_SAMPLE = 2048
_MOST_DISTINCT = 0.7
"""The largest share of distinct values in a sample for which deduplicating is tried."""
_FEWEST_ROWS = 100
_MOST_COMPARED = 8
"""With at most this many distinct values, comparing a column is quicker than hashing it."""
_RESTING_TABLES = 8
"""How many tables pass before a column that did not repeat is sampled again."""
_SECONDS_A_ROW = 35e-9
"""The rough cost per row of finding the distinct values and of expanding their results."""


def distinct_values(series: pl.Series) -> tuple[pl.Series, pl.Series] | None:
    """The distinct values and each row's index among them, or None if there are too many."""
    sample = series.gather_every(len(series) // _SAMPLE + 1)
    if len(series) < _FEWEST_ROWS or (seen := sample.n_unique()) > _MOST_DISTINCT * len(sample):
        return None
    if seen <= _MOST_COMPARED and (found := _among(sample.unique(), series)):
        return found
    numbered = pl.DataFrame({"value": series}).with_row_index("row")
    firsts = numbered.select(pl.col("row").first().over("value")).to_series()
    chosen = firsts.filter(firsts == numbered["row"])
    ranks = numbered["row"].scatter(chosen, numbered["row"].head(len(chosen)))
    return series[chosen], ranks[firsts]


def _among(few: pl.Series, series: pl.Series) -> tuple[pl.Series, pl.Series] | None:
    """`few` and each row's index in it, or None if the series has some other value."""
    places = pl.Series([len(few)], dtype=pl.UInt8).new_from_index(0, len(series))
    for at in range(len(few)):
        places = byte(at).zip_with(series.eq_missing(few.slice(at, 1)), places)
    return None if places.max() == len(few) else (few, places.cast(pl.UInt32))


class Chooser:
    """Takes the distinct values of the one column that is read, once that is seen to pay.

    The choice depends on a clock, but what is computed does not.
    """

    def __init__(self, run: Callable[[Table], Outcome], read: dict[str, pl.DataType]) -> None:
        """`read` has the dtypes of the columns that were read so far, to which `run` may add."""
        self._run, self._read = run, read
        self._costs: list[float] = []
        self._distinct_costs: list[float] = []
        self._resting = 0

    def run(self, table: Table) -> Outcome:
        start = process_time()
        usable = len(self._read) == 1 and all(it in (TEXT, INT, DATE) for it in self._read.values())
        if usable and self._is_promising():
            outcome = on_distinct(self._run, table, *self._read)
            if outcome is not None:
                self._distinct_costs = _with_cost(self._distinct_costs, start, table)
                return outcome
            self._resting, start = _RESTING_TABLES, process_time()
        outcome = self._run(table)
        self._costs = _with_cost(self._costs, start, table)
        return outcome

    def _is_promising(self) -> bool:
        self._resting -= 1
        # The first run of each strategy includes one-off costs, so it is not a fair measure.
        if self._resting >= 0 or len(self._costs) < 2:
            return False
        known = self._distinct_costs
        return min(self._costs) > (min(known) if known[1:] else _SECONDS_A_ROW)


def _with_cost(costs: list[float], start: float, table: Table) -> list[float]:
    """Add this run's seconds per row to those of the last two runs."""
    return [*costs[-2:], (process_time() - start) / table.height]


class _AlsoRead(Exception):
    """The function reads a second column, on a branch that no row had taken."""


class _StandIn(ObjectColumn):
    def series(self) -> None:
        raise _AlsoRead


def on_distinct(run: Callable[[Table], Outcome], table: Table, name: str) -> Outcome | None:
    series = table.columns[name].series()
    found = None if series is None else distinct_values(series)
    if found is None:
        return None
    distinct, places = found
    stand_ins: dict[str, Column] = {other: _StandIn([]) for other in table.columns}
    stand_ins[name] = SeriesColumn(distinct)
    originals = {id(stand_ins[other]): column for other, column in table.columns.items()}
    try:
        small = run(Table(stand_ins, len(distinct)))
    except _AlsoRead:
        return None
    columns = {}
    for key, column in small.table.columns.items():
        if id(column) not in originals and _has_containers(column):
            return None
        columns[key] = originals.get(id(column)) or column.take(places)
    keep, doubtful = (
        None if it is None else it.gather(places) for it in (small.keep, small.doubtful)
    )
    return Outcome(Table(columns, table.height), keep, doubtful, small.notes)


def _has_containers(column: Column) -> bool:
    """Whether the column holds containers, which rows must not share as a step may change them."""
    return column.series() is None and not {list, dict, tuple}.isdisjoint(
        map(type, column.values())
    )

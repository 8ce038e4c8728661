"""Runs a function once for each distinct value, where a column repeats itself enough."""

from __future__ import annotations

from collections.abc import Callable
from time import process_time

import polars as pl

from rowlift.columns import Column, ObjectColumn, SeriesColumn, Table
from rowlift.columns.values import DATE, INT, TEXT
from rowlift.lift.results import Outcome

_SAMPLE = 2048
_MOST_DISTINCT = 0.7
"""A sample with no greater share of distinct values comes from a few thousand at most."""
_FEWEST_ROWS = 100
_FIRST_RUN_MARGIN = 3
_SECONDS_A_ROW = 35e-9
"""About what it costs to find the distinct values and to spread their results again."""


def distinct_values(series: pl.Series) -> tuple[pl.Series, pl.Series] | None:
    """The distinct values and where each row's stands among them, unless there are many."""
    sample = series.gather_every(len(series) // _SAMPLE + 1)
    if len(series) < _FEWEST_ROWS or sample.n_unique() > _MOST_DISTINCT * len(sample):
        return None
    numbered = pl.DataFrame({"value": series}).with_row_index("row")
    firsts = numbered.select(pl.col("row").first().over("value")).to_series()
    is_first = firsts == numbered["row"]
    return series.filter(is_first), (is_first.cum_sum() - 1).gather(firsts)


class Chooser:
    """Takes the distinct values of the one column that is read, once that is seen to pay.

    The choice depends on a clock, but what is computed does not.
    """

    def __init__(self, run: Callable[[Table], Outcome], read: dict[str, pl.DataType]) -> None:
        self._run = run
        usable = len(read) == 1 and all(dtype in (TEXT, INT, DATE) for dtype in read.values())
        self._name = next(iter(read)) if usable else None
        self._costs: list[float] = []

    def run(self, table: Table) -> Outcome:
        # The first run also pays for what is done only once, so it has to be far over.
        margin = _FIRST_RUN_MARGIN if len(self._costs) < 2 else 1
        costly = min(self._costs, default=0) > margin * _SECONDS_A_ROW
        if (
            costly
            and self._name is not None
            and (outcome := on_distinct(self._run, table, self._name))
        ):
            return outcome
        start = process_time()
        outcome = self._run(table)
        self._costs = [*self._costs[-1:], (process_time() - start) / table.height]
        return outcome


def on_distinct(run: Callable[[Table], Outcome], table: Table, name: str) -> Outcome | None:
    series = table.columns[name].series()
    found = None if series is None else distinct_values(series)
    if found is None:
        return None
    distinct, places = found
    stand_ins: dict[str, Column] = {other: ObjectColumn([]) for other in table.columns}
    stand_ins[name] = SeriesColumn(distinct)
    originals = {id(stand_ins[other]): column for other, column in table.columns.items()}
    small = run(Table(stand_ins, len(distinct)))
    columns = {}
    for key, column in small.table.columns.items():
        if id(column) not in originals and _has_containers(column):
            return None
        columns[key] = originals.get(id(column)) or column.take(places)
    keep, doubtful = (
        None if it is None else it.gather(places) for it in (small.keep, small.doubtful)
    )
    return Outcome(Table(columns, table.height), keep, doubtful)


def _has_containers(column: Column) -> bool:
    """Rows must not share a list or a dict, since a later step may change it."""
    return column.series() is None and not {list, dict, tuple}.isdisjoint(
        map(type, column.values())
    )

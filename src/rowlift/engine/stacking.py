"""Runs one kernel over all the columns that share a function, as if they were one long column.

A chunk of a wide table has few rows, so a kernel's fixed cost would be most of its time.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from itertools import chain, islice
from typing import cast

import polars as pl

from rowlift.engine.lift import Outcome
from rowlift.engine.operations import Set
from rowlift.engine.plan import Plan
from rowlift.model.columns import Column, SeriesColumn, Table
from rowlift.model.functions import Loaded

STACK = "value"
"""The name of the long column."""
_MOST_ROWS = 1 << 16
"""A longer column would gain little, and fall out of the processor's cache."""


class Ahead(SeriesColumn):
    """A column with the outcome of a function that has yet to be applied to it.

    It stays right through whatever removes rows or sets the field in the meantime.
    """

    def __init__(self, series: pl.Series, group: Hashable, outcome: list[pl.Series]) -> None:
        """`outcome` is the new values and, if any row is doubtful, those flags."""
        super().__init__(series)
        self.group, self.outcome = group, outcome

    def take(self, positions: pl.Series) -> Ahead:
        return Ahead(self.series()[positions], self.group, [it[positions] for it in self.outcome])


def stacked(
    group: Hashable, names: Iterator[str], table: Table, run: Callable[[Table], Outcome | None]
) -> Outcome | None:
    """The outcome for the first of the columns, or None if it must be run alone."""
    columns, height, name = table.columns, table.height, next(names)
    if not (isinstance(own := columns.get(name), Ahead) and own.group == group):
        if own is None or (first := own.series()) is None or first.dtype.is_nested():
            return None
        some = islice(chain([name], names), _MOST_ROWS // max(height, 1))
        found = {it: columns[it].series() for it in some if it in columns}
        alike = {at: it for at, it in found.items() if it is not None and it.dtype == first.dtype}
        if len(alike) < 2:
            return None
        whole = pl.concat(alike.values(), rechunk=True)
        if not (outcome := run(Table({STACK: SeriesColumn(whole)}, len(whole)))):
            return None
        parts = [outcome.table.columns[STACK].series(), outcome.doubtful]
        ahead: dict[str, Column] = {
            key: Ahead(it, group, [p.slice(at * height, height) for p in parts if p is not None])
            for at, (key, it) in enumerate(alike.items())
        }
        columns = columns | ahead
    values, *flags = cast(Ahead, columns[name]).outcome
    doubtful = flags[0] if flags and flags[0].any() else None
    return Outcome(Table(columns | {name: SeriesColumn(values)}, height), None, doubtful)


def groups_of(plan: Plan, loaded: list[list[Loaded]]) -> dict[int, int]:
    """For each operation that sets a field from itself alone, the first to do so in that way."""
    groups: dict[int, int] = {}
    firsts: dict[Hashable, int] = {}
    for index, (op, traits) in enumerate(zip(plan.ops, plan.traits, strict=True)):
        if not (isinstance(op, Set) and len(loaded[index]) == 1 and not op.key):
            continue
        (function,), rule = loaded[index], op.rule
        if function.edits or traits.reads != () or traits.reshapes or not traits.pure:
            continue
        key = id(function.call), repr(rule.function.parameters), rule.skip_nulls, op.expect
        if loaded[first := firsts.setdefault(key, index)][0].extra == function.extra:
            groups[index] = first
    return groups


def fields_from(index: int, plan: Plan, groups: Mapping[int, int]) -> Iterator[str]:
    """The fields that the group sets from this operation on, and that nothing changes earlier."""
    changed = set()
    for at, op in enumerate(plan.ops[index:], index):
        if not isinstance(op, Set):
            return
        if groups.get(at) == groups[index] and op.field not in changed:
            yield op.field
        changed.add(op.field)

"""Joins a whole table at once, with the result that `joining` defines."""

from __future__ import annotations

import pickle
from itertools import zip_longest
from typing import Any

import polars as pl
from msgspec import Struct

from rowlift.model.columns import Column, ObjectColumn, SeriesColumn, Table, column_of
from rowlift.model.columns.values import INT, NULL, TEXT
from rowlift.model.errors import Invalid
from rowlift.model.rows import snapshot
from rowlift.steps.sets.joining import Joiner, clash
from rowlift.steps.sets.their_records import as_values

_WHOLE_NUMBER = r"^(-?(?:0|[1-9][0-9]*))(?:\.0+)?$"


class Joined(Struct, frozen=True):
    added: dict[str, Column]
    """The taken fields, for every row."""
    keep: pl.Series
    failures: list[tuple[int, Invalid]]
    """The positions of the rejects. Other rows that are not kept are filtered."""


def join_table(joiner: Joiner, table: Table) -> Joined | None:
    """None if some row must fan out, or a key is not simply a column."""
    names = [ours.name for ours, _ in joiner.matching.on]
    if not all(name in table.columns for name in names):
        return None
    for name in joiner.theirs.names:
        if name in table.columns:
            raise clash(joiner.matching, name)
    keys = [table.columns[name] for name in names]
    if joiner.theirs.parts:
        theirs = joiner.index.columns = joiner.index.columns or _Theirs(joiner)
        if (matches := theirs.matches([it.series() for it in keys], joiner.typed)) is not None:
            return _gathered(joiner, theirs, matches)
    return _key_by_key(joiner, keys)


class _Theirs:
    def __init__(self, joiner: Joiner) -> None:
        parts = [pickle.loads(it) for it in joiner.theirs.parts]
        self._typed = joiner.theirs.typed
        self._keys = [_whole(it).series() for it in zip(*(keys for keys, _ in parts), strict=True)]
        self.taken = {
            name: _whole([taken.get(name, [None] * len(keys[0])) for keys, taken in parts])
            for name in joiner.theirs.names
        }
        self._distinct: dict[tuple[bool, ...], pl.DataFrame] = {}

    def matches(self, keys: list[Any], typed: tuple[bool, ...]) -> pl.DataFrame | None:
        """For each row, their `first` match and the `count`. None unless keys are text or whole."""
        if not all(it is not None and it.dtype in (TEXT, INT) for it in (*keys, *self._keys)):
            return None
        theirs: list[Any] = self._keys
        mixed = tuple(one.dtype != other.dtype for one, other in zip(keys, theirs, strict=True))
        ours = _comparable(keys, mixed, typed)
        if mixed not in self._distinct:
            rows = _comparable(theirs, mixed, self._typed).with_row_index("first")
            grouped = rows.group_by(ours.columns)
            self._distinct[mixed] = grouped.agg(pl.col("first").min(), pl.len().alias("count"))
        null = pl.DataFrame({str(at): it.is_null() for at, it in enumerate(keys)})
        found = ours.join(self._distinct[mixed], ours.columns, "left", maintain_order="left")
        return found.with_columns(null=null.select(pl.any_horizontal(pl.all())).to_series())


def _whole(parts: Any) -> Column:
    series = [it if isinstance(it, pl.Series) else column_of(it).series() for it in parts]
    dtypes = {None if it is None else it.dtype for it in series} - {NULL} or {NULL}
    if len(dtypes) == 1 and (dtype := dtypes.pop()) is not None:
        return SeriesColumn(pl.concat([it.cast(dtype) for it in series]).rechunk())  # type: ignore[union-attr]
    return ObjectColumn([value for it in parts for value in as_values(it)])


def _comparable(
    keys: list[pl.Series], mixed: tuple[bool, ...], typed: tuple[bool, ...]
) -> pl.DataFrame:
    """The keys, with text that meets numbers as the number that it plainly spells, or null."""
    columns = {}
    for at, key in enumerate(keys):
        if mixed[at] and key.dtype == TEXT:
            spelt = key.clear(len(key)) if typed[at] else key.str.extract(_WHOLE_NUMBER)
            key = spelt.cast(INT, strict=False)
        columns[str(at)] = key
    return pl.DataFrame(columns)


def _gathered(joiner: Joiner, theirs: _Theirs, matches: pl.DataFrame) -> Joined | None:
    rule, first, count = joiner.matching, matches["first"], matches["count"].fill_null(0)
    if rule.many == "all" and (count > 1).any():
        return None
    missing, many = count == 0, (count > 1) & (rule.many == "reject")
    at_many = many.arg_true()
    failures = list(zip(at_many, map(joiner.too_many, count.gather(at_many)), strict=True))
    for null in (False, True) if rule.missing == "reject" else ():
        error = joiner.unmatched(null)
        failures += [(at, error) for at in (missing & (matches["null"] == null)).arg_true()]
    added: dict[str, Column] = {}
    for name, column in theirs.taken.items():
        if (series := column.series()) is not None:
            added[name] = SeriesColumn(series.gather(first))
        else:
            values = column.take(first.fill_null(0)).values()
            pairs = zip(values, missing, strict=True)
            added[name] = column_of([None if absent else snapshot(it) for it, absent in pairs])
    return Joined(added, ~many if rule.missing == "null" else ~(many | missing), failures)


def _key_by_key(joiner: Joiner, keys: list[Column]) -> Joined | None:
    rows: list[tuple[Any, ...]] = []
    keep, failures = [], []
    for at, key in enumerate(zip(*(it.values() for it in keys), strict=True)):
        try:
            found = joiner.chosen(key)
        except Invalid as invalid:
            failures.append((at, invalid.with_traceback(None)))
            found = []
        if len(found) > 1:
            return None
        rows.append(found[0] if found else ())
        keep.append(bool(found))
    names = joiner.theirs.names
    columns = zip_longest(names, zip_longest(*rows), fillvalue=(None,) * len(rows))
    added = {str(name): _copied(list(values)) for name, values in columns}
    return Joined(added, pl.Series(keep), failures)


def _copied(values: list[Any]) -> Column:
    column = column_of(values)
    return ObjectColumn(snapshot(values)) if isinstance(column, ObjectColumn) else column

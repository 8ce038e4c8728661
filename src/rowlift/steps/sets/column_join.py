"""Joins a whole table at once, with the result that `joining` defines."""

from __future__ import annotations

import pickle
from collections.abc import Iterable
from itertools import zip_longest
from math import inf
from typing import Any, cast

import polars as pl
from msgspec import Struct

from rowlift.model.columns import Column, ObjectColumn, SeriesColumn, Table, column_of
from rowlift.model.columns.values import INT, NULL, TEXT
from rowlift.model.errors import Invalid
from rowlift.model.rows import snapshot
from rowlift.steps.sets.joining import Joiner, clash
from rowlift.steps.sets.their_records import as_values, cells_of

_SCANNED_FOR_A_LOOK_UP = 60
"""About how many of their records Polars scans in the time that one key is looked up."""
_MOST_REPEATS = 500_000
"""How many more of their records than ours a chunk may hold, where their keys repeat."""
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
    series = [it.series() for it in keys]
    if _are_simple(series) and (theirs := _candidates(joiner, series)) and theirs.simple:
        return _gathered(joiner, theirs, theirs.matches(series))
    return _key_by_key(joiner, keys)


def _are_simple(keys: list[Any]) -> bool:
    return all(it is not None and it.dtype in (TEXT, INT) for it in keys)


def _candidates(joiner: Joiner, keys: list[Any]) -> _Theirs | None:
    """Their records, or at least those that have these keys. None if an index is quicker."""
    index, theirs = joiner.index, joiner.theirs
    if theirs.parts:
        index.columns = index.columns or _Theirs(joiner, map(pickle.loads, theirs.parts))
        return cast(_Theirs, index.columns)
    # Indexing a record costs about one look-up, so scan until the losses would have paid for it.
    index.loss += theirs.count / _SCANNED_FOR_A_LOOK_UP - len(keys[0])
    if not theirs.files or index.table or index.loss > theirs.count:
        return None
    parts = []
    for batch in theirs.batches():
        if not (some := _Theirs(joiner, map(pickle.loads, batch))).simple:
            return None
        parts.append(some.having(keys))
        if sum(len(own[0]) for own, _ in parts) > len(keys[0]) + _MOST_REPEATS:
            index.loss = inf
            return None
    return _Theirs(joiner, parts)


class _Theirs:
    def __init__(self, joiner: Joiner, given: Iterable[Any]) -> None:
        parts = list(given)
        self._typed = joiner.typed, joiner.theirs.typed
        keys = zip(*(keys for keys, _ in parts), strict=True)
        self._keys: list[Any] = [_whole(it).series() for it in keys]
        self.simple = _are_simple(self._keys)
        """Whether Polars can compare the keys, as they are text or whole numbers."""
        self.taken = {
            name: _whole([taken.get(name, [None] * len(keys[0])) for keys, taken in parts])
            for name in joiner.theirs.names
        }
        self._distinct: dict[tuple[bool, ...], pl.DataFrame] = {}

    def _ours(self, keys: list[Any]) -> tuple[pl.DataFrame, tuple[bool, ...]]:
        mixed = tuple(one.dtype != other.dtype for one, other in zip(keys, self._keys, strict=True))
        return _comparable(keys, mixed, self._typed[0]), mixed

    def _numbered(self, mixed: tuple[bool, ...]) -> pl.DataFrame:
        return _comparable(self._keys, mixed, self._typed[1]).with_row_index("first")

    def having(self, keys: list[Any]) -> Any:
        """A part with the records that match any of these keys."""
        ours, mixed = self._ours(keys)
        at = self._numbered(mixed).join(ours, ours.columns, "semi", maintain_order="left")["first"]
        taken = {name: cells_of(column.take(at)) for name, column in self.taken.items()}
        return [it.gather(at) for it in self._keys], taken

    def matches(self, keys: list[Any]) -> pl.DataFrame:
        """For each row, their `first` match and the `count`."""
        ours, mixed = self._ours(keys)
        if mixed not in self._distinct:
            grouped = self._numbered(mixed).group_by(ours.columns)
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
            values = iter(column.take(first.drop_nulls()).values())
            added[name] = column_of([None if it else snapshot(next(values)) for it in missing])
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

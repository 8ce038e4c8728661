"""The built-in `explode`, on a column of lists."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import partial
from itertools import compress

import polars as pl

from rowlift.engine.fan_outs import text_of
from rowlift.engine.ledger import Ledger
from rowlift.model.columns import Column, Table
from rowlift.model.columns.table import Elements, parts_of
from rowlift.model.flow import Lineage
from rowlift.model.functions import Loaded
from rowlift.steps.transforms.records import explode

_MOST_BYTES = 128 << 20
"""A larger result is left to the row lane, which can put records off to other tasks."""
_BYTES_FOR_A_CHILD = 300


def exploded(
    function: Loaded, table: Table, numbers: pl.Series, ledger: Ledger, index: int
) -> tuple[Table, pl.Series] | None:
    """The records that the function gives and their numbers, or None if Python must call it."""
    if function.call is not explode or ledger.replays:
        return None
    (config,) = function.extra
    name = config["field"]
    if name not in table.columns or not isinstance(
        lists := parts_of(table.columns[name]), Elements
    ):
        return None
    others = Table({key: it for key, it in table.columns.items() if key != name}, table.height)
    weights = list(map(_bytes_in, others.columns.values()))
    sizes, total = lists.sizes, int(lists.sizes.sum())
    # Children must not share Python's objects, which a later step may change.
    if None in weights or not total:
        return None
    each = sum(filter(None, weights)) / table.height + _BYTES_FOR_A_CHILD
    if total * each > _MOST_BYTES and ledger.may_defer():
        return None

    parents = list(map(ledger.lineage, numbers.to_list()))
    first = ledger.all_children(parents, sizes.to_list())
    ledger.fan_outs.put_off(partial(_texts, function, table, parents))
    empty, drops = int((sizes == 0).sum()), config["empty"] == "drop"
    ledger.added[index] += total - (table.height - empty)
    ledger.filtered[index] += empty if drops else 0

    counts = sizes if drops else sizes.clip(lower_bound=1)
    rows = counts.cum_sum().search_sorted(pl.int_range(int(counts.sum()), eager=True), "right")
    # A record with no items is no child. It keeps its number, and gets a null.
    is_child = (sizes > 0)[rows]
    positions = is_child.cum_sum().cast(pl.Int64).set(~is_child, None) - 1
    items = lists.items if len(rows) == total else lists.items.take(positions)
    columns = table.columns | others.take(rows).columns | {name: items}
    numbers = (positions + first).cast(numbers.dtype).zip_with(is_child, numbers[rows])
    return Table(columns, len(rows)), numbers


def _bytes_in(column: Column) -> int | None:
    """A column's size, or None if it consists of Python's objects."""
    if (array := getattr(column, "array", None)) is not None:
        return int(array.nbytes)
    return None if (series := column.series()) is None else int(series.estimated_size())


def _texts(
    function: Loaded, table: Table, parents: list[Lineage], origins: Collection[int] | None
) -> Iterator[tuple[Lineage, bytes]]:
    wanted = [origins is None or origin in origins for origin, _ in parents]
    rows = table.filter(pl.Series(wanted)).rows()
    for parent, row in zip(compress(parents, wanted), rows, strict=True):
        if isinstance(children := function.call(row, *function.extra), list):
            yield parent, text_of(children)

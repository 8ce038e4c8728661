"""Turns DuckDB's batches into records. This runs in workers."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from decimal import Decimal
from io import BytesIO
from itertools import islice
from typing import Any

import polars as pl
from msgspec import Struct

from rowlift.model.columns import Column, SeriesColumn, Table, column_of
from rowlift.model.columns.values import DECIMAL, FLOAT, INT
from rowlift.model.sets import DEVICE, FUNCTION, AggregateStep
from rowlift.steps.sets.aggregates import HOLDING, Group, too_large
from rowlift.steps.sets.columns import column_in, records_in
from rowlift.steps.sets.pieces import LIMB_BITS, LINE, SOURCE, Layout


class Made(Struct, frozen=True):
    """What a function here makes of a chunk's data."""

    records: Any
    places: Any = None
    """For records that were only moved, a function for a frame of their sources and lines."""
    devices: list[Any] | None = None
    """The device of each record's new message."""


def _frame(data: bytes) -> pl.DataFrame:
    return pl.read_ipc_stream(BytesIO(data))


def _grouped(step: AggregateStep, columns: list[Column], height: int) -> Made:
    names = [*(it.output_name for it in step.by), *(it.name for it in step.measures)]
    devices = (columns[at].values() for at, it in enumerate(step.by) if it.name == DEVICE)
    return Made(Table(dict(zip(names, columns, strict=True)), height), devices=next(devices, None))


def no_records(data: bytes, step: AggregateStep) -> Made:
    return _grouped(step, [column_of([it]) for it in Group(step).results(step)], 1)


def totals(data: bytes, step: AggregateStep, recipes: list[tuple[Any, ...]]) -> Made:
    """Groups that DuckDB has aggregated. A recipe is a count of columns, a finisher and options."""
    frame = _frame(data)
    series = iter(frame.get_columns())
    columns = [
        _FINISHERS[name](*options, *islice(series, count)) for count, name, *options in recipes
    ]
    return _grouped(step, columns, frame.height)


def _each(compute: Callable[..., Any], count: pl.Series, *parts: pl.Series) -> Column:
    rows = zip(count.to_list(), *(it.to_list() for it in parts), strict=True)
    return column_of([compute(*row) if row[0] else None for row in rows])


def _narrowed(total: pl.Series) -> pl.Series | None:
    narrow = total.cast(INT, strict=False)
    return narrow if narrow.null_count() == total.null_count() else None


def _integer_sum(mean: bool, count: pl.Series, wide: pl.Series) -> Column:
    total = wide.to_physical()
    if mean and (total.cast(FLOAT).abs() < 2.0**53).all():
        return SeriesColumn(total.cast(FLOAT) / count.cast(FLOAT))
    if not mean and (narrow := _narrowed(total)) is not None:
        return SeriesColumn(narrow)
    return _each(lambda count, total: total / count if mean else total, count, total)


def _decimal_sum(
    mean: bool, finest: int, count: pl.Series, wide: pl.Series, scale: pl.Series
) -> Column:
    total = wide.to_physical()
    if not mean and (narrow := _narrowed(total)) is not None:
        units = narrow // pl.Series([10**it for it in range(finest + 1)]).gather(finest - scale)
        pairs = pl.DataFrame({"units": units, "scale": scale})
        both = pl.when(pl.col("units").is_not_null()).then(pl.struct(pl.all()))
        return SeriesColumn(pairs.select(both).to_series().cast(DECIMAL))

    def compute(count: int, units: int, scale: int) -> Decimal:
        exact = Decimal(f"{units // 10 ** (finest - scale)}E-{scale}")
        return exact / count if mean else exact

    return _each(compute, count, total, scale)


def _float_sum(mean: bool, low: int, count: pl.Series, *wide: pl.Series) -> Column:
    """Each limb counts in units of `LIMB_BITS` more than the last, the first in `2**low`."""
    limbs = [it.to_physical() for it in wide]
    if len(limbs) > 1:

        def compute(count: int, *parts: int) -> float:
            total = float(sum(it << at * LIMB_BITS for at, it in enumerate(parts))) * 2.0**low
            return total / count if mean else total

        return _each(compute, count, *limbs)
    # The cast rounds once, to the nearest, and scaling by a power of two loses nothing.
    total = limbs[0].cast(FLOAT) * 2.0**low
    return SeriesColumn(total / count.cast(FLOAT) if mean else total)


_FINISHERS: dict[str, Callable[..., Column]] = {
    "stored": lambda form, series: column_in(series, form),
    "integer_sum": _integer_sum,
    "decimal_sum": _decimal_sum,
    "float_sum": _float_sum,
}

_Begun = tuple[list[Any], Group]
"""A group's key as it first appeared, and its aggregates."""


def _groups(
    data: bytes,
    step: AggregateStep,
    columns: dict[str, str],
    layout: Layout,
    most: int,
    begun: bytes | None,
) -> Iterator[_Begun]:
    frame, forms = _frame(data), layout.forms
    sizes = frame["start"].rle().struct.field("len").to_list()
    if max(sizes) > most and any(it.kind in HOLDING for it in step.measures):
        raise too_large(step, most)

    def values(name: str) -> list[Any]:
        return column_in(frame[columns[name]], forms[columns[name]]).values()

    def rows() -> list[Any]:
        records = records_in(frame, layout)
        return records if isinstance(records, list) else records.rows()

    keys = [values(it.name) for it in step.by]
    # Each measure decodes its own values, since a later function may change them.
    given = [
        values(it.field.name) if it.field else rows() if it.kind == FUNCTION else [0] * len(frame)
        for it in step.measures
    ]
    records, start = zip(*given, strict=True), 0
    for size in sizes:
        key, group = [it[start] for it in keys], Group(step)
        if begun and not start:
            key, group = pickle.loads(begun)
        for record in islice(records, size):
            group.add(step, record)
        start += size
        yield key, group


def begun_group(data: bytes, *arguments: Any) -> bytes:
    """The state of a group that is too large for one chunk."""
    (only,) = _groups(data, *arguments)
    return pickle.dumps(only, 5)


def folded(data: bytes, step: AggregateStep, *arguments: Any) -> Made:
    """Groups whose records DuckDB has only put together."""
    rows = [[*key, *group.results(step)] for key, group in _groups(data, step, *arguments)]
    return _grouped(step, [column_of(list(it)) for it in zip(*rows, strict=True)], len(rows))


def _places(frame: pl.DataFrame, starts: list[tuple[str, int]]) -> pl.DataFrame:
    """`starts` has the source and the first line of each piece."""
    sources, lines = (pl.Series(it).gather(frame["piece"]) for it in zip(*starts, strict=True))
    own = pl.col(SOURCE) if SOURCE in frame else pl.lit(None, pl.String)
    return frame.select(
        pl.coalesce(own, sources).alias(SOURCE),
        pl.col(LINE) + pl.when(own.is_null()).then(lines).otherwise(0),
    )


def moved(data: bytes, layout: Layout, starts: list[tuple[str, int]]) -> Made:
    """Records in a new order."""
    frame = _frame(data)
    return Made(records_in(frame, layout), lambda: _places(frame, starts))


def picked(data: bytes, columns: dict[str, tuple[str, str]], starts: list[tuple[str, int]]) -> Made:
    """Some fields of some records. `columns` has each field's column and form."""
    frame = _frame(data)
    found = {name: column_in(frame[column], form) for name, (column, form) in columns.items()}
    return Made(Table(found, frame.height), lambda: _places(frame, starts))


def selected(data: bytes, whole: list[str]) -> Made:
    """The rows of a query. `whole` are the columns of decimals that stand for integers."""
    import pyarrow as pa

    from rowlift.io.formats.arrow.column import table_of

    table = table_of(pa.ipc.open_stream(data).read_all())
    for name in whole:
        values = table.columns[name].values()
        table.columns[name] = column_of([None if it is None else int(it) for it in values])
    return Made(table)

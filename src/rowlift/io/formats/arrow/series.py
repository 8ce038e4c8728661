"""Polars series on their way to a typed file, without pyarrow or a Python value apiece."""

from __future__ import annotations

from datetime import date
from io import BytesIO
from typing import Any

import polars as pl

from rowlift.io.formats.arrow.layout import NOTHING, Seen, settle
from rowlift.io.formats.moments import DAY, is_distant, name_of_offset, to_nanos
from rowlift.model.columns.values import (
    DATETIME,
    DECIMAL,
    DTYPE_KINDS,
    INT,
    NATIVE_DTYPES,
    TEXT_LIST,
)
from rowlift.model.types import INTEGER_BITS, Type

FIRST_DAY, LAST_DAY = to_nanos(date.min) // DAY, to_nanos(date.max) // DAY

Laid = tuple[Seen, Type, pl.Series]


def are_python_dates(series: pl.Series) -> bool:
    days = series.to_physical()
    return all(FIRST_DAY <= end <= LAST_DAY for end in _ends(days))


def _ends(series: pl.Series) -> tuple[Any, Any]:
    return series.min() or 0, series.max() or 0


def laid_out(series: pl.Series, hint: Type | None) -> Laid | None:
    """What `observe` and `settle` make of the values, and the series in that layout.

    Decimals come as their unscaled units, and datetimes with an offset as their time in UTC.
    None leaves the column to be written value by value.
    """
    if series.null_count() == len(series):
        return NOTHING, settle(NOTHING, hint), pl.repeat(None, len(series), eager=True)
    if series.dtype == DECIMAL:
        return _decimals(series, hint)
    if series.dtype == DATETIME:
        return _datetimes(series, hint)
    if series.dtype == INT:
        seen = Seen(frozenset({"long"}), *_ends(series))
        layout = settle(seen, hint)
        if layout.kind not in (*INTEGER_BITS, "double"):
            return None
        return (
            seen,
            layout,
            series.cast(INT if layout.kind == "double" else NATIVE_DTYPES[layout.kind]),
        )
    if series.dtype == TEXT_LIST:
        item = Seen(frozenset({"string"}))
        seen = Seen(frozenset({"array"}), item=item)
        return (seen, settle(seen, hint), series) if series.list.len().sum() else None
    seen = Seen(frozenset({DTYPE_KINDS[series.dtype]}))
    return seen, settle(seen, hint), series


def _decimals(series: pl.Series, hint: Type | None) -> Laid | None:
    parts = series.struct.unnest()
    units, scale = pl.col("units").cast(pl.Int128), pl.col("scale")
    largest = dict(parts.drop_nulls().group_by(scale).agg(units.abs().max()).rows())
    digits = max((len(str(most)) - at for at, most in largest.items() if most), default=0)
    seen = Seen(frozenset({"decimal"}), digits=digits, scales=frozenset(largest))
    layout = settle(seen, hint)
    if not 0 < layout.precision <= 38 or layout.scale > 37:
        return None
    factors = pl.Series([10 ** (layout.scale - at) for at in largest], dtype=pl.Int128)
    scaled = units * scale.replace_strict(list(largest), factors)
    return seen, layout, parts.select(scaled.cast(pl.Decimal(38, 0))).to_series()


def _datetimes(series: pl.Series, hint: Type | None) -> Laid | None:
    local, offset = series.struct.unnest().get_columns()
    offsets = offset.filter(local.is_not_null()).unique().to_list()
    if None in offsets and len(offsets) > 1:
        return None
    micros = local.to_physical() - offset.fill_null(0).cast(INT) * 10**6
    seen = Seen(
        frozenset({"datetime"}),
        zones=frozenset("" if it is None else name_of_offset(it) for it in offsets),
        distant=any(abs(end) * 1000 >= 2**63 for end in _ends(micros)),
        irregular=any(is_distant(end * 1000) for end in _ends(micros)),
    )
    return seen, settle(seen, hint), micros


def stream_of(series: pl.Series) -> memoryview:
    """The series as an Arrow IPC stream."""
    out = BytesIO()
    series.to_frame("v").write_ipc_stream(out, compat_level=pl.CompatLevel.oldest())
    return memoryview(out.getvalue())

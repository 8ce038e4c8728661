"""Polars series on their way to a typed file, without pyarrow or a Python value apiece."""

from __future__ import annotations

from datetime import date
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
    days = series.cast(pl.Int32)
    return all(FIRST_DAY <= end <= LAST_DAY for end in _ends(days))


def _ends(series: pl.Series) -> tuple[Any, Any]:
    return series.min() or 0, series.max() or 0


def observe_series(series: pl.Series) -> Seen:
    """What `observe` makes of the values of a table's column."""
    if series.null_count() == len(series):
        return NOTHING
    if series.dtype == DECIMAL:
        units, scale = pl.col("units").cast(pl.Int128), pl.col("scale")
        parts = series.struct.unnest().drop_nulls()
        largest = dict(parts.group_by(scale).agg(units.abs().max()).rows())
        digits = max((len(str(most)) - at for at, most in largest.items() if most), default=0)
        return Seen(frozenset({"decimal"}), digits=digits, scales=frozenset(largest))
    if series.dtype == DATETIME:
        local, offset = series.struct.unnest().get_columns()
        offsets = offset.filter(local.is_not_null()).unique().to_list()
        ends = _ends(_micros(series))
        return Seen(
            frozenset({"datetime"}),
            zones=frozenset("" if it is None else name_of_offset(it) for it in offsets),
            distant=any(abs(end) * 1000 >= 2**63 for end in ends),
            irregular=any(is_distant(end * 1000) for end in ends),
        )
    if series.dtype == INT:
        return Seen(frozenset({"long"}), *_ends(series))
    if series.dtype == TEXT_LIST:
        item = Seen(frozenset({"string"})) if series.list.len().sum() else NOTHING
        return Seen(frozenset({"array"}), item=item)
    return Seen(frozenset({DTYPE_KINDS[series.dtype]}))


def laid_out(series: pl.Series, hint: Type | None) -> Laid | None:
    """What `observe` and `settle` make of the values, and the series in that layout.

    Decimals come as their unscaled units, and datetimes with an offset as their time in UTC.
    None leaves the column to be written value by value.
    """
    seen = observe_series(series)
    layout = settle(seen, hint)
    if not seen.kinds:
        return seen, layout, pl.repeat(None, len(series), eager=True)
    if series.dtype == DECIMAL:
        fits = 0 < layout.precision <= 38 and layout.scale <= 37
        return (seen, layout, _units(series, sorted(seen.scales), layout.scale)) if fits else None
    if series.dtype == DATETIME:
        return None if "" in seen.zones and len(seen.zones) > 1 else (seen, layout, _micros(series))
    if series.dtype == INT:
        if layout.kind not in (*INTEGER_BITS, "double"):
            return None
        dtype = INT if layout.kind == "double" else NATIVE_DTYPES[layout.kind]
        return seen, layout, series.cast(dtype)
    return None if seen.item == NOTHING else (seen, layout, series)


def _units(series: pl.Series, scales: list[int], wanted: int) -> pl.Series:
    factors = pl.Series([10 ** (wanted - at) for at in scales], dtype=pl.Int128)
    scaled = pl.col("units").cast(pl.Int128) * pl.col("scale").replace_strict(scales, factors)
    return series.struct.unnest().select(scaled.cast(pl.Decimal(38, 0))).to_series()


def _micros(series: pl.Series) -> pl.Series:
    local, offset = series.struct.unnest().get_columns()
    return local.to_physical() - offset.fill_null(0).cast(INT) * 10**6


class _Pieces(list[bytes]):
    def write(self, data: bytes) -> int:
        self.append(data)
        return len(data)

    def flush(self) -> None:
        pass


def stream_of(series: pl.Series) -> list[bytes]:
    """The pieces of the series as an Arrow IPC stream."""
    pieces: Any = _Pieces()
    series.to_frame("v").write_ipc_stream(pieces, compat_level=pl.CompatLevel.oldest())
    return list(pieces)

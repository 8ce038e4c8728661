"""The windows of a finite input, which are two more fields to group by."""

from __future__ import annotations

import polars as pl

from rowlift.model.columns import Column, SeriesColumn, values
from rowlift.model.errors import Invalid, Problem
from rowlift.model.sets import Window
from rowlift.steps.sets.times import EARLIEST, LATEST, SECOND, time_of

_PLAIN_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]{1,6})?(Z|\+00:00)?$"


def times_in(column: Column, field: str, refused: dict[int, Problem]) -> Column:
    """Each value as `time_of` gives it, which is asked only about those that Polars is not."""
    series = column.series()
    height = len(column.values() if series is None else series)
    times = pl.repeat(None, height, dtype=values.INT, eager=True)
    if series is not None and (found := _counted(series)) is not None:
        sure = pl.when(found.is_between(EARLIEST, LATEST, "left")).then(found)
        times = pl.select(sure.cast(values.INT)).to_series()
    if not times.null_count():
        return SeriesColumn(times)
    doubts, settled = times.is_null().arg_true(), list[int | None]()
    for at, value in zip(doubts.to_list(), column.take(doubts).values(), strict=True):
        try:
            settled.append(time_of(value, field))
        except Invalid as invalid:
            refused.setdefault(at, invalid.problems[0])
            settled.append(None)
    return SeriesColumn(times.scatter(doubts, pl.Series(settled, dtype=values.INT)))


def _counted(series: pl.Series) -> pl.Series | None:
    if series.dtype == values.INT:
        return series.clip(EARLIEST // SECOND - 1, LATEST // SECOND) * SECOND
    if series.dtype == values.FLOAT:
        return (series * SECOND + 0.5).floor()
    if series.dtype == values.DATETIME:
        offset = series.struct.field("offset").fill_null(0).cast(values.INT)
        return series.struct.field("local").dt.epoch("us") - offset * SECOND
    if series.dtype == values.TEXT:
        text = pl.col("text")
        local = text.str.strip_suffix("Z").str.strip_suffix("+00:00")
        read = local.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit="us", strict=False)
        plain = pl.when(text.str.contains(_PLAIN_ISO)).then(read.dt.epoch("us"))
        return series.to_frame("text").select(plain).to_series()
    return None


def moments(times: pl.Series) -> Column:
    """The datetimes in UTC that these times stand for."""
    parts = pl.struct(local=times.cast(pl.Datetime("us")), offset=pl.lit(0, pl.Int32))
    return SeriesColumn(pl.select(parts).to_series())


def in_windows(window: Window, records: str, time: str, keys: list[str], position: str) -> str:
    """SQL for each of the `records`, once in each of its windows, and at a position of its own."""
    if window.gap:
        group = f"PARTITION BY {', '.join(keys)}" if keys else ""
        in_time = f"OVER ({group} ORDER BY {time})"
        begins = f"coalesce({time} - lag({time}) {in_time} >= {window.gap}, true)"
        # A frame takes in the records of an equal time, so their order does not matter.
        start = f"max(CASE WHEN begins THEN {time} END) {in_time}"
        session = f"OVER (PARTITION BY {', '.join([*keys, 'window_start'])})"
        marked = f"SELECT *, {begins} AS begins FROM ({records})"
        started = f"SELECT *, {start} AS window_start FROM ({marked})"
        return f"SELECT *, max({time}) {session} + {window.gap} AS window_end FROM ({started})"
    size, every, most = window.size, window.every, window.overlap
    last = f"{time} - ({time} % {every} + {every}) % {every}"
    if most == 1:
        return f"SELECT *, {last} AS window_start, {last} + {size} AS window_end FROM ({records})"
    return (
        f"SELECT * EXCLUDE (turn) REPLACE ({position} * {most} + turn AS {position}),"
        f" {last} - ({most - 1} - turn) * {every} AS window_start,"
        f" window_start + {size} AS window_end"
        f" FROM ({records}), range({most}) AS turns(turn) WHERE window_end > {time}"
    )

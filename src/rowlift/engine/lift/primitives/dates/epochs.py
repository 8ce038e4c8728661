"""The column form of a schema's `epoch`."""

from typing import Annotated

import polars as pl

from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.primitives.dates.counts import datetimes_of
from rowlift.engine.lift.registry import primitive
from rowlift.engine.lift.rows import Rows
from rowlift.model.columns.values import INT, TEXT
from rowlift.model.spelling import epochs

_MOST_MICROSECONDS = 10**18


@primitive(epochs.from_epoch)
def from_epoch(rows: Rows, value: Annotated[pl.Series, int, str], microseconds: int) -> pl.Series:
    if microseconds not in epochs.MICROSECONDS_IN.values():
        raise NoForm("the unit is not one that a schema has")
    if value.dtype == TEXT:
        rows.doubt(~value.str.contains(r"\A-?[0-9]{1,18}\z"))
        value = value.cast(INT, strict=False)
    most = _MOST_MICROSECONDS // microseconds
    return datetimes_of(rows, value.clip(-most, most) * microseconds, 0)

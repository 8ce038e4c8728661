"""pandas' tests for a missing value."""

from datetime import date, datetime
from decimal import Decimal
from typing import Annotated

import polars as pl

from rowlift.engine.lift.registry import Floats, primitive
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.values import Vec

Present = Annotated[Vec, str, int, bool, date, datetime, Decimal]
"""Columns in which only None is missing. A column of decimals holds no NaN."""


def _register(name: str, missing: bool) -> None:
    @primitive(name)
    def of_floats(rows: Rows, obj: Floats) -> pl.Series:
        return obj.is_nan() if missing else obj.is_not_nan()

    @primitive(name)
    def of_others(rows: Rows, obj: Present) -> bool:
        return not missing


_register("pandas.core.dtypes.missing.isna", True)
_register("pandas.core.dtypes.missing.notna", False)

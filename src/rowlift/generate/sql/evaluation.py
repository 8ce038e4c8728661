"""Runs a step's expressions on a block, passing DuckDB only the columns that each one reads."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import reduce
from typing import Any

import duckdb
import polars as pl

from rowlift.generate.draws import Numbers
from rowlift.generate.sql.database import cause_of, compute
from rowlift.generate.sql.program import Assignment
from rowlift.generate.sql.scope import DRAW, KEY, NOW, ROW, mixed
from rowlift.generate.sql.values import Path
from rowlift.model.errors import RunError

_SCATTER = 0x9E3779B97F4A7C15
"""An odd multiplier, which puts each attempt's draws far from those of any row."""


def evaluate(
    program: Sequence[Assignment],
    frame: pl.DataFrame,
    seed: int,
    rows: Numbers,
    attempts: Numbers | None,
    now: datetime,
) -> pl.DataFrame:
    if frame.is_empty():
        return frame
    own = pl.Series(rows).cast(pl.Int64)
    draws = own if attempts is None else own ^ pl.Series(attempts * _SCATTER >> 1).cast(pl.Int64)
    utc = now.astimezone(UTC).replace(tzinfo=None) if now.tzinfo else now
    supplied = pl.DataFrame(
        {ROW.sql: own, DRAW.sql: draws, KEY.sql: draws ^ mixed(seed)}
    ).with_columns(pl.lit(utc, pl.Datetime("us")).alias(NOW.sql))
    for assignment in program:
        columns = {name: _column(frame, path) for name, path in assignment.columns.items()}
        # A plain reference needs no query.
        if (result := columns.get(assignment.expression)) is None:
            zoneless = (it.cast(_zoneless(it.dtype)).alias(name) for name, it in columns.items())
            try:
                result = compute(assignment.expression, supplied.with_columns(zoneless))
            except duckdb.Error as error:
                raise RunError(
                    f'the sql of "{".".join(assignment.path)}" failed: {cause_of(error)}',
                    "change the expression or the field's type, or narrow the fields it reads",
                    assignment.field.place_of("sql"),
                ) from None
        top, *inner = assignment.target
        result = result.cast(_column(frame, assignment.target).dtype)
        frame = frame.with_columns(_stored(frame[top], inner, result))
    return frame


def _column(frame: pl.DataFrame, path: Path) -> pl.Series:
    return reduce(lambda struct, name: struct.struct[name], path[1:], frame[path[0]])


def _stored(column: pl.Series, path: list[str], new: pl.Series) -> pl.Series:
    if not path:
        return new.alias(column.name)
    child = _stored(column.struct[path[0]], path[1:], new)
    return pl.select(pl.lit(column).struct.with_fields(child)).to_series()


def _zoneless(dtype: Any) -> Any:
    match dtype:
        case pl.Datetime():
            return pl.Datetime("us")
        case pl.List():
            return pl.List(_zoneless(dtype.inner))
        case pl.Struct():
            return pl.Struct({field.name: _zoneless(field.dtype) for field in dtype.fields})
    return dtype

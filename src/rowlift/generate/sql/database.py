"""The process's DuckDB, which can compute and nothing else."""

from __future__ import annotations

import os
import re
import threading
from functools import cache
from typing import TYPE_CHECKING

import duckdb

from rowlift.generate.sql.values import text
from rowlift.model.errors import PipelineError

if TYPE_CHECKING:
    import polars as pl

_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "threads": 1,
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
}
_turn = threading.Lock()


@cache
def _connect(process: int) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(":memory:", config=_SETTINGS)
    database.execute(
        "SET TimeZone = 'UTC'; SET Calendar = 'gregorian';"
        " SET enable_progress_bar = false; SET lock_configuration = true"
    ).fetchall()
    return database


def connection() -> duckdb.DuckDBPyConnection:
    """This process's connection. A forked process gets its own."""
    return _connect(os.getpid())


class _Stream:
    """Hides what the frame is, or DuckDB would import pyarrow and pandas to read it."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame = frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.frame.__arrow_c_stream__(requested_schema)


def compute(expression: str, columns: pl.DataFrame) -> pl.Series:
    """Compute an expression over the columns. Raises duckdb.Error."""
    import polars as pl

    with _turn:
        result = connection().from_arrow(_Stream(columns)).project(f"{expression} AS result")
        # Materialize first: an error raised while Polars reads the stream would lose its class.
        return pl.DataFrame(result.materialize()).to_series()


def check_expression(expression: str, types: dict[str, str]) -> None:
    columns = ", ".join(f"NULL::{type} AS {name}" for name, type in types.items())
    try:
        with _turn:
            connection().execute(f"DESCRIBE SELECT {expression} FROM (SELECT {columns})").fetchall()
    except duckdb.Error as error:
        raise PipelineError(cause_of(error)) from None


def check_regex(pattern: str) -> None:
    try:
        with _turn:
            connection().execute(f"SELECT regexp_matches('', {text(pattern).sql})").fetchall()
    except duckdb.Error as error:
        fix = "correct it; lookaround and backreferences are not supported"
        raise PipelineError(f'"{pattern}" is not a regex: {cause_of(error)}', fix) from None


def cause_of(error: duckdb.Error) -> str:
    """An error's message, without the excerpt of translated SQL, which the user never wrote."""
    return re.sub(r"^[\w ]+ Error: ", "", str(error).partition("\n")[0]).rstrip("!.")

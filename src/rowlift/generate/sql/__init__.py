"""`sql` fields: Spark SQL, parsed by SQLGlot, translated with its types, and run by DuckDB.

A step without such a field imports neither library.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from rowlift.model.tasks import FieldSpec

if TYPE_CHECKING:
    import polars as pl

    from rowlift.generate.draws import Numbers


def check_sql(fields: Sequence[FieldSpec]) -> None:
    """Raises PipelineError, at its place, for an expression that cannot be computed."""
    if _has_sql(fields):
        from rowlift.generate.sql.program import program_of

        program_of(fields)


def with_sql_digits(fields: tuple[FieldSpec, ...]) -> tuple[FieldSpec, ...]:
    """Give each bare decimal that `sql` fills a type that holds the expression's digits."""
    if not _has_sql(fields):
        return fields
    from rowlift.generate.sql.digits import with_digits

    return with_digits(fields)


def evaluate_sql(
    fields: Sequence[FieldSpec],
    frame: pl.DataFrame,
    *,
    seed: int,
    rows: Numbers,
    attempts: Numbers | None = None,
    now: datetime,
) -> pl.DataFrame:
    """The frame with its `sql` fields, which come as nulls of their types, filled in.

    Random draws depend only on `seed`, the field, the row's number and its attempt. A `now` with no
    zone is UTC. Raises RunError for a failure on the data.
    """
    if not _has_sql(fields):
        return frame
    from rowlift.generate.sql.evaluation import evaluate
    from rowlift.generate.sql.program import program_of

    return evaluate(program_of(fields), frame, seed, rows, attempts, now)


def _has_sql(fields: Sequence[FieldSpec]) -> bool:
    return any(field.sql is not None or _has_sql(field.children) for field in fields)

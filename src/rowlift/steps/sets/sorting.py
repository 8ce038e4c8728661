"""Sorts a spill's records with DuckDB."""

from __future__ import annotations

from collections.abc import Iterator

from rowlift.model.sets import SortStep
from rowlift.steps.sets.database import as_bytes
from rowlift.steps.sets.pieces import LINE, SOURCE
from rowlift.steps.sets.results import ResultChunk
from rowlift.steps.sets.spill import PIECE, POSITION, TABLE, Spill

_MOST_IN_A_HEAP = 10_000
"""DuckDB keeps the best rows for a LIMIT in memory, so a larger limit only stops the reading."""


def in_order(step: SortStep, spill: Spill) -> Iterator[ResultChunk]:
    """The records that the step keeps, in its order. The spill must be finished."""
    if not spill.count:
        return
    keys = (f"{spill.key(it)} {'DESC' if it.descending else 'ASC'} NULLS LAST" for it in step.by)
    order = ", ".join([*keys, POSITION])
    place = [PIECE, LINE, SOURCE] if spill.sourced else [PIECE, LINE]
    query = f"SELECT {', '.join([*place, *spill.layout.record_columns])} FROM {TABLE}"
    left = spill.count if step.per or step.limit is None else step.limit
    if step.per:
        per = ", ".join(map(spill.key, step.per))
        query += (
            f" WHERE {POSITION} IN (SELECT {POSITION} FROM {TABLE} QUALIFY"
            f" row_number() OVER (PARTITION BY {per} ORDER BY {order}) <= {step.limit})"
        )
    query += f" ORDER BY {order}" + (f" LIMIT {left}" if left <= _MOST_IN_A_HEAP else "")
    for batch in spill.batches(query):
        yield ResultChunk(as_bytes(batch[:left]), "moved", (spill.layout, spill.starts))
        if (left := left - len(batch)) <= 0:
            return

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
_MOST_PARTITIONS_AS_ONE = 8
"""DuckDB's own merge needs memory for each run, so it is given about a gigabyte at most."""
_SAMPLED_FOR_A_PARTITION = 100


def in_order(step: SortStep, spill: Spill) -> Iterator[ResultChunk]:
    """The records that the step keeps, in its order. The spill must be finished."""
    if not spill.count:
        return
    keys = [(spill.key(it), f"{'DESC' if it.descending else 'ASC'} NULLS LAST") for it in step.by]
    keys.append((POSITION, "ASC NULLS LAST"))
    order = ", ".join(map(" ".join, keys))
    place = [PIECE, LINE, SOURCE] if spill.sourced else [PIECE, LINE]
    columns, kept = ", ".join([*place, *spill.layout.record_columns]), ""
    left = spill.count if step.per or step.limit is None else step.limit
    if step.per:
        per = ", ".join(map(spill.key, step.per))
        spill.database.rows(
            f"CREATE TABLE kept AS SELECT {POSITION} FROM {TABLE} QUALIFY"
            f" row_number() OVER (PARTITION BY {per} ORDER BY {order}) <= {step.limit}"
        )
        kept = f" WHERE {POSITION} IN (FROM kept)"
    limit = f" LIMIT {left}" if left <= _MOST_IN_A_HEAP else ""
    whole = limit or spill.partition_count <= _MOST_PARTITIONS_AS_ONE
    for table in [TABLE] if whole else _ranges(keys, spill):
        for batch in spill.batches(f"SELECT {columns} FROM {table}{kept} ORDER BY {order}{limit}"):
            yield ResultChunk(as_bytes(batch[:left]), "moved", (spill.layout, spill.starts))
            if (left := left - len(batch)) <= 0:
                return


def _ranges(keys: list[tuple[str, str]], spill: Spill) -> Iterator[str]:
    """Tables of about equal size, in order. No two keys tie, since each ends in a position."""
    key = "create_sort_key(" + ", ".join(f"{sql}, '{way}'" for sql, way in keys) + ")"
    size = spill.partition_count * _SAMPLED_FOR_A_PARTITION
    rows = spill.database.rows(f"SELECT {key} FROM {TABLE} USING SAMPLE {size} ROWS")
    bounds = sorted(it for (it,) in rows)[:: max(len(rows) // spill.partition_count, 1)]

    def number(low: int, high: int) -> str:
        if (middle := (low + high) // 2) == low:
            return str(low)
        below = f"key < from_hex('{bounds[middle].hex()}')"
        return f"CASE WHEN {below} THEN {number(low, middle)} ELSE {number(middle, high)} END"

    return spill.partitions(key, number(0, len(bounds)))

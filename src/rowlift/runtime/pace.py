"""Which lane a run's chunks take, and how large they are. Neither changes the output."""

from __future__ import annotations

from msgspec import Struct

from rowlift.engine.plan import Plan

_COLUMNAR_SHARE = 8
"""Less input than this part of a full chunk finishes as rows before Polars would have loaded."""
_ROWS_SHARE = 4
"""Rows take several times the memory of columns, and gain nothing from a large chunk."""
_CHUNKS_PER_WORKER = 2
_MOST_GATHERED_BYTES = 256 << 10
_LEAST_PURE_BYTES = 64 << 10
_LEAST_IMPURE_BYTES = 2 << 10
"""A function that may wait on something is worth sharing out even over a few records."""


class Pace(Struct, frozen=True):
    chunk_bytes: int
    columnar_bytes: int
    """As in a plan. 0 means that every chunk takes the column lane."""
    workers: int
    """How many will have work, if that is known."""
    gathered_bytes: int = 0
    """As in a plan."""


def pace_of(
    plan: Plan, size: int | None, files: int, columnar: bool, most_bytes: int, workers: int
) -> Pace:
    """`size` is that of all the files, and `columnar` says whether they can decode to tables."""
    least = most_bytes // _COLUMNAR_SHARE
    tables = columnar and plan.lift and (size is None or size >= least)
    chunk = most_bytes if tables else max(most_bytes // _ROWS_SHARE, 1)
    if size is None:
        return Pace(chunk, least if tables else most_bytes, 1)
    workers = 1 if plan.stateful else workers
    if workers > 1:
        pure = all(traits.pure for traits in plan.traits)
        floor = _LEAST_IMPURE_BYTES if not pure else least if tables else _LEAST_PURE_BYTES
        chunk = min(chunk, max(size // (workers * _CHUNKS_PER_WORKER) + 1, floor))
    # Many tiny files stay rows, since each table has a fixed cost.
    threshold = most_bytes if not tables else 0 if files == 1 else least // _COLUMNAR_SHARE
    gathered = min(chunk, _MOST_GATHERED_BYTES) if files > 1 else 0
    return Pace(chunk, threshold, min(workers, max(files, -(-size // chunk))), gathered)

"""Finds out whether a worker's chunks are quicker as columns or as rows, from reading to writing.

The choice depends on a clock, but what is computed does not.
"""

from __future__ import annotations

from time import process_time

_COLUMN_RUNS = 3
"""The first of these imports Polars, and the first two learn from the data."""


class ChunkRace:
    def __init__(self) -> None:
        self._rows = 0.0
        self._columns: list[float] = []
        """Both are in seconds a byte: of the last chunk of rows, and of the first of columns."""
        self._last: tuple[bool, float, int] | None = None

    def takes_columns(self, size: int, total: int, least_seconds: float) -> bool:
        """Call it as each chunk starts. Columns are tried if `total` bytes of rows take so long."""
        now = process_time()
        if self._last and len(self._columns) < _COLUMN_RUNS:
            was_columns, started, earlier = self._last
            cost = (now - started) / max(earlier, 1)
            if was_columns:
                self._columns.append(cost)
            else:
                self._rows = cost
        if len(self._columns) < _COLUMN_RUNS:
            chosen = self._rows * total >= least_seconds
        else:
            chosen = min(self._columns) < self._rows
        self._last = chosen, now, size
        return chosen

"""Decides which records go in which part, and which parts one task writes.

Only counts are kept here, by partition, so memory does not grow with partitions times chunks.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from rowlift.io.folders.spills import Sorted, Spill
from rowlift.io.folders.writing import Share, divided
from rowlift.model.specs import MIB

_TASK_BYTES = 32 * MIB
_BYTES_LIKE_A_FILE = 128 << 10
"""Making a file costs about as much as writing this many bytes."""
_ROWS_BETWEEN_MARKS = 1 << 14


class _Partition(Struct, gc=False):
    marks: list[tuple[int, int]]
    """Some of the spills that have its records, each after the number of records before it."""
    rows: int = 0
    last: int = 0


class Ledger:
    """The spills of one commit."""

    def __init__(self) -> None:
        self.spills: list[Spill] = []
        self.files: set[str] = set()
        """The files to delete once the parts are written. Small spills share one."""
        self.partitions: dict[str, _Partition] = {}
        self.rows = self._weight = self._most_rows = 0

    def add(self, spill: Spill, data: Sorted) -> None:
        number = len(self.spills)
        self.spills.append(spill)
        for name, count in zip(data.partitions, data.counts, strict=True):
            if (it := self.partitions.get(name)) is None:
                it = self.partitions[name] = _Partition([(0, number)])
            elif it.rows - it.marks[-1][0] >= _ROWS_BETWEEN_MARKS:
                it.marks.append((it.rows, number))
            it.rows, it.last = it.rows + count, number
            self._most_rows = max(self._most_rows, it.rows)
        self.rows += sum(data.counts)
        self._weight += data.weight

    def _rows_in(self, size: int) -> int:
        """How many records of the usual weight fit in so many bytes.

        It is rounded down coarsely, since the weight varies a little with the size of the chunks.
        """
        rows = max(size * self.rows // max(self._weight, 1), 1)
        dropped = max(rows.bit_length() - 4, 0)
        return rows >> dropped << dropped

    def fills_a_part(self, file_bytes: int) -> bool:
        """Whether a partition is so near the cap that more records might need a second part."""
        return 8 * self._most_rows >= 7 * self._rows_in(file_bytes)

    def tasks(
        self, file_bytes: int, parts: int, workers: int
    ) -> Iterator[tuple[dict[int, Spill], list[Share]]]:
        """The shares in order, in runs that one task writes, each with the spills that it needs.

        A partition gets `parts` parts, or if that is 0, as many as the cap calls for.
        """
        most, per_row = self._rows_in(file_bytes), self._weight / max(self.rows, 1)
        work = self._weight + _BYTES_LIKE_A_FILE * len(self.partitions)
        limit = min(_TASK_BYTES, max(work / (2 * workers), MIB))
        shares: list[Share] = []
        cost, last = 0.0, 0
        for name, it in sorted(self.partitions.items()):
            for share in divided(Share(name, 0, 0, it.rows), parts or -(-it.rows // most)):
                more = share.count * per_row + _BYTES_LIKE_A_FILE
                if shares and cost + more > limit:
                    yield self._between(shares, last), shares
                    shares, cost, last = [], 0, 0
                before, first = it.marks[bisect_right(it.marks, share.skip, key=_rows_before) - 1]
                shares.append(replace(share, first=first, skip=share.skip - before))
                after = bisect_right(it.marks, share.skip + share.count, key=_rows_before)
                last = max(last, it.marks[after][1] if after < len(it.marks) else it.last)
                cost += more
        if shares:
            yield self._between(shares, last), shares

    def _between(self, shares: list[Share], last: int) -> dict[int, Spill]:
        first = min(it.first for it in shares)
        return dict(enumerate(self.spills[first : last + 1], first))


def _rows_before(mark: tuple[int, int]) -> int:
    return mark[0]

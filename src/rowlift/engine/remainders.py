"""Bounds what one task makes of a chunk, however far its records fan out.

Once a task has made enough records, it sets the rest of the chunk aside, as those records then
stand. They come back as further tasks, whose results follow its own in input order.
"""

from __future__ import annotations

import pickle
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise, starmap
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rowlift.engine.ledger import DeferredRecords, Ledger
from rowlift.model.errors import Problem
from rowlift.model.flow import Decoded, Original
from rowlift.model.functions import Change
from rowlift.model.types import Row

MOST_CHILDREN = 20_000
_RECORDS_BETWEEN_CHECKS = 64


class Share(Struct, frozen=True):
    """The part of a chunk that one result accounts for."""

    origins: range
    unreadable: Sequence[tuple[Original, Problem]] = ()
    skipped: int = 0
    line_count: int = 0
    size: int = 0
    last: bool = False
    """Whether this share ends the chunk. Only the last share has the chunk's lines and size."""
    json_nulls: Mapping[int, Sequence[str]] = {}
    """By origin, the JSON columns in which None stands for JSON's null rather than SQL's."""

    def nulls_in(self, origins: range) -> dict[int, Sequence[str]]:
        return {at: self.json_nulls[at] for at in origins if at in self.json_nulls}


class Batch(Struct, frozen=True):
    """Records on their way through a plan, which take the place of a chunk in a task."""

    chunk: Any
    """A pickle of the chunk that the records came from, from which originals are rebuilt."""
    columnar: bool = False
    progress: Any = None
    """A pickle of the ledger, next operation, numbers and share. None if the chunk is not begun."""
    records: Any = None
    """A pickle of the rows or the table."""
    time: int = 0
    lifting: dict[int, Any] = {}
    rest: Sequence[Batch] = ()
    """Further tasks for the same chunk, whose results must follow this batch's."""
    changes: dict[str, list[Change]] = {}
    """What the stages so far have changed in the saved state, which the result takes over."""
    answers: Sequence[Any] = ()
    """If the chunk must begin again, what the supervisor had answered about its keys."""

    def __reduce__(self) -> tuple[Any, ...]:
        values = [getattr(self, name) for name in self.__struct_fields__]
        bulk = (pickle.PickleBuffer(it) if isinstance(it, bytes) else it for it in values)
        return Batch, tuple(bulk)


def batches(
    index: int, rows: Sequence[Row], numbers: Sequence[int], ledger: Ledger
) -> Iterator[tuple[Sequence[Row], Sequence[int]]]:
    """The records to run now, from that operation on. The others go to `ledger.deferred`."""
    start, before = 0, ledger.child_count
    while start < len(rows):
        stop = start + _RECORDS_BETWEEN_CHECKS
        if ledger.child_count - before > MOST_CHILDREN:
            stop = _next_origin(numbers, start, ledger)
            if stop == start:
                # Deferred tasks get somewhat fewer records than this one ran, so few have to divide
                # again.
                if _defer(index, rows[start:], numbers[start:], ledger, start * 7 // 8):
                    return
                stop = len(rows)
        yield rows[start:stop], numbers[start:stop]
        start = stop


def defer_last(rows: Sequence[Row], numbers: Sequence[int], ledger: Ledger) -> None:
    """Defer records that were just read, and so can be pickled, after those deferred already."""
    earlier, ledger.deferred = ledger.deferred, []
    count = max(_RECORDS_BETWEEN_CHECKS, *(len(it.lineages) for it in earlier))
    _defer(0, rows, numbers, ledger, count)
    ledger.deferred[:0] = earlier


def _next_origin(numbers: Sequence[int], position: int, ledger: Ledger) -> int:
    """The first position from `position` on that does not separate one record's children."""
    while position < len(numbers):
        if ledger.lineage(numbers[position])[0] != ledger.lineage(numbers[position - 1])[0]:
            break
        position += 1
    return min(position, len(numbers))


def _defer(
    index: int, rows: Sequence[Row], numbers: Sequence[int], ledger: Ledger, count: int
) -> bool:
    cuts = [0]
    while cuts[-1] < len(rows):
        cuts.append(_next_origin(numbers, cuts[-1] + count, ledger))
    try:
        ledger.deferred[:0] = [
            DeferredRecords(
                index,
                pickle.dumps(rows[start:stop], 5),
                [*map(ledger.lineage, numbers[start:stop])],
            )
            for start, stop in pairwise(cuts)
        ]
    # A record may hold an object of the user's that cannot leave this process.
    except Exception:
        return False
    return True


def divide(
    ledger: Ledger, share: Share, task: Batch, decoded: Callable[[], Decoded]
) -> tuple[Share, list[Batch]]:
    """What is left to this task, and the tasks for the deferred records.

    Each takes the rejects among its records from the ledger, so that they stay in input order.
    `task` is what they have in common, and `decoded` gives the decoded chunk.
    """
    deferred, ledger.deferred = ledger.deferred, []
    starts = [it.lineages[0][0] for it in deferred]
    bounds = pairwise([share.origins.start, *starts, share.origins.stop])
    unreadable: list[list[tuple[Original, Problem]]] = [[] for _ in range(len(starts) + 1)]
    if share.unreadable:
        lines = [original.line for original in decoded().originals(starts)]
        for it in share.unreadable:
            unreadable[bisect_right(lines, it[0].line)].append(it)
    spans = zip(starmap(range, bounds), unreadable, strict=True)
    own, *others = (Share(it, bad, json_nulls=share.nulls_in(it)) for it, bad in spans)
    others[-1] = replace(share, origins=others[-1].origins, unreadable=others[-1].unreadable)
    remainders = []
    for waiting, later, its_share in zip(deferred, ledger.part_at(starts), others, strict=True):
        numbers = list(map(later.adopt, waiting.lineages))
        progress = pickle.dumps((later, waiting.index, numbers, its_share), 5)
        remainders.append(replace(task, progress=progress, records=waiting.rows))
    return own, remainders


def whole(decoded: Decoded, size: int) -> Share:
    origins = range(len(decoded.records))
    share = Share(origins, decoded.unreadable, decoded.skipped, decoded.line_count, size, True)
    return replace(share, json_nulls=getattr(decoded, "json_nulls", {}))

"""Which lane a run's chunks take, and how large they are. Neither changes the output."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from rowlift.engine.operations import Join
from rowlift.engine.plan import Plan
from rowlift.io.files.compression import compression_of
from rowlift.model.flow import Sample

_COLUMNAR_SHARE = 8
"""An input below a full chunk divided by this finishes as rows before Polars would have loaded."""
_LEAST_COLUMNAR_TEXT = 4 << 20
"""Plain text below this size stays in the row lane, as it holds fewer records than packed bytes."""
_LEAST_JOINED_AS_COLUMNS = 40_000
"""For the row lane to index this many records of a join takes longer than Polars takes to load."""
_ROWS_SHARE = 4
"""Row chunks are this many times smaller: rows take more memory, and gain nothing from size."""
_CHUNKS_PER_WORKER = 2
_MOST_GATHERED_BYTES = 256 << 10
_MOST_JOINED_BYTES = 4 << 20
"""The chunk size for small inputs that are joined into one table, which has a fixed cost."""
_LEAST_PURE_BYTES = 64 << 10
_LEAST_IMPURE_BYTES = 2 << 10
"""The smallest chunk for an impure function, which may wait on I/O and so gains from sharing."""


class Chunking(Struct, frozen=True):
    chunk_bytes: int
    columnar_bytes: int
    """The smallest chunk that takes the column lane. 0 means that every chunk does."""
    workers: int
    """How many workers will have work, if that is known."""
    gathered_bytes: int = 0
    """The most bytes of several small inputs that may share a chunk."""


def chunking_of(
    plan: Plan, size: int | None, files: int, columnar: bool, most_bytes: int, workers: int
) -> Chunking:
    """`size` is that of all the files, and `columnar` says whether they can decode to tables."""
    least = most_bytes // _COLUMNAR_SHARE
    joined = _joins_many(plan)
    tables = columnar and plan.policy.lift and (size is None or size >= least or joined)
    modest = (
        tables and not joined and size is not None and size < _LEAST_COLUMNAR_TEXT <= most_bytes
    )
    chunk = most_bytes if tables and not modest else max(most_bytes // _ROWS_SHARE, 1)
    if any(traits.waits for traits in plan.traits):
        chunk = min(chunk, max(most_bytes // _ROWS_SHARE, 1))
    if size is None:
        return Chunking(chunk, most_bytes if not tables else 0 if joined else least, 1)
    workers = 1 if plan.in_one_worker else workers
    # Calls overlap only within a chunk, so one worker that makes them all needs large chunks.
    if workers > 1 and not plan.limited:
        pure = all(traits.pure for traits in plan.traits)
        floor = _LEAST_IMPURE_BYTES if not pure else least if tables else _LEAST_PURE_BYTES
        chunk = min(chunk, max(size // (workers * _CHUNKS_PER_WORKER) + 1, floor))
    # A tiny file that cannot join others stays rows, since each table has a fixed cost.
    threshold = (
        most_bytes if not tables else 0 if files == 1 or joined else least // _COLUMNAR_SHARE
    )
    together = _MOST_JOINED_BYTES if tables else _MOST_GATHERED_BYTES
    if modest and files == 1:
        threshold = _LEAST_COLUMNAR_TEXT
    elif modest:
        # Tiny files then gather into chunks that stay rows.
        together = threshold - 1
    gathered = min(chunk, together) if files > 1 else 0
    return Chunking(chunk, threshold, min(workers, max(files, -(-size // chunk))), gathered)


def _joins_many(plan: Plan) -> bool:
    sides = (op.other.theirs for op in plan.ops if isinstance(op, Join))
    return sum(it.count for it in sides if it) >= _LEAST_JOINED_AS_COLUMNS


def for_input(plan: Plan, sample: Sample) -> Plan:
    """Let a small file take the column lane if it is typed or compressed, and so dense."""
    if plan.columnar_bytes != _LEAST_COLUMNAR_TEXT:
        return plan
    packed = sample.types or compression_of(sample.source, None)
    return replace(plan, columnar_bytes=0) if packed else plan

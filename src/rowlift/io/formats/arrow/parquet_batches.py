"""Opening a Parquet file with pyarrow, and reading its row groups."""

from __future__ import annotations

from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from rowlift.io.files.stamps import Stamp
from rowlift.model.specs import MIB

_footers: dict[Stamp, Any] = {}


def open_parquet(file: IO[bytes], unit: Any = "ns", metadata: Any = None) -> pq.ParquetFile:
    return pq.ParquetFile(
        file,
        metadata=metadata,
        buffer_size=MIB // 4,
        pre_buffer=False,
        coerce_int96_timestamp_unit=unit,
        page_checksum_verification=True,
    )


def batches_of(
    parquet: pq.ParquetFile, rows: int, groups: range | None = None
) -> Iterator[pa.RecordBatch]:
    # A reader of several groups at once cannot join nested dictionaries, and holds on to memory.
    for group in range(parquet.num_row_groups) if groups is None else groups:
        yield from parquet.iter_batches(rows, [group], use_threads=False)


def check_count(found: int, expected: int) -> None:
    if found != expected:
        raise ValueError(f"its pages hold {found:,} records where its footer counts {expected:,}")


def read_span(file: IO[bytes], stamp: Stamp, unit: str, groups: range, rows: range) -> pa.Table:
    """Read those rows, counted from the start of `groups`. The last file's footer is cached."""
    parquet = open_parquet(file, unit, _footers.get(stamp))
    _footers.clear()
    _footers[stamp] = parquet.metadata
    kept, position = [], 0
    for batch in batches_of(parquet, len(rows), groups):
        if position + len(batch) > rows.start:
            kept.append(batch[max(rows.start - position, 0) : rows.stop - position])
        position += len(batch)
        if position >= rows.stop:
            break
    check_count(sum(map(len, kept)), len(rows))
    return pa.Table.from_batches(kept)

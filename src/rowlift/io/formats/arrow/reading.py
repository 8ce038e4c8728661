"""What the supervisor does alike for Parquet and Arrow IPC: name the columns and cut chunks."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Protocol

import pyarrow as pa
from msgspec import Struct
from pyarrow import types

from rowlift.io.files.input_file import HeldBytes
from rowlift.io.formats.arrow.arrays import packed, weight_of
from rowlift.io.formats.arrow.chunks import HeldChunk, Origin, share_of
from rowlift.io.formats.arrow.from_python import array_of
from rowlift.io.formats.arrow.originals import context_of, schema_in
from rowlift.io.formats.arrow.stored_types import STORED, coding_of
from rowlift.io.formats.arrow.to_python import carried, rows_of
from rowlift.io.formats.arrow.types import (
    Array,
    Field,
    carried_type,
    declared_types,
    is_ordered,
    types_within,
    with_categories,
)
from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Sample, Wanted
from rowlift.model.names import respell
from rowlift.model.specs import Limits

PROBE_ROWS = 256
"""How many records are read to estimate the size of the rest."""


class Input(Protocol):
    """A file, or a table of many."""

    name: str
    limits: Limits


def chunk_weight(file: Input) -> int:
    """The decoded bytes in a chunk. Columns need less room to work on than the same in text."""
    return 2 * file.limits.chunk_bytes


def named(schema: pa.Schema, wanted: Wanted, source: str) -> pa.Schema:
    """The schema under the pipeline's spellings. A name that would hide another is an error."""
    names = respell(schema.names, wanted.names)
    inner = (kind for field in schema for kind in types_within(carried_type(field.type)))
    for group in names, *([it.name for it in kind] for kind in inner if types.is_struct(kind)):
        for name, count in Counter(group).items():
            if count > 1:
                cause = f'{count} columns are called "{name}"'
                raise RunError(cause, "rename all but one where the file is made", Place(source))
    return pa.schema([field.with_name(name) for field, name in zip(schema, names, strict=True)])


class RangeIndex(Struct, frozen=True):
    """A named pandas index of evenly spaced integers, which is stored only as metadata."""

    field: Field
    numbers: range

    @classmethod
    def of(cls, schema: pa.Schema, count: Callable[[], int]) -> RangeIndex | None:
        """The schema's range index, unless it is stale.

        `count` gives the file's number of records.
        """
        with suppress(LookupError, TypeError, ValueError, OverflowError):
            (index,) = json.loads((schema.metadata or {})[b"pandas"])["index_columns"]
            name, numbers = index["name"], range(index["start"], index["stop"], index["step"])
            if name is not None and str(name) not in schema.names and len(numbers) == count():
                return cls(pa.field(str(name), pa.int64()), numbers)
        return None

    def added(self, batches: Iterable[pa.RecordBatch], start: int = 0) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield self.added_to(batch, start)
            start += len(batch)

    def added_to(self, batch: pa.RecordBatch, start: int) -> pa.RecordBatch:
        numbers = array_of(self.field.type, self.numbers[start : start + len(batch)])
        return batch.append_column(self.field, numbers)


def begin(
    file: Input,
    format: str,
    schema: pa.Schema,
    head: list[pa.RecordBatch],
    wanted: Wanted,
    size: int | None,
) -> tuple[Sample, Origin]:
    """Build a file's sample and origin from `head`, its first records."""
    if head:
        arrays: list[Array] = head[0].columns
        pairs = zip(schema, arrays, strict=True)
        schema = pa.schema(
            with_categories(field, array.dictionary) if is_ordered(field.type) else field
            for field, array in pairs
        )
    schema = named(schema, wanted, file.name)
    schema = pa.schema(it.plain_field if (it := coding_of(field)) else field for field in schema)
    coded = {it.name: note for it in schema if (note := (it.metadata or {}).get(STORED))}
    names, context = tuple(schema.names), context_of(schema)
    origin = Origin(file.name, format, names, context, file.limits.record_bytes, coded)
    rows: list[dict[str, object]] = []
    # Only fields that the pipeline names have a spelling to settle.
    kept = [name for name in names if name in wanted.names] or list(names)
    for batch in head:
        batch = _checked(origin, batch[: wanted.sample_rows - len(rows)])
        rows += rows_of(origin.in_plain_values(batch).select(kept))
    sample = Sample(file.name, names, declared_types(schema_in(context)), rows, size=size)
    return sample, origin


def _checked(origin: Origin, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Convert a batch to carried types and the pipeline's names, and check its record sizes."""
    batch = pa.RecordBatch.from_arrays(list(map(carried, batch.columns)), names=list(origin.names))
    origin.refuse_long_records(batch)
    return batch


def row_weight(batch: pa.RecordBatch) -> int:
    start = batch[:PROBE_ROWS]
    return sum(weight_of(carried(array)) for array in start.columns) // max(len(start), 1) + 1


def held_chunks(
    origin: Origin, batches: Iterable[tuple[pa.RecordBatch, int]], limit: int
) -> Iterator[HeldChunk]:
    """Cut and join batches, each given with its share of the input, to about `limit` bytes."""
    waiting: list[pa.RecordBatch] = []
    weight = share = 0

    def chunk() -> HeldChunk:
        data = packed(waiting[0] if len(waiting) == 1 else pa.concat_batches(waiting))  # type: ignore[attr-defined]
        return HeldChunk(origin, HeldBytes(data, share), share)

    for batch, size in batches:
        rows = len(batch)
        each = row_weight(batch)
        step = max(limit // each, 1)
        for start in range(0, rows, step):
            piece = batch[start : start + step]
            if waiting and weight + each * len(piece) > limit:
                yield chunk()
                waiting, weight, share = [], 0, 0
            waiting.append(_checked(origin, piece))
            weight += each * len(piece)
            share += share_of(size, rows, start, start + len(piece))
    if waiting:
        yield chunk()

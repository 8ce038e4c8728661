"""Operations on whole Arrow arrays whose results depend on the values alone."""

from __future__ import annotations

from typing import Any

import pyarrow as pa
from pyarrow import types

from rowlift.io.formats.arrow.types import (
    TEXTS,
    Array,
    DataType,
    counter_of,
    is_list,
    moment_of,
    rewritten,
)


def packed(batch: pa.RecordBatch) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as stream:
        stream.write_batch(batch)
    return sink.getvalue()


def unpacked(data: Any) -> pa.Table:
    return pa.ipc.open_stream(pa.py_buffer(data)).read_all()


def weight_of(array: Array) -> int:
    """Roughly the bytes of a carried array. Unlike `nbytes`, it is equal for equal values."""
    kind = array.type
    if kind in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()):
        if array.null_count or not len(array):
            import pyarrow.compute as pc

            size = pc.sum(pc.binary_length(array)).as_py() or 0
        else:
            code: Any = "i" if kind in (pa.string(), pa.binary()) else "q"
            step = 4 if code == "i" else 8
            start, stop = array.offset * step, (array.offset + len(array) + 1) * step
            offsets = memoryview(array.buffers()[1])[start:stop].cast("B").cast(code)
            size = offsets[-1] - offsets[0]
        return int(size) + 4 * len(array)
    if types.is_struct(kind):
        return sum(map(weight_of, array.flatten()))
    if types.is_map(kind) or is_list(kind):
        return weight_of(as_list(array).flatten()) + 4 * len(array)
    return len(array) * (kind.byte_width if types.is_fixed_size_binary(kind) else 8)


def heavier_row(arrays: list[Array], limit: int) -> bool:
    """Whether some one row of these carried arrays weighs more than `limit`."""
    if sum(map(weight_of, arrays)) <= limit:
        return False
    half = len(arrays[0]) // 2
    parts = slice(half), slice(half, None)
    return not half or any(heavier_row([it[part] for it in arrays], limit) for part in parts)


def refloated(array: Array, kind: DataType) -> Array:
    """Floats in another width, by way of their shortest digits: a float32 0.1 is the double 0.1."""
    import pyarrow.compute as pc

    # NaNs are cast directly, since text would lose their sign and payload.
    by_digits = array.cast(pa.large_string()).cast(kind)
    return pc.if_else(pc.is_nan(array), array.cast(kind), by_digits)


def as_list(array: Array) -> Array:
    """A map as a list of its entries, or else the array itself."""
    if not types.is_map(array.type):
        return array
    return array.view(pa.list_(array.type.field(0)))


def tidied(array: Array) -> Array:
    """A copy of a carried array without stale bytes in its buffers, such as values under nulls."""
    import pyarrow.compute as pc

    kind = array.type
    if types.is_null(kind):
        return array
    valid = array.is_valid()
    validity = tidied(valid).buffers()[1] if array.null_count else None
    if types.is_struct(kind):
        children = [tidied(child) for child in array.flatten()]
        return pa.Array.from_buffers(kind, len(array), [validity], children=children)
    positions = pc.indices_nonzero(pc.or_(valid, pc.invert(valid)))
    if array.null_count:
        positions = pc.if_else(valid, positions, pa.nulls(len(array), positions.type))
    taken = array.take(positions)
    if not (types.is_map(kind) or is_list(kind)):
        return taken
    offsets = [] if types.is_fixed_size_list(kind) else [taken.buffers()[1]]
    children = [tidied(taken.values)]
    return pa.Array.from_buffers(kind, len(array), [validity, *offsets], children=children)


def is_sound(array: Array) -> bool:
    """Whether every value is one that Arrow allows. Raises ArrowInvalid if it is unsafe to read."""
    try:
        array.validate(full=True)
    except pa.ArrowInvalid:
        array.view(rewritten(array.type, _unchecked)).validate(full=True)
        return False
    return True


def _unchecked(kind: DataType) -> DataType:
    if types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, rewritten(kind.value_type, _unchecked))
    if kind in TEXTS:
        return (pa.binary(), pa.large_binary(), pa.binary_view())[TEXTS.index(kind)]
    return counter_of(kind) if moment_of(kind) else kind

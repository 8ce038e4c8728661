"""Makes a column of text from its bytes and offsets, without copying the bytes.

Polars' own ways to cut up a text take ten times as long, and pyarrow takes longer to import than
it would save. So the buffers are passed through Arrow's C data interface.
"""

from __future__ import annotations

from ctypes import CFUNCTYPE, POINTER, Structure, addressof, c_char_p, c_int64, c_void_p, sizeof
from typing import ClassVar

import polars as pl

_Release = CFUNCTYPE(None, c_void_p)
_UTF8, _LARGE_UTF8 = b"u", b"U"


class _Schema(Structure):
    _fields_: ClassVar = [
        ("format", c_char_p),
        *((name, c_void_p) for name in ("name", "metadata")),
        *((name, c_int64) for name in ("flags", "n_children")),
        *((name, c_void_p) for name in ("children", "dictionary")),
        ("release", _Release),
        ("private_data", c_void_p),
    ]


class _Array(Structure):
    _fields_: ClassVar = [
        *(
            (name, c_int64)
            for name in ("length", "null_count", "offset", "n_buffers", "n_children")
        ),
        ("buffers", POINTER(c_void_p)),
        *((name, c_void_p) for name in ("children", "dictionary")),
        ("release", _Release),
        ("private_data", c_void_p),
    ]


def _exported(numbers: pl.Series, width: int) -> tuple[_Array, _Schema, int]:
    """Also gives the address of the first number."""
    array, schema = _Array(), _Schema()
    numbers.rechunk()._export_arrow_to_c(addressof(array), addressof(schema))
    return array, schema, array.buffers[1] + array.offset * width


def texts_from(codes: pl.Series, offsets: pl.Series) -> pl.Series:
    """`codes` are UTF-8 bytes, and `offsets` rise from 0 to their count, between characters."""
    # Polars would read whatever memory a wrong offset pointed to.
    assert codes.dtype == pl.UInt8 and offsets.dtype == pl.Int64
    assert (offsets.min(), offsets.max(), offsets.null_count()) == (0, len(codes), 0)
    if codes.is_empty():
        return pl.Series([""]).new_from_index(0, len(offsets) - 1)
    return _imported(codes, offsets, _LARGE_UTF8, len(offsets) - 1)


def cut_at(codes: pl.Series, starts: pl.Series, stops: pl.Series) -> pl.Series | None:
    """Each span's text, with the text between one and the next. None unless they are in order."""
    assert codes.dtype == pl.UInt8 and starts.dtype == stops.dtype == pl.UInt32
    assert len(starts) == len(stops) > 0 == starts.null_count() + stops.null_count()
    in_order = (starts <= stops).all() and (stops.head(-1) <= starts.slice(1)).all()
    if not (in_order and stops[-1] <= len(codes) < 2**31):
        return None
    # Polars interleaves slowly. Two narrow offsets lie in memory as one wide number does.
    pairs = starts.cast(pl.Int64) + stops.cast(pl.Int64) * 2**32
    return _imported(codes, pairs, _UTF8, 2 * len(starts) - 1)


def _imported(codes: pl.Series, offsets: pl.Series, format: bytes, count: int) -> pl.Series:
    cuts, cuts_schema, first_cut = _exported(offsets, sizeof(c_int64))
    # The export of the bytes is relabelled as text. It keeps its `release`, so that Polars frees
    # the bytes along with the column and never has to call back into Python.
    array, schema, first_byte = _exported(codes, 1)
    array.buffers = (c_void_p * 3)(None, first_cut, first_byte)
    array.length, array.offset, array.n_buffers = count, 0, 3
    schema.format = format
    try:
        return pl.Series._import_arrow_from_c("", [(addressof(schema), addressof(array))])
    finally:
        # The import has turned the offsets into views of its own.
        cuts.release(addressof(cuts))
        cuts_schema.release(addressof(cuts_schema))

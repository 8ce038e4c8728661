"""JSON as Data Caterer writes it: a line for each record, with no null members."""

from __future__ import annotations

from io import BytesIO
from pickle import PickleBuffer

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from rowlift.generate.tables import FrameTable
from rowlift.model.flow import Columnar, Encoder, Part, Shape
from rowlift.model.types import Row

_STRING = r'"(?:[^"\\]|\\.)*"'
_NULL_MEMBER = f",{_STRING}:null|{_STRING}:null,?"
_NULL_IN_TEXT = r'[,:\[{\\]":null'
"""Where `":null` may be part of a string, rather than the end of a key."""
_AROUND_ONLY_MEMBER = rf"(?mR)^\{{{_STRING}:|\}}$"


class JsonLines(Struct, frozen=True):
    inner: Encoder
    native: bool
    """Whether Polars' own writer is right for the step's types and options."""
    unwrap: bool
    """Whether a record is written as the value of its only field."""

    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        if self.native and isinstance(records, FrameTable):
            records.frame.write_ndjson(output := BytesIO())
            part, data = Part(None, len(records)), output.getvalue()
        else:
            part = self.inner.encode(records, shape)
            data = bytes(part.data)
        if self.unwrap:
            text = pl.Series([data]).cast(pl.String).str.replace_all(_AROUND_ONLY_MEMBER, "")
            data = text.cast(pl.Binary).item()
        return replace(part, data=PickleBuffer(without_nulls(data)))


def without_nulls(data: bytes) -> bytes:
    if b'":null' not in data:
        return data
    return bytes(_without_nulls(pl.Series([data]).cast(pl.String)).cast(pl.Binary).item())


def _without_nulls(text: pl.Series) -> pl.Series:
    if not text.str.contains(_NULL_IN_TEXT).item():
        return text.str.replace_all(_NULL_MEMBER, "")
    # This way is ten times slower: it matches and restores every string, so no match starts in one.
    return text.str.replace_all(f"{_NULL_MEMBER}|({_STRING})", "${1}")

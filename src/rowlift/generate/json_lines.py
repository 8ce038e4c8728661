"""JSON as Data Caterer writes it: a line for each record, with no null members."""

from __future__ import annotations

from io import BytesIO
from pickle import PickleBuffer

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from rowlift.generate.tables import FrameTable
from rowlift.model.flow import Columnar, Encoder, Part, Shape, Sink
from rowlift.model.types import Row

_STRING = r'"(?:[^"\\]|\\.)*"'
# Every other string is matched too, and put back, so that no match can start inside one.
_NULL_MEMBERS = f",{_STRING}:null|{_STRING}:null,?|({_STRING})"
_ONLY_MEMBER = rf"(?mR)^\{{{_STRING}:(.*)\}}$"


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
            data = _reduced(data, _ONLY_MEMBER)
        if b":null" in data:
            data = _reduced(data, _NULL_MEMBERS)
        return replace(part, data=PickleBuffer(data))


def _reduced(data: bytes, pattern: str) -> bytes:
    """With each match replaced by its first group."""
    texts = pl.Series([data]).cast(pl.String).str.replace_all(pattern, "${1}")
    reduced: bytes = texts.cast(pl.Binary).item()
    return reduced


class JsonLinesSink:
    """A sink of JSON Lines, behind that encoder."""

    def __init__(self, sink: Sink, *, native: bool, unwrap: bool) -> None:
        self.encoder, self.immediate = JsonLines(sink.encoder, native, unwrap), sink.immediate
        self.write, self.prepare = sink.write, sink.prepare
        self.commit, self.abort = sink.commit, sink.abort

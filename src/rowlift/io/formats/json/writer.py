"""Writes JSON Lines, or one array with a record on each line."""

from __future__ import annotations

import codecs
import json
from pickle import PickleBuffer
from typing import TYPE_CHECKING, ClassVar, cast

from msgspec import Struct

from rowlift.io.files.file_buffer import shortened
from rowlift.io.files.output_file import FileSink, OutputFile
from rowlift.io.formats.json.codec import dumps
from rowlift.io.formats.json.encoding import Refused, encode_lines
from rowlift.io.formats.json.layout import path_of
from rowlift.model.flow import Columnar, Part, Shape
from rowlift.model.types import Row

if TYPE_CHECKING:
    from rowlift.io.formats.json.text_records import TextRecords
    from rowlift.model.columns import Table

_LINE_ENDS = {"lf": b"\n", "crlf": b"\r\n"}
_ESCAPE = "rowlift-json-escape"


def _escape(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


codecs.register_error(_ESCAPE, _escape)


class JsonEncoder(Struct, frozen=True):
    separator: bytes
    """What follows each record."""
    encoding: str
    nesting: int

    takes_raw: ClassVar[bool] = True

    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        if isinstance(records, list):
            within = {} if shape.computed is None else shape.computed_within
            data, refused = encode_lines(records, self.nesting, shape.computed, within)
        elif hasattr(records, "lines"):
            data, refused = cast("TextRecords", records).encoded(self.nesting)
        else:
            from rowlift.io.formats.json.tables import encode_table

            data, refused = encode_table(cast("Table", records), self.nesting)
        if self.separator != b"\n":
            data = data.replace(b"\n", self.separator)
        data = _within(self.encoding, data)
        return Part(PickleBuffer(data), len(records) - len(refused), refused=refused)

    def joined(self, parts: list[Part]) -> Part:
        """The part that the records of all these would give."""
        refused, given = Refused(), 0
        for part in parts:
            refused += [(given + at, problem) for at, problem in part.refused]
            given += part.count + len(part.refused)
        data = b"".join(part.data for part in parts)
        return Part(PickleBuffer(data), given - len(refused), refused=refused)


def _within(encoding: str, data: bytes) -> bytes:
    """The same JSON, with an escape for each character that the encoding lacks."""
    if encoding.startswith("utf") or data.isascii():
        return data
    return data.decode().encode(encoding, _ESCAPE).decode(encoding).encode()


class LinesSink(FileSink):
    def __init__(self, file: OutputFile, comma: bytes = b"") -> None:
        super().__init__(file)
        self.line_end = _LINE_ENDS[file.options.line_end]
        encoding = codecs.lookup(file.options.encoding).name
        self.encoder = JsonEncoder(comma + self.line_end, encoding, file.limits.nesting)

    def write(self, part: Part) -> None:
        self.file.write_text(part.data)


class ArraySink(LinesSink):
    def __init__(self, file: OutputFile) -> None:
        super().__init__(file, b",")
        path = path_of(file.options.records)
        opening = b"".join(b"{%b:" % dumps(key) for key in path) + b"["
        self._opening = _within(self.encoder.encoding, opening)
        self._closing = b"]" + b"}" * len(path) + self.line_end
        self._begun = False

    def write(self, part: Part) -> None:
        if part.count:
            separator = self.encoder.separator
            self.file.write_text(separator if self._begun else self._opening + self.line_end)
            self.file.write_text(shortened(part.data, len(separator)))
            self._begun = True

    def finish(self) -> None:
        self.file.write_text((self.line_end if self._begun else self._opening) + self._closing)


def write(file: OutputFile, shape: Shape) -> LinesSink:
    return ArraySink(file) if file.options.format == "json" else LinesSink(file)

"""Reads an XML document. Workers parse the records, and one that is malformed spoils no other."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain, islice
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from rowlift.io.files.input_file import InputFile
from rowlift.io.formats.json.decoded import RowChunk, Rows, sampled
from rowlift.io.formats.options import is_encoding
from rowlift.io.formats.text_table import to_bytes, to_text
from rowlift.io.formats.xml.document import Document, Run
from rowlift.io.formats.xml.markup import count_lines, elements
from rowlift.io.formats.xml.records import Declared, record_in, records_in, shape, shaping
from rowlift.io.formats.xml.templates import Template
from rowlift.model.errors import Invalid, Place, Problem, RunError
from rowlift.model.flow import Chunk, Columnar, Original, Sample, Wanted
from rowlift.model.specs import ReadOptions
from rowlift.model.types import Row

_CONTEXT = {"format": "xml"}
_DECLARED = re.compile(rb"""<\?xml[^>]*?\sencoding\s*=\s*["']([\w.:-]+)""")
_DECLARATION_BYTES = 200
_LEAST_TEMPLATED_BYTES = 1 << 18
"""A smaller chunk does not repay the making of a template."""
_LEARNT_RECORDS = 64

_Located = tuple[int, bytes, bytes]
"""A record's line, its text and its namespaces."""


class XmlChunk(RowChunk, frozen=True):
    runs: list[Run]
    declared: Declared

    def decode(self, columnar: bool) -> Rows:
        data = self.piece.read()
        located = cache(lambda: list(self._locate(data)))
        unreadable: list[tuple[Original, Problem]] = []
        records: list[Row] | Columnar | None = self._table(data) if columnar else None
        if records is None:
            with suppress(Invalid):
                records = self._shaped(list(chain.from_iterable(self._rows(data))))
        if records is None:
            records, readable = [], []
            for line, text, namespaces in located():
                if isinstance(row := self._record(text, namespaces), Problem):
                    context = _CONTEXT | {"namespaces": namespaces.decode(errors="replace")}
                    unreadable.append((Original(line, raw=text, context=context), row))
                else:
                    records.append(row)
                    readable.append((line, text, namespaces))
            located()[:] = readable

        def originals(origins: Sequence[int]) -> list[Original]:
            return [
                Original(line, msgspec.json.encode(self._record(text, spaces)), context=_CONTEXT)
                for line, text, spaces in map(located().__getitem__, origins)
            ]

        return Rows(records, unreadable, count_lines(data, 0, len(data)), originals)

    def _rows(self, data: bytes) -> Iterator[list[Row]]:
        """The records of each run. Raises Invalid if one is unreadable."""
        template = None
        if len(data) >= _LEAST_TEMPLATED_BYTES and len({it.namespaces for it in self.runs}) == 1:
            first = islice(self._locate(data), _LEARNT_RECORDS)
            sound = (text for _, text, spaces in first if record_in(text, spaces, self.nesting))
            template = Template.of(sound, self.nesting)
        for run in self.runs:
            parse = partial(records_in, namespaces=run.namespaces, nesting=self.nesting)
            text = data[run.start : run.stop]
            yield template.records(text, parse) if template else parse(text)

    def first(self, count: int) -> list[Row]:
        data = self.piece.read()
        if count > _LEARNT_RECORDS:
            with suppress(Invalid):
                return self._shaped(list(islice(chain.from_iterable(self._rows(data)), count)))
        rows = (self._record(text, spaces) for _, text, spaces in self._locate(data))
        return list(islice((it for it in rows if not isinstance(it, Problem)), count))

    def _shaped(self, rows: list[Row]) -> list[Row]:
        return [shape(row, self.declared) for row in rows] if self.declared else rows

    def _record(self, text: bytes, namespaces: bytes) -> Row | Problem:
        try:
            return shape(record_in(text, namespaces, self.nesting), self.declared)
        except Invalid as invalid:
            return invalid.problems[0]

    def _locate(self, data: bytes) -> Iterator[_Located]:
        line = counted = 0
        for run in self.runs:
            for start, end in elements(data, run.start, run.stop, run.name):
                line, counted = line + count_lines(data, counted, start), start
                yield line, data[start:end], run.namespaces

    def _table(self, data: bytes) -> Columnar | None:
        if self.declared or len({it.namespaces for it in self.runs}) != 1:
            return None
        _, first, namespaces = next(self._locate(data))
        row = self._record(first, namespaces)
        if isinstance(row, Problem) or not {dict, list}.isdisjoint(map(type, row.values())):
            return None
        from rowlift.io.formats.xml.flat import flat_table

        whole = b"".join([data[it.start : it.stop] for it in self.runs])
        return flat_table(whole, first, row, lambda it: self._record(to_bytes(it), namespaces))


def _encoding(file: InputFile) -> str | None:
    """What a document's first bytes and its declaration say, unless that is UTF-8."""
    start = bytes(file.peek(_DECLARATION_BYTES)[:_DECLARATION_BYTES])
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-32" if start.startswith(codecs.BOM_UTF32_LE) else "utf-16"
    if start.startswith((b"<\0", b"\0<")):
        return "utf-16-le" if start[0] else "utf-16-be"
    if not (found := _DECLARED.match(start)):
        return None
    if not is_encoding(name := to_text(found[1])):
        cause = f'it declares the unknown encoding "{name}"'
        raise RunError(cause, "set input.encoding", Place(file.name, 1))
    # .NET declares UTF-16 for text that is then saved as UTF-8, as these legible bytes are.
    return None if (name := codecs.lookup(name).name).startswith("utf") else name


def read(file: InputFile, wanted: Wanted) -> Iterator[Sample | Chunk]:
    file.encoding = file.encoding or _encoding(file)
    file.as_text()
    declared, nesting = shaping(wanted.types), file.limits.nesting
    chunks = (XmlChunk(piece, nesting, runs, declared) for piece, runs in Document(file).chunks())
    items = sampled(file, wanted, chunks)
    yield replace(cast(Sample, next(items)), only_text=True)
    yield from items


def reread(raw: bytes, context: dict[str, Any], options: ReadOptions, nesting: int) -> Row:
    return record_in(raw, context["namespaces"].encode(), nesting)


def restore(row: Row, context: dict[str, Any], wanted: Wanted, nesting: int) -> Row:
    return shape(row, wanted.types)

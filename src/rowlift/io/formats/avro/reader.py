"""Reads Avro. fastavro defines the records, and Polars reads flat ones ten times as fast."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from io import BytesIO
from itertools import islice
from typing import IO, Any

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from rowlift.io.files.input_file import HeldBytes, InputFile, Piece, StoredBytes, too_long
from rowlift.io.files.stamps import stamp_of
from rowlift.io.formats.arrow.chunks import Origin, damage, decoded_arrow
from rowlift.io.formats.arrow.json_text import json_bytes, json_text, json_texts
from rowlift.io.formats.arrow.originals import schema_in
from rowlift.io.formats.arrow.reading import begin
from rowlift.io.formats.avro.container import (
    SYNC_BYTES,
    Block,
    Header,
    blocks_in,
    read_header,
    unpacked,
)
from rowlift.io.formats.avro.schemas import Reading, Schema
from rowlift.io.formats.json.codec import deeper_than, too_deep
from rowlift.io.formats.json.decoded import Rows
from rowlift.model.errors import Invalid, Problem, RowliftError, RunError
from rowlift.model.extras import needs_extra
from rowlift.model.flow import Chunk, Decoded, Original, Sample, Wanted
from rowlift.model.types import Row

with needs_extra("avro"):
    import fastavro

_MOST_RECORDS = 1 << 16
_MOST_BLOCKS = 4
"""A chunk may unpack to as much as this many of the largest blocks."""
_LEAST_RECORD_BYTES = 32
"""What a record is taken to cost, however few bytes store it."""


class AvroFile(Struct, frozen=True):
    origin: Origin
    header: Header
    """Its schema is that of `Reading`, under the pipeline's names."""
    flat: bool
    nesting: int

    def plain(self, blocks: Sequence[Block], data: bytes) -> Iterator[tuple[Block, bytes]]:
        """Each block with its unpacked bytes. `data` starts where the first block's do."""
        limit = self.origin.record_bytes
        for block in blocks:
            start = block.start - blocks[0].start
            with _blamed(block):
                plain = unpacked(data[start : start + block.size], self.header.codec, limit)
            if plain is None or block.count > max(len(plain), limit // _LEAST_RECORD_BYTES):
                raise too_long(f"the block at byte {block.start:,}", limit, self.origin.source)
            yield block, plain

    def rows(self, block: Block, plain: bytes, errors: str = "strict") -> Iterator[Row]:
        stream, schema = BytesIO(plain), _parsed(self.header.schema)
        read: Any = fastavro.schemaless_reader
        with _blamed(block):
            for _ in range(block.count):
                yield read(stream, schema, handle_unicode_errors=errors)
            if stream.tell() != len(plain):
                raise ValueError("it has more bytes than its records need")


@lru_cache(maxsize=16)
def _parsed(schema: bytes) -> Schema:
    return fastavro.parse_schema(json.loads(schema))


@contextmanager
def _blamed(block: Block) -> Iterator[None]:
    try:
        yield
    except (RowliftError, UnicodeDecodeError):
        raise
    # The codecs and fastavro report damage as any of a dozen classes.
    except Exception as error:
        detail = str(error) or type(error).__name__
        raise ValueError(f"the block at byte {block.start:,} is damaged: {detail}") from None


class AvroChunk(Struct, frozen=True):
    file: AvroFile
    blocks: list[Block]
    piece: Piece
    size: int

    def decode(self, columnar: bool) -> Decoded:
        with self.file.origin.failures():
            blocks, room = [], _MOST_BLOCKS * self.file.origin.record_bytes
            for block, plain in self.file.plain(self.blocks, self.piece.read()):
                blocks.append((block, plain))
                if (room := room - len(plain)) < 0:
                    cause = f"its blocks up to byte {block.start:,} unpack as in a zip bomb"
                    raise RunError(cause, "if you trust the file, lower limits.chunk_bytes")
            if columnar and self.file.flat and (table := self._with_polars(blocks)):
                return decoded_arrow(self.file.origin, table, True)
            return self._with_fastavro(blocks)

    def _with_fastavro(self, blocks: list[tuple[Block, bytes]]) -> Rows:
        def read(errors: str = "surrogateescape") -> list[Row]:
            return [row for it in blocks for row in self.file.rows(*it, errors)]

        try:
            rows = read("strict")
            sound = self.file.flat or not deeper_than(rows, self.file.nesting)
        except UnicodeDecodeError:
            rows, sound = read(), False
        problems = {} if sound else dict(self._problems(rows))
        lines = [at for at in range(len(rows)) if at not in problems]
        unreadable = [(Original(at, raw=json_bytes(rows[at])), it) for at, it in problems.items()]
        # Steps change the rows, so rejects are made from a second reading.
        again, context = cache(read), self.file.origin.context

        def originals(origins: Sequence[int]) -> list[Original]:
            texts = json_texts([again()[lines[at]] for at in origins])
            pairs = zip(origins, texts, strict=True)
            return [Original(lines[at], text, context=context) for at, text in pairs]

        return Rows([rows[at] for at in lines], unreadable, len(rows), originals)

    def _problems(self, rows: list[Row]) -> Iterator[tuple[int, Problem]]:
        for at, row in enumerate(rows):
            if deeper_than([row], self.file.nesting):
                yield at, too_deep(self.file.nesting).problems[0]
                continue
            try:
                json_text(row)
            except Invalid as invalid:
                yield at, Problem(invalid.problems[0].field, "encoding", "the text is not UTF-8")

    def _with_polars(self, blocks: list[tuple[Block, bytes]]) -> pa.Table | None:
        """None on any problem, which fastavro then reports."""
        import polars as pl

        header = replace(self.file.header, codec="null")
        schema = _polars_types(header.schema)
        count, data = sum(it.count for it, _ in blocks), b"".join(it for _, it in blocks)
        try:
            # Polars does not check that a block's records use all its bytes. They do if a copy of
            # the first record, put at the end, is read back.
            fastavro.schemaless_reader(stream := BytesIO(data), _parsed(header.schema))
            data = header.block(count + 1, data + data[: stream.tell()])
            frame = pl.read_avro(BytesIO(replace(header, schema=schema).encoded() + data))
            if frame.height != count + 1 or not frame.head(1).equals(frame.tail(1)):
                return None
            table = frame.head(count).to_arrow(compat_level=pl.CompatLevel.oldest())
            return table.cast(schema_in(self.file.origin.context))
        except (Exception, pl.exceptions.PanicException):
            return None


def _polars_types(schema: bytes) -> bytes:
    """The schema with no logical types but decimals, as Arrow can cast numbers to the rest.

    Booleans are read as numbers too, since the libraries disagree on a byte that is not 0 or 1.
    """

    def plain(node: dict[str, Any]) -> Any:
        if isinstance(kind := node["type"], list):
            node["type"] = ["int" if it == "boolean" else it for it in kind]
        elif kind == "boolean":
            node["type"] = "int"
        return node["type"] if node.get("logicalType", "decimal") != "decimal" else node

    return json.dumps(json.loads(schema, object_hook=plain)).encode()


def _is_flat(kind: Any) -> bool:
    odd = pa.types.is_nested(kind) or pa.types.is_null(kind) or pa.types.is_decimal256(kind)
    return not (odd or kind == pa.uuid())


def read(file: InputFile, wanted: Wanted) -> Iterator[Sample | Chunk]:
    with file.seekable() as data, damage(file.name, "Avro"):
        header = read_header(data, file.limits.record_bytes)
        start, size = data.tell(), file.size or os.fstat(data.fileno()).st_size
        written = json.loads(header.schema)
        if not (isinstance(written, dict) and written.get("type") == "record"):
            field = {"name": "value", "type": written}
            written = {"type": "record", "name": "rowlift.Value", "fields": [field]}
        reading = Reading(fastavro.parse_schema(written, _ignore_default_error=True))
        sample, origin = begin(file, "Avro", pa.schema(reading.type), [], wanted, size)
        for field, name in zip(reading.schema["fields"], origin.names, strict=True):
            field["name"] = name
        flat = bool(origin.names) and all(_is_flat(it.type) for it in reading.type)
        ours = replace(header, schema=json.dumps(reading.schema).encode())
        shared = AvroFile(origin, ours, flat, file.limits.nesting)
        rows = (
            row
            for block in blocks_in(data, header)
            for pair in shared.plain([block], _bytes_of(data, [block], file))
            for row in shared.rows(*pair, "surrogateescape")
        )
        yield replace(sample, rows=list(islice(rows, wanted.sample_rows)))
        data.seek(start)
        yield from _chunks(file, data, shared, size)


def _span(blocks: list[Block], file: InputFile) -> tuple[int, int]:
    if (last := blocks[-1]).size > (limit := file.limits.record_bytes):
        raise too_long(f"the block at byte {last.start:,}", limit, file.name)
    return blocks[0].start, last.start + last.size - blocks[0].start


def _bytes_of(data: IO[bytes], blocks: list[Block], file: InputFile) -> bytes:
    start, size = _span(blocks, file)
    return os.pread(data.fileno(), size, start)


def _chunks(file: InputFile, data: IO[bytes], shared: AvroFile, size: int) -> Iterator[AvroChunk]:
    stored, reported = os.fstat(data.fileno()).st_size, 0
    stamp = stamp_of(data.fileno())

    def chunk(blocks: list[Block]) -> AvroChunk:
        nonlocal reported
        start, length = _span(blocks, file)
        before, reported = reported, size * (start + length + SYNC_BYTES) // stored
        piece = (
            StoredBytes(file.path, stamp, start, length)
            if file.path
            else HeldBytes(_bytes_of(data, blocks, file), length)
        )
        return AvroChunk(shared, blocks, piece, reported - before)

    # Rows take several times the memory of columns, and packed bytes grow.
    share = (1 if shared.flat else 4) * (1 if shared.header.codec == "null" else 3)
    waiting, count = list[Block](), 0
    for block in blocks_in(data, shared.header):
        waiting.append(block)
        count += block.count
        if count >= _MOST_RECORDS or _span(waiting, file)[1] * share >= file.limits.chunk_bytes:
            yield chunk(waiting)
            waiting, count = [], 0
    if waiting:
        yield chunk(waiting)

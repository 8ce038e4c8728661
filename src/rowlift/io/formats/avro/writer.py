"""Writes Avro. Workers encode and compress whole blocks."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from functools import partial
from hashlib import blake2b
from io import BytesIO
from pickle import PickleBuffer
from typing import Any

import pyarrow as pa
from pyarrow import types

from rowlift.io.files.output_file import OutputFile
from rowlift.io.formats.arrow.arrays import weight_of
from rowlift.io.formats.arrow.batches import Columns
from rowlift.io.formats.arrow.fitting import fitted_batch, fitted_schema
from rowlift.io.formats.arrow.sink import ArrowSink, ContainerFormat
from rowlift.io.formats.arrow.to_python import cast_to, rows_of
from rowlift.io.formats.arrow.types import counter_of, moment_of, rewritten, types_within
from rowlift.io.formats.avro.container import SYNC_BYTES, Header, blocks_in, read_header
from rowlift.io.formats.avro.schemas import avro_schema, in_avro
from rowlift.model.errors import Place, RunError
from rowlift.model.extras import needs_extra
from rowlift.model.flow import Shape
from rowlift.model.specs import MIB

with needs_extra("avro"):
    import fastavro

_CODECS = {"gzip": "deflate", "zstd": "zstandard", "bz2": "bzip2", "xz": "xz", "none": "null"}
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_BLOCK_BYTES = MIB


def _header(codec: str, fitted: pa.Schema) -> Header:
    schema = json.dumps(avro_schema(fitted), separators=(",", ":")).encode()
    # The marker is not random, so that equal records give equal bytes.
    return Header(schema, codec, blake2b(schema, digest_size=SYNC_BYTES).digest())


def _blocks(codec: str, columns: Columns) -> PickleBuffer:
    batch = fitted_batch(columns, in_avro)
    header = _header(codec, batch.schema)
    # Both libraries are given dates and times as the numbers that Avro stores.
    arrays = [
        cast_to(rewritten(it.type, lambda kind: counter_of(kind) if moment_of(kind) else kind), it)
        for it in batch.columns
    ]
    batch = pa.RecordBatch.from_arrays(arrays, names=batch.schema.names)
    step = max(len(batch) * _BLOCK_BYTES // (sum(map(weight_of, arrays)) + 1), 1)
    pieces = (batch[start : start + step] for start in range(0, len(batch), step))
    return PickleBuffer(b"".join(header.block(len(it), _encoded(it)) for it in pieces))


def _encoded(batch: pa.RecordBatch) -> bytes:
    data = BytesIO()
    if any(types.is_nested(it) or types.is_decimal(it) for it in batch.schema.types):
        fastavro.writer(data, avro_schema(batch.schema), rows_of(batch))
    else:
        import polars as pl

        pl.DataFrame(batch).write_avro(data, name="Record")
    data.seek(0)
    whole = data.getvalue()
    blocks = blocks_in(data, read_header(data, len(whole)))
    return b"".join([whole[it.start : it.start + it.size] for it in blocks])


def _check_names(names: Iterable[str], output: str) -> None:
    for name in names:
        if not _NAME.fullmatch(name):
            fix = "rename it to ASCII letters, digits and underscores, with no digit first"
            raise RunError(f'Avro does not allow the field name "{name}"', fix, Place(output))


class _Writer:
    def __init__(
        self, codec: str, output: str, write: Callable[[Any], object], schema: pa.Schema
    ) -> None:
        fitted = fitted_schema(schema, in_avro)
        records = filter(types.is_struct, types_within(pa.struct(list(fitted))))
        _check_names((field.name for kind in records for field in kind), output)
        write(_header(codec, fitted).encoded())
        self._write = write

    def add(self, blocks: Any) -> None:
        self._write(blocks)

    def close(self) -> None:
        """A file has no footer."""


def write(file: OutputFile, shape: Shape) -> ArrowSink:
    _check_names(shape.columns if shape.fixed else (), file.name)
    codec = _CODECS[file.options.compression or "gzip"]
    container = ContainerFormat(partial(_blocks, codec), partial(_Writer, codec, file.name))
    return ArrowSink(file, shape, container)

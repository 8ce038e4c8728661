"""A query on a DuckDB file, which is opened read-only."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import replace

from rowlift.io.connectors.sql.database import Name
from rowlift.io.connectors.sql.rows import Heading
from rowlift.io.connectors.sql.source import Chunks, SqlReader, reading
from rowlift.io.connectors.sql.text_rows import TextChunk
from rowlift.io.files.input_file import HeldBytes
from rowlift.io.formats.cell_grid import Texts
from rowlift.model import secrets
from rowlift.model.errors import Place, RunError
from rowlift.model.types import Type, json_type

if TYPE_CHECKING:
    import polars as pl

_BUSY_SECONDS = 20
_BATCH_ROWS = 8192
_KINDS = {
    **dict.fromkeys(("smallint", "utinyint"), "short"),
    **dict.fromkeys(("integer", "usmallint"), "int"),
    **dict.fromkeys(("bigint", "uinteger"), "long"),
    **dict.fromkeys(("ubigint", "hugeint", "uhugeint", "bignum"), "big_integer"),
    **dict.fromkeys(("timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"), "datetime"),
    **{it: it for it in ("boolean", "float", "double", "date", "time")},
    "tinyint": "byte",
    "blob": "bytes",
}
_SPELLINGS = {
    "boolean": "CASE {} WHEN true THEN 't' WHEN false THEN 'f' END",
    "bytes": "hex({})",
    **dict.fromkeys(("any", "array", "record"), "to_json({})::VARCHAR"),
}


class _Chunk(TextChunk, frozen=True):
    """A chunk whose `data` is an Arrow IPC stream."""

    def only(self, lines: Sequence[int]) -> Self:
        import pyarrow as pa

        from rowlift.io.formats.arrow.arrays import packed, unpacked
        from rowlift.io.formats.arrow.from_python import array_of

        (batch,) = unpacked(self.data.data).to_batches()
        data = packed(batch.take(array_of(pa.int64(), lines)))
        return replace(self, data=HeldBytes(data, len(data)), height=len(lines))

    def texts(self) -> list[Texts]:
        from rowlift.io.formats.arrow.arrays import unpacked

        return [it.to_pylist() for it in unpacked(self.data.data).columns]

    def series(self) -> list[pl.Series]:
        import polars as pl

        return pl.read_ipc_stream(self.data.read()).get_columns()


class DuckDBReader(SqlReader):
    def __init__(self, path: str) -> None:
        self._path, self.locked_file = path, os.path.realpath(path)

    @contextmanager
    def connected(self) -> Iterator[None]:
        from rowlift.io.connectors.sql.duckdb_file import connect, failures

        fix = "check the path, and that the query is one SELECT"
        with (
            reading(self._path, "close the program that has the file open, then run again"),
            failures(self._path, fix),
            closing(connect(self._path, _BUSY_SECONDS, read_only=True)) as self._connection,
        ):
            yield

    def heading(self, query: str) -> Heading:
        statements = self._connection.extract_statements(query)
        if [it.type.name for it in statements] != ["SELECT"]:
            raise RunError("the query is not one SELECT", "give just one", Place(self._path))
        relation = self._connection.sql(query)
        names = tuple(relation.columns)
        types = {name: _declared(it, name) for name, it in zip(names, relation.types, strict=True)}
        return Heading(secrets.redact(self._path), names, types)

    def is_unique(self, table: Name, column: str) -> bool:
        from rowlift.io.connectors.sql.duckdb import constraints_of

        return [self.quoted(column)] in constraints_of(self._connection, table).unique

    def chunks(self, query: str, heading: Heading, most_bytes: int) -> Chunks:
        from rowlift.io.formats.arrow.arrays import packed

        texts = (
            _SPELLINGS.get(heading.types[name].kind, "{}::VARCHAR").format(f"#{at}") + f" AS c{at}"
            for at, name in enumerate(heading.names, 1)
        )
        result = self._connection.sql(f"SELECT {', '.join(texts)} FROM ({query})")
        for batch in result.to_arrow_reader(_BATCH_ROWS):
            step = max(len(batch) * most_bytes // max(batch.nbytes, 1), 1)
            for piece in (batch[start : start + step] for start in range(0, len(batch), step)):
                data = packed(piece)
                yield _Chunk(heading, HeldBytes(data, len(data)), len(piece), len(data))


def _declared(of: Any, name: str) -> Type:
    if str(of) == "JSON":
        return json_type(name)
    if of.id == "decimal":
        return Type("decimal", **dict(of.children))
    if of.id == "timestamp with time zone":
        return Type("datetime", zone="UTC")
    if of.id in ("list", "array"):
        return Type("array", item=_item(of.children[0][1]))
    if of.id == "struct":
        return Type("record", fields=tuple((key, _item(it)) for key, it in of.children))
    if of.id in ("map", "union", "variant"):
        return json_type()
    return Type(_KINDS.get(of.id, "string"), nanos=of.id == "timestamp_ns")


def _item(of: Any) -> Type:
    """The type of a value within a list or a struct, which are read as JSON."""
    declared = _declared(of, "")
    if declared.kind in ("date", "time", "datetime", "bytes"):
        return Type("string")
    return {"decimal": Type("double"), "any": json_type()}.get(declared.kind, declared)

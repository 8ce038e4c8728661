"""A query on Postgres, streamed by COPY in a read-only transaction."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from rowlift.io.connectors.sql import json_arrays
from rowlift.io.connectors.sql.database import Name
from rowlift.io.connectors.sql.postgres_chunks import CopyChunk
from rowlift.io.connectors.sql.postgres_link import PostgresLink
from rowlift.io.connectors.sql.postgres_types import Base, Types
from rowlift.io.connectors.sql.rows import Heading
from rowlift.io.connectors.sql.source import Chunks, SqlReader, reading
from rowlift.io.files.input_file import HeldBytes
from rowlift.model.errors import Place, RunError
from rowlift.model.types import Type, json_type

if TYPE_CHECKING:
    from psycopg import Column

_SETTINGS = (
    "SET TRANSACTION READ ONLY; SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = iso_8601;"
    " SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex"
)
_KINDS = {
    "bool": "boolean",
    "int2": "short",
    "int4": "int",
    "int8": "long",
    "float4": "double",
    "float8": "double",
    "numeric": "decimal",
    "date": "date",
    "time": "time",
    "timestamp": "datetime",
    "timestamptz": "datetime",
    "bytea": "bytes",
    "json": "any",
    "jsonb": "any",
}
_ITEM_KINDS = {"numeric": "double", "bytea": "string", "date": "string", "time": "string"}
_ITEM_KINDS |= {"timestamp": "string", "timestamptz": "string"}
"""An array is read as JSON, which has no timestamp types."""


_UNIQUE = """
    SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
    WHERE indrelid = to_regclass(%s) AND attname = %s
      AND indisunique AND indnkeyatts = 1 AND indpred IS NULL
"""


class PostgresReader(SqlReader):
    def __init__(self, url: str) -> None:
        self._link = PostgresLink(url)

    @contextmanager
    def connected(self) -> Iterator[None]:
        link = self._link
        with reading(link.label), link.failures(), closing(link.connect()) as self._connection:
            self._connection.execute(_SETTINGS)
            yield

    def heading(self, query: str) -> Heading:
        # Asking for binary results rules out a second statement.
        nothing, source = f"SELECT * FROM ({query}) q LIMIT 0".encode(), self._link.label
        if not (columns := self._connection.execute(nothing, binary=True).description):
            raise RunError("the query has no columns", "select at least one", Place(source))
        known = Types(self._connection)
        types = {it.name: _declared(it, known.base(it.type_code, -1)) for it in columns}
        return Heading(source, tuple(it.name for it in columns), types)

    def is_unique(self, table: Name, column: str) -> bool:
        return self._connection.execute(_UNIQUE, [self.quoted(*table), column]).rowcount > 0

    def chunks(self, query: str, heading: Heading, most_bytes: int) -> Chunks:
        aliases = [f"c{at}" for at in range(len(heading.names))]
        chosen = map(_selected, aliases, map(heading.types.__getitem__, heading.names))
        statement = (
            f"COPY (SELECT {', '.join(chosen)} FROM ({query}) q({', '.join(aliases)})) TO STDOUT"
        )
        data, height = bytearray(), 0
        with self._connection.cursor().copy(statement.encode()) as copy:
            for line in copy:
                data += line
                height += 1
                if len(data) >= most_bytes:
                    yield CopyChunk(heading, HeldBytes(data, len(data)), height, len(data))
                    data, height = bytearray(), 0
        if data:
            yield CopyChunk(heading, HeldBytes(data, len(data)), height, len(data))


def _declared(column: Column, base: Base) -> Type:
    if base.form == "array":
        json = column.name if base.holds_json else None
        return Type("array", item=_item(base.parts[0]), json=json)
    kind = _KINDS.get(base.name, "string")
    if kind == "decimal" and 0 <= (column.scale or 0) <= (column.precision or 0):
        return Type(kind, precision=column.precision or 0, scale=column.scale or 0)
    if kind == "any":
        return json_type(column.name)
    return Type(kind, zone="UTC" if base.name == "timestamptz" else "")


def _item(base: Base) -> Type:
    if base.form == "composite":
        return Type("record", fields=tuple(zip(base.names, map(_item, base.parts), strict=True)))
    if base.form == "array":
        return Type("array", item=_item(base.parts[0]))
    kind = _ITEM_KINDS.get(base.name) or _KINDS.get(base.name, "string")
    return json_type() if kind == "any" else Type(kind)


def _selected(column: str, declared: Type) -> str:
    if declared.kind != "array":
        return column
    return json_arrays.selected(column) if declared.json else f"to_json({column})"

"""A query on a SQLite file, which can change nothing in it."""

from __future__ import annotations

import marshal
import pickle
import sqlite3
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rowlift import secrets
from rowlift.connectors.sql.sink import is_being_written
from rowlift.connectors.sql.source import Heading, RowsChunk, statement_of
from rowlift.connectors.sql.sqlite import affinity_of
from rowlift.model.errors import Place, RunError
from rowlift.model.specs import Limits
from rowlift.model.types import Type

if TYPE_CHECKING:
    from rowlift.columns import Column

_FETCH_BYTES = 64 << 10
_BUSY_SECONDS = 20
_KINDS = {"INTEGER": "long", "REAL": "double", "TEXT": "string"}


class _Chunk(RowsChunk, frozen=True):
    """Its data is a list of marshalled lists of rows."""

    def cells(self) -> list[Sequence[Any]]:
        return [row for piece in self.data for row in marshal.loads(piece)]

    def columns(self) -> list[Column]:
        from rowlift.columns import column_of

        return [column_of(list(values)) for values in zip(*self.cells(), strict=True)]


def read(path: str, query: str, limits: Limits) -> Generator[Any, None, None]:
    file = Path(path).resolve()
    try:
        # Read-only, it could not undo what a killed writer left, and so could not read at all.
        address = f"{file.as_uri()}?mode=rw"
        opened = sqlite3.connect(address, _BUSY_SECONDS, uri=True, check_same_thread=False)
        with closing(opened) as connection:
            # Only a SELECT makes a view, and a view tells the declared types of its columns.
            connection.execute(f"CREATE TEMP VIEW rowlift_query AS {statement_of(query)}")
            connection.execute("PRAGMA query_only = ON")
            declared = connection.execute("PRAGMA temp.table_info(rowlift_query)").fetchall()
            cursor = connection.execute(query)
            names = tuple(it[0] for it in cursor.description)
            types = {
                name: Type(kind)
                for name, (_, _, spelt, *_) in zip(names, declared, strict=True)
                if (kind := "bytes" if spelt == "BLOB" else _KINDS.get(affinity_of(spelt)))
            }
            yield (heading := Heading(secrets.redact(path), names, types))
            chunks = _chunks(cursor, heading, limits.chunk_bytes)
            for chunk in chunks:
                if is_being_written(str(file)):
                    yield from _read_ahead(chunk, chunks)
                else:
                    yield chunk
    except (sqlite3.Error, OSError) as error:
        fix = "check the path, and that the query is one SELECT"
        raise RunError(f"cannot read: {error}", fix, Place(path)) from None


def _chunks(cursor: sqlite3.Cursor, heading: Heading, most: int) -> Iterator[_Chunk]:
    pieces: list[bytes] = []
    size = height = 0
    count = 1
    while rows := cursor.fetchmany(count):
        pieces.append(piece := marshal.dumps(rows))
        size, height = size + len(piece), height + len(rows)
        count = max(min(2 * count, count * min(_FETCH_BYTES, most) // len(piece)), 1)
        if size >= most:
            yield _Chunk(heading, pieces, height, size)
            pieces, size, height = [], 0, 0
    if pieces:
        yield _Chunk(heading, pieces, height, size)


def _read_ahead(first: _Chunk, rest: Iterator[_Chunk]) -> Iterator[_Chunk]:
    """An open query would keep a writer of the same file waiting, so it is finished first."""
    with tempfile.TemporaryFile() as spool:
        count = 0
        for chunk in rest:
            pickle.dump(chunk, spool)
            count += 1
        spool.seek(0)
        yield first
        for _ in range(count):
            yield pickle.load(spool)

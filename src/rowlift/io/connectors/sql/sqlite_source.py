"""A query on a SQLite file, which can change nothing in it."""

from __future__ import annotations

import marshal
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import replace

from rowlift.io.connectors.sql.database import Name
from rowlift.io.connectors.sql.rows import Heading, RowsChunk, not_utf8
from rowlift.io.connectors.sql.source import Chunks, SqlReader
from rowlift.io.connectors.sql.sqlite import affinity_of
from rowlift.model import secrets
from rowlift.model.errors import Place, RunError
from rowlift.model.types import Type

if TYPE_CHECKING:
    from rowlift.model.columns import Column

_FETCH_BYTES = 64 << 10
_BUSY_SECONDS = 20
_UNIQUE = """
    SELECT 1 FROM pragma_table_info(:t) WHERE pk GROUP BY pk > 0 HAVING count(*) = 1 AND name = :c
    UNION SELECT 1 FROM pragma_index_list(:t) list, pragma_index_info(list.name) part
    WHERE list.[unique] AND NOT list.partial
    GROUP BY list.name HAVING count(*) = 1 AND part.name = :c
"""
_KINDS = {"INTEGER": "long", "REAL": "double", "TEXT": "string"}
_USUAL = {"BOOL": "long", "DATE": "string", "TIME": "string", "NUM": "double", "DEC": "double"}
"""The default kind for a type that SQLite lacks, by a word in the type's name."""


class _Chunk(RowsChunk, frozen=True):
    """A chunk whose `data` is a list of marshalled lists of rows."""

    suspect: bool
    """Whether the chunk may hold text that is not UTF-8, which `_text` wraps in a tuple."""

    def _rows(self) -> list[Sequence[Any]]:
        return [row for piece in self.data for row in marshal.loads(piece)]

    def only(self, lines: Sequence[int]) -> Self:
        rows = list(map(self._rows().__getitem__, lines))
        return replace(self, data=[marshal.dumps(rows)], height=len(rows))

    def cells(self) -> list[Sequence[Any]]:
        rows = self._rows()
        if self.suspect:
            return [[not_utf8(*it) if type(it) is tuple else it for it in row] for row in rows]
        return rows

    def columns(self) -> list[Column] | None:
        from rowlift.model.columns import column_of

        if self.suspect:
            return None
        return [column_of(list(values)) for values in zip(*self.cells(), strict=True)]

    def may_be_unreadable(self) -> bool:
        return self.suspect


def _text(data: bytes) -> str | tuple[bytes]:
    """Decode text. Bad text is wrapped in a tuple, which marshals and differs from a BLOB."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return (data,)


class SQLiteReader(SqlReader):
    def __init__(self, path: str) -> None:
        self._path, self.locked_file = path, os.path.realpath(path)

    @contextmanager
    def connected(self) -> Iterator[None]:
        try:
            # Open read-write: a read-only connection cannot roll back a killed writer's journal.
            address = f"{Path(self._path).resolve().as_uri()}?mode=rw"
            opened = sqlite3.connect(
                address, timeout=_BUSY_SECONDS, uri=True, check_same_thread=False
            )
            with closing(opened) as self._connection:
                yield
        except (sqlite3.Error, OSError) as error:
            fix = "check the path, and that the query is one SELECT"
            raise RunError(f"cannot read: {error}", fix, Place(self._path)) from None

    def heading(self, query: str) -> Heading:
        execute = self._connection.execute
        # Only a SELECT makes a view, and a view tells the declared types of its columns.
        execute(f"CREATE TEMP VIEW rowlift_query AS {query}")
        execute("PRAGMA query_only = ON")
        declared = execute("PRAGMA temp.table_info(rowlift_query)").fetchall()
        # The view has other names for repeated columns, so the query is asked too.
        self._started = query, execute(query)
        names = tuple(it[0] for it in self._started[1].description)
        spellings = zip(names, (it[2] for it in declared), strict=True)
        types = {name: it for name, spelt in spellings if (it := _declared(spelt))}
        return Heading(secrets.redact(self._path), names, types)

    def is_unique(self, table: Name, column: str) -> bool:
        return bool(self._connection.execute(_UNIQUE, {"t": table[0], "c": column}).fetchall())

    def bound(self, text: str, is_number: bool) -> str:
        return text if is_number else f"'{text}'"

    def chunks(self, query: str, heading: Heading, most_bytes: int) -> Chunks:
        started, cursor = self._started
        if query != started:
            cursor.execute(query)
        pieces: list[bytes] = []
        size = height = 0
        count = 1
        while rows := _fetch(cursor, count):
            suspect = cursor.connection.text_factory is _text
            pieces.append(piece := marshal.dumps(rows))
            size, height = size + len(piece), height + len(rows)
            count = max(min(2 * count, count * min(_FETCH_BYTES, most_bytes) // len(piece)), 1)
            if size >= most_bytes:
                yield _Chunk(heading, pieces, height, size, suspect)
                pieces, size, height = [], 0, 0
        if pieces:
            yield _Chunk(heading, pieces, height, size, suspect)


def _declared(spelt: str) -> Type | None:
    affinity = affinity_of(spelt)
    if kind := "bytes" if spelt.upper() == "BLOB" else _KINDS.get(affinity):
        return Type(kind)
    usual = next((kind for word, kind in _USUAL.items() if word in spelt.upper()), None)
    return Type("any", usual=usual) if usual else None


def _fetch(cursor: sqlite3.Cursor, count: int) -> list[Any]:
    """Fetch rows with the driver's fast decoding, and switch to `_text` only if that fails."""
    rows: list[Any] = []
    try:
        # Unlike `fetchmany`, this keeps the rows before a failure.
        rows.extend(islice(cursor, count))
    except sqlite3.OperationalError as error:
        if not str(error).startswith("Could not decode to UTF-8"):
            raise
        # The cursor is still on the row that failed.
        cursor.connection.text_factory = _text
        rows += cursor.fetchmany(count - len(rows))
    return rows

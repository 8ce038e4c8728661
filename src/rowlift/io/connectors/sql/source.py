"""A table or a query as a source, and what a database supplies for that."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any

from rowlift.io.connectors.sql.cursor import Cursor, Value
from rowlift.io.connectors.sql.database import Name, quoted
from rowlift.io.connectors.sql.parameters import Config
from rowlift.io.connectors.sql.rows import Heading, RowsChunk
from rowlift.io.connectors.sql.session import is_being_written
from rowlift.io.files.spool import Spool
from rowlift.model.delivery import Outage
from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Chunk, Position, Sample, Wanted
from rowlift.model.specs import MIB, Limits
from rowlift.model.types import Row

_MOST_SAMPLED_CHUNKS = 8

Chunks = Generator[RowsChunk, None, None]
Read = tuple[RowsChunk, Position]
"""A chunk, and how it moves the cursor."""


class SqlReader:
    """One connection, which can change nothing in the database."""

    locked_file: str | None = None
    """The database's real path, if an open query would block a writer."""

    def connected(self) -> AbstractContextManager[None]:
        """Hold the connection, and turn the client's errors into RunError."""
        raise NotImplementedError

    def heading(self, query: str) -> Heading:
        """The query's columns. Fails unless it is one SELECT, which may be put in brackets."""
        raise NotImplementedError

    def chunks(self, query: str, heading: Heading, most_bytes: int) -> Chunks:
        raise NotImplementedError

    def is_unique(self, table: Name, column: str) -> bool:
        """Whether a primary key or a unique index covers just this column."""
        raise NotImplementedError

    def quoted(self, *name: str) -> str:
        return quoted(*name)

    def bound(self, text: str, is_number: bool) -> str:
        """The literal for a number, or for a date or a time in ISO 8601, to compare a cursor to."""
        return f"'{text}'"


@contextmanager
def reading(label: str, fix: str = "check the server, then run again") -> Iterator[None]:
    """A query cannot go on from where it was cut off, so an outage ends the run."""
    try:
        yield
    except Outage as outage:
        fix = "check the credentials" if outage.denied else fix
        raise RunError(f"cannot read: {outage.cause}", fix, Place(label)) from None


class QuerySource:
    def __init__(self, reader: SqlReader, table: Name, config: Config, limits: Limits) -> None:
        """`table` is empty if the parameters give a query."""
        self._reader, self._table, self._config = reader, table, config
        self.incremental = "cursor" in config
        self._saved: Mapping[str, bytes] = {}
        self._reached: Callable[[Position], None] = lambda position: None
        self._items = self._read(limits.chunk_bytes)
        self._held: list[Read] = []

    def resume(self, saved: Mapping[str, bytes], reached: Callable[[Position], None]) -> bool:
        self._saved, self._reached = saved, reached
        return True

    def _read(self, most_bytes: int) -> Generator[Any, None, None]:
        """Gives a heading, then each `Read`. It owns the connection."""
        reader, ahead = self._reader, None
        query = self._config.get("query") or f"SELECT * FROM {reader.quoted(*self._table)}"
        query = query.strip().rstrip("; \t\r\n") + "\n"
        with reader.connected():
            heading = reader.heading(query)
            for name in heading.names:
                if heading.names.count(name) > 1:
                    cause = f'the query has more than one column "{name}"'
                    raise RunError(cause, "give each its own name with AS", Place(heading.source))
            if cursor := self._cursor(heading):
                cursor.check(partial(self._highest_row, query, heading, cursor.column))
                query = self._from_cursor(query, cursor)
            yield heading
            chunks = reader.chunks(query, heading, most_bytes)
            with closing(chunks):
                for read in cursor.new_rows(chunks) if cursor else ((it, {}) for it in chunks):
                    if not ahead and reader.locked_file and is_being_written(reader.locked_file):
                        ahead = Spool[Read]()
                    if ahead:
                        ahead.add(read)
                    else:
                        yield read
        if ahead:
            yield from ahead.drain()

    def _cursor(self, heading: Heading) -> Cursor | None:
        def is_unique(column: str) -> bool:
            return bool(self._table) and self._reader.is_unique(self._table, column)

        return Cursor(self._config, heading, self._saved, is_unique) if self.incremental else None

    def _from_cursor(self, query: str, cursor: Cursor) -> str:
        column, where = self._reader.quoted(cursor.column), ""
        if cursor.start is not None:
            where = f"WHERE {column} >= {self._bound(cursor.start)} OR {column} IS NULL"
        return f"SELECT * FROM ({query}) rowlift_rows {where} ORDER BY {column}\n"

    def _highest_row(
        self, query: str, heading: Heading, name: str, most: Value | None
    ) -> Sequence[Any] | None:
        column = self._reader.quoted(name)
        test = "IS NOT NULL" if most is None else f"<= {self._bound(most)}"
        order = f"ORDER BY {column} DESC LIMIT 1"
        query = f"SELECT * FROM ({query}) rowlift_rows WHERE {column} {test} {order}\n"
        chunks = list(self._reader.chunks(query, heading, MIB))
        return chunks[0].cells()[0] if chunks else None

    def _bound(self, value: Value) -> str:
        """A cursor's value is spelled in a way that needs no escaping."""
        return self._reader.bound(str(value), type(value) is Decimal)

    def probe(self, wanted: Wanted) -> Sample:
        heading: Heading = next(self._items)
        rows: list[Row] = []
        while len(rows) < wanted.sample_rows and len(self._held) < _MOST_SAMPLED_CHUNKS:
            if (read := next(self._items, None)) is None:
                break
            self._held.append(read)
            rows += read[0].decode(False).records[: wanted.sample_rows - len(rows)]
        return Sample(heading.source, heading.names, heading.types, rows)

    def chunks(self) -> Iterator[Chunk | Sample]:
        # Fetch one more chunk first, so that a query that must not stay open ends before any write.
        self._held += islice(self._items, 1)
        while read := self._held.pop(0) if self._held else next(self._items, None):
            chunk, position = read
            yield chunk
            if position:
                self._reached(position)

    def ack(self, count: int) -> None:
        """The position is saved with each commit, so the database is told nothing."""

    def close(self) -> None:
        # While another thread is fetching, the connection closes once that thread lets go of it.
        if not self._items.gi_running:  # type: ignore[attr-defined]
            self._items.close()

"""Reading the stream and the logs: a page in order of time, or what was stored after a row.

Both tables have `id`, `time` and `device`, and are indexed by time and by device and time.
"""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from msgspec import Struct

from rowlift.io.store.content import EARLIEST, LATEST
from rowlift.model.errors import RowliftError
from rowlift.model.specs import MIB

MOST_ROWS = 10_000
PAGE_BYTES = 16 * MIB
"""A page ends early once it is this large."""
QUERY_SECONDS = 10.0

_TAIL_ROWS = 1000
_TAIL_BYTES = MIB

Position = tuple[int, int]
"""A row's time and id."""


class QueryError(RowliftError):
    """What was asked is wrong, or is too much."""


class Span(Struct, frozen=True):
    """Times from `first` to `last`, both included. It is empty if they are the wrong way round."""

    first: int = EARLIEST
    last: int = LATEST

    def within(self, first: int = EARLIEST, last: int = LATEST) -> Span:
        first, last = max(first, self.first), min(last, self.last)
        return Span(first, last) if first <= last else Span(1, 0)


class Selection(Struct, frozen=True):
    """Which rows, and how each is shown. The SQL in it is ours, and users' values are bound."""

    table: str
    columns: str
    show: Callable[..., bytes]
    """Makes JSON of a row's time, device and `columns`."""
    devices: Sequence[str] = ()
    """All of them if empty."""
    span: Span = Span()
    condition: str = "1"
    values: dict[str, Any] = {}

    def source(self, *, indexed: bool = True) -> tuple[str, dict[str, Any]]:
        """The FROM and WHERE clauses with their values, but for the span."""
        devices = {f"device{number}": it for number, it in enumerate(self.devices)}
        index = f"INDEXED BY {self.table}_by_{'device' if devices else 'time'}"
        sql = f"FROM {self.table} {index if indexed else 'NOT INDEXED'} WHERE ({self.condition})"
        if devices:
            sql += f" AND device IN ({', '.join(f':{name}' for name in devices)})"
        return sql, self.values | devices


class Page(Struct, frozen=True):
    items: list[bytes]
    last: Position | None = None
    """Where to go on from, or None at the end."""


class Tail(Struct, frozen=True):
    items: list[tuple[int, bytes]]
    reached: int
    """The id to go on from."""
    more: bool = False
    missed: int = 0
    """Rows before these, of any device, that expired unread."""


def page(
    connection: sqlite3.Connection,
    selection: Selection,
    limit: int,
    after: Position | None = None,
    *,
    newest_first: bool = False,
) -> Page:
    """Rows of equal time stand in the order in which they were stored."""
    items: list[bytes] = []
    size = 0
    with time_limit(connection):
        for sql, values in page_statements(selection, limit + 1, after, newest_first):
            with closing(connection.execute(sql, values)) as rows:
                for row in rows:
                    if len(items) == limit or size >= PAGE_BYTES:
                        return Page(items, after)
                    items.append(item := selection.show(*row[1:]))
                    size += len(item)
                    after = row[1], row[0]
    return Page(items)


def page_statements(
    selection: Selection, limit: int, after: Position | None, newest_first: bool
) -> Iterator[tuple[str, dict[str, Any]]]:
    """The rest of the cursor's own instant comes first, in a statement of its own.

    Given `(time, id) > (?, ?)`, SQLite seeks by time alone, and a whole batch may share one.
    """
    source, values = selection.source()
    start = f"SELECT id, time, device, {selection.columns} {source} AND "
    beyond, order = ("<", "DESC") if newest_first else (">", "ASC")
    by_id = f"id {order} LIMIT :limit"
    span, values = selection.span, values | {"limit": limit}
    if after:
        time, row = after
        if span.first <= time <= span.last:
            sql = f"{start}time = :time AND id {beyond} :id ORDER BY {by_id}"
            yield sql, values | {"time": time, "id": row}
        span = span.within(last=time - 1) if newest_first else span.within(first=time + 1)
    sql = f"{start}time BETWEEN :first AND :last ORDER BY time {order}, {by_id}"
    yield sql, values | {"first": span.first, "last": span.last}


def newest(connection: sqlite3.Connection, selection: Selection) -> bytes | None:
    """Unlike a page of one, it does not search on to learn whether there is another."""
    ((sql, values),) = page_statements(selection, 1, None, newest_first=True)
    with time_limit(connection):
        rows = connection.execute(sql, values).fetchall()
    return selection.show(*rows[0][1:]) if rows else None


def last_id(connection: sqlite3.Connection, table: str) -> int:
    """Of all the rows that the table ever had."""
    row = connection.execute("SELECT seq FROM sqlite_sequence WHERE name = ?", (table,)).fetchone()
    return int(row[0]) if row else 0


def tail(connection: sqlite3.Connection, selection: Selection, after: int) -> Tail:
    """A bounded step, whatever the filter. Ids have no holes but those that expiry leaves."""
    end = last_id(connection, selection.table)
    (first,) = connection.execute(
        f"SELECT min(id) FROM {selection.table} WHERE id > ?", (after,)
    ).fetchone()
    if first is None:
        return Tail([], end, missed=max(end - after, 0))
    reached = min(end, first + _TAIL_ROWS - 1)
    source, values = selection.source(indexed=False)
    sql = f"SELECT id, time, device, {selection.columns} {source}"
    sql += " AND id BETWEEN :first AND :last ORDER BY id"
    items, size = [], 0
    with closing(connection.execute(sql, values | {"first": first, "last": reached})) as rows:
        for row in rows:
            items.append((row[0], item := selection.show(*row[1:])))
            if (size := size + len(item)) >= _TAIL_BYTES:
                reached = row[0]
                break
    return Tail(items, reached, reached < end, first - after - 1)


@contextmanager
def time_limit(connection: sqlite3.Connection) -> Iterator[None]:
    """A progress handler would wait for the GIL at each call, so a thread keeps the time."""
    done = threading.Event()

    def watch() -> None:
        wait = QUERY_SECONDS
        while not done.wait(wait):
            connection.interrupt()
            # Between two statements an interrupt does nothing.
            wait = 0.01

    watcher = threading.Thread(target=watch, name="rowlift-query", daemon=True)
    watcher.start()
    try:
        yield
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_INTERRUPT:
            raise
        raise QueryError(
            f"the query was stopped after {QUERY_SECONDS:g} seconds",
            "name a device, or ask for a shorter time",
        ) from None
    finally:
        done.set()
        watcher.join()

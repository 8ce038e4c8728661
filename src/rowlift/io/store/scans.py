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
    """A query is invalid, or asks for too much."""


class TimeSpan(Struct, frozen=True):
    """Times from `first` to `last`, both included. It is empty if `first` is later."""

    first: int = EARLIEST
    last: int = LATEST

    def within(self, first: int = EARLIEST, last: int = LATEST) -> TimeSpan:
        first, last = max(first, self.first), min(last, self.last)
        return TimeSpan(first, last) if first <= last else TimeSpan(1, 0)


class Selection(Struct, frozen=True):
    """Which rows to read, and how to show each. Users' values are bound, never put in the SQL."""

    table: str
    columns: str
    show: Callable[..., bytes]
    """Makes JSON of a row's time, device and `columns`."""
    devices: Sequence[str] = ()
    """The devices to select. Empty means all."""
    span: TimeSpan = TimeSpan()
    condition: str = "1"
    values: dict[str, Any] = {}

    def source(self, *, indexed: bool = True) -> tuple[str, dict[str, Any]]:
        """The FROM and WHERE clauses with their values, leaving out the time span."""
        devices = {f"device{number}": it for number, it in enumerate(self.devices)}
        index = f"INDEXED BY {self.table}_by_{'device' if devices else 'time'}"
        sql = f"FROM {self.table} {index if indexed else 'NOT INDEXED'} WHERE ({self.condition})"
        if devices:
            sql += f" AND device IN ({', '.join(f':{name}' for name in devices)})"
        return sql, self.values | devices


class Page(Struct, frozen=True):
    items: list[bytes]
    last: Position | None = None
    """The position from which the next page starts, or None at the end."""


class Tail(Struct, frozen=True):
    items: list[tuple[int, bytes]]
    reached: int
    """The id after which the next read starts."""
    more: bool = False
    missed: int = 0
    """How many earlier rows, of any device, expired unread."""


def page(
    connection: sqlite3.Connection,
    selection: Selection,
    limit: int,
    after: Position | None = None,
    *,
    newest_first: bool = False,
) -> Page:
    """Read a page by time. Rows of equal time are in the order in which they were stored."""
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
    """The newest row. Unlike a page of one, this does not search on for a second row."""
    ((sql, values),) = page_statements(selection, 1, None, newest_first=True)
    with time_limit(connection):
        rows = connection.execute(sql, values).fetchall()
    return selection.show(*rows[0][1:]) if rows else None


def last_id(connection: sqlite3.Connection, table: str) -> int:
    """The highest id that the table has ever had."""
    row = connection.execute("SELECT seq FROM sqlite_sequence WHERE name = ?", (table,)).fetchone()
    return int(row[0]) if row else 0


def tail(connection: sqlite3.Connection, selection: Selection, after: int) -> Tail:
    """Read a bounded number of rows after an id, whatever the filter. Gaps in ids are expiries."""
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
    """Interrupt slow queries from a thread. A progress handler would wait for the GIL each time."""
    done = threading.Event()

    def watch() -> None:
        wait = QUERY_SECONDS
        while not done.wait(wait):
            connection.interrupt()
            # Keep interrupting, since an interrupt between two statements does nothing.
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

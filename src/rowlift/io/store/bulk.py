"""Inserting many rows with few statements."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from functools import cache

_MOST_ROWS = 512


def insert_many(
    connection: sqlite3.Connection, into: str, width: int, values: Sequence[object]
) -> None:
    """`into` is such as `table (a, b)`, and `values` has `width` of them for each row.

    `executemany` gives up the GIL for every row, and beside a busy thread waits each time to get
    it back. Counts that are powers of two keep the prepared statements few.
    """
    done = 0
    while left := (len(values) - done) // width:
        rows = min(_MOST_ROWS, 1 << (left.bit_length() - 1))
        connection.execute(_statement(into, width, rows), values[done : done + rows * width])
        done += rows * width


@cache
def _statement(into: str, width: int, rows: int) -> str:
    # The whole transaction is undone on failure. OR FAIL spares SQLite from copying each page to a
    # temporary file so that it could undo this statement alone.
    return f"INSERT OR FAIL INTO {into} VALUES " + ",".join([f"({','.join('?' * width)})"] * rows)

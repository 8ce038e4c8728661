"""The store's tables, and the way from each released format to the next.

A change to any module's `TABLES` after a release needs a new `FORMAT` and an entry in `MIGRATIONS`.
"""

from __future__ import annotations

import sqlite3
from importlib import import_module

APPLICATION_ID = int.from_bytes(b"rwlf")
FORMAT = 2

MODULES = (
    "stream",
    "state",
    "logs",
    "locations",
    "queues",
    "pipelines",
    "devices",
    "positions",
    "step_state",
)  # fmt: skip
"""The modules here that have `TABLES`: SQL statements, each ending in a semicolon."""

MIGRATIONS: dict[int, str] = {
    2: """
ALTER TABLE state ADD COLUMN times BLOB NOT NULL DEFAULT x'';
ALTER TABLE state ADD COLUMN since INTEGER NOT NULL DEFAULT -9223372036854775808;
UPDATE state SET since = (strftime('%s', 'now') + 1) * 1000000000;
ALTER TABLE outbox ADD COLUMN siblings BLOB;
ALTER TABLE destinations ADD COLUMN pending BLOB;
CREATE TABLE pipelines (name TEXT PRIMARY KEY, description BLOB NOT NULL);
CREATE TABLE positions (
    subscription TEXT NOT NULL,
    part INTEGER NOT NULL,
    last INTEGER NOT NULL,
    records BLOB NOT NULL
);
CREATE INDEX positions_by_part ON positions (subscription, part, last);
CREATE TABLE step_state (
    owner TEXT NOT NULL,
    key BLOB NOT NULL,
    value,
    PRIMARY KEY (owner, key)
) WITHOUT ROWID;
""",
}
"""The statements that bring a store to each format from the one before."""


def upgrade(connection: sqlite3.Connection, found: int) -> None:
    """Bring the store to the current format, in the caller's transaction. An empty file is 0."""
    if found:
        scripts = [MIGRATIONS[version] for version in range(found + 1, FORMAT + 1)]
    else:
        scripts = [import_module(f"{__package__}.{name}").TABLES for name in MODULES]
    for script in scripts:
        _run(connection, script)
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT}")


def _run(connection: sqlite3.Connection, script: str) -> None:
    """Run a script inside the open transaction, which `executescript` would commit first."""
    statement = ""
    for piece in script.split(";"):
        statement += piece + ";"
        if sqlite3.complete_statement(statement):
            connection.execute(statement)
            statement = ""

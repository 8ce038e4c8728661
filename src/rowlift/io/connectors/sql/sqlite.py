"""SQLite as a sink's database. It takes any value in any column, so losses are foreseen here."""

from __future__ import annotations

import os
import re
import sqlite3
from binascii import a2b_base64
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import Any

from rowlift.io.connectors.sql.column_types import NESTED, column_type
from rowlift.io.connectors.sql.database import (
    OWN,
    Change,
    Load,
    Name,
    SqlColumn,
    SqlDatabase,
    SqlTable,
    definitions,
    quoted,
)
from rowlift.io.connectors.sql.fits import Fit, is_exact, is_exact_as_double
from rowlift.io.connectors.sql.sqlite_load import NATIVE, Loader, ValueBlock, as_real
from rowlift.io.formats.arrow.layout import Seen
from rowlift.model.delivery import Outage
from rowlift.model.errors import Invalid, Place, RunError

BUSY_SECONDS = 2.0
_COMMIT_ATTEMPTS = 10
_PASSING = ("BUSY", "LOCKED", "FULL", "IOERR", "NOMEM", "PROTOCOL")
_GENERATED = (2, 3)
"""The values of `hidden` for virtual and stored generated columns."""
_LOOKS_NUMERIC = re.compile(r"\s*[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\s*", re.ASCII)
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?", re.ASCII)
_TYPES = {"boolean": "BOOLEAN", "long": "INTEGER", "double": "REAL", "bytes": "BLOB"}
_AS_TEXT = {"string", "decimal", "date", "time", "datetime", *NESTED}


class SQLite(SqlDatabase):
    block, most_columns, has_json = ValueBlock, 2000, False

    def __init__(self, path: str) -> None:
        self.label = path
        self._open: sqlite3.Connection | None = None

    @property
    def _connection(self) -> sqlite3.Connection:
        assert self._open
        return self._open

    @contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorname", "").partition("_")[2].startswith(_PASSING):
                raise Outage(f"{self.label}: {error}") from None
            fix = "check the file, its permissions and the table"
            if "ON CONFLICT" in str(error):
                fix = "give the table a primary key or a unique index on just the key's columns"
            raise RunError(f"cannot write: {error}", fix, Place(self.label)) from None

    def exists(self) -> bool:
        return os.path.exists(self.label)

    def begin(self, *, replacing: bool) -> None:
        if self._open is None:
            os.makedirs(os.path.dirname(os.path.abspath(self.label)), exist_ok=True)
            self._open = sqlite3.connect(
                self.label, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            self.execute("PRAGMA synchronous = EXTRA")
            # Emptying a table must not cascade into others.
            self.execute(f"PRAGMA foreign_keys = {not replacing}")
        self._wait(BUSY_SECONDS)
        self.execute("BEGIN IMMEDIATE")
        # Do not wait to spill pages: while a reader blocks that, every row would wait for it.
        self._wait(0)

    def _wait(self, seconds: float) -> None:
        self.execute(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")

    def commit(self) -> None:
        self._wait(BUSY_SECONDS)
        # Readers can block the commit. Several short waits leave room for Ctrl-C.
        for left in reversed(range(_COMMIT_ATTEMPTS)):
            try:
                self.execute("COMMIT")
                return
            except sqlite3.OperationalError as error:
                if not left or error.sqlite_errorname != "SQLITE_BUSY":
                    raise

    def close(self) -> None:
        if self._open:
            with suppress(sqlite3.Error):
                self._open.close()
            self._open = None

    def execute(self, statement: str) -> Any:
        return self._connection.execute(statement)

    def describe(self, name: Name) -> SqlTable | None:
        ask = self._connection.execute
        about = "SELECT name, type, dflt_value, [notnull], hidden FROM pragma_table_xinfo(?)"
        if not (found := ask(about, name).fetchall()):
            return None
        own = "SELECT 1 FROM sqlite_master WHERE name = ? COLLATE NOCASE AND instr(sql, ?)"
        columns = {
            it: SqlColumn(it, spelt, default is not None, not_null)
            for it, spelt, default, not_null, hidden in found
            if not hidden
        }
        generated = tuple(it for it, *_, hidden in found if hidden in _GENERATED)
        return SqlTable(name, columns, bool(ask(own, (*name, OWN)).fetchall()), generated)

    def type_for(self, seen: Seen, *, in_key: bool = False) -> str:
        """A mixture gets no type, with which SQLite keeps each value as it is."""
        is_text = seen.kinds and seen.kinds <= _AS_TEXT
        return "TEXT" if is_text else _TYPES.get(column_type(seen).kind, "")

    def create(self, name: Name, types: dict[str, str], key: Sequence[str]) -> None:
        self.execute(f"CREATE TABLE {quoted(*name)} (/* {OWN} */ {definitions(types, key)})")

    def retype(self, table: SqlTable, change: Change) -> None:
        """Change types by copying the table.

        Only a new table is copied, as others may have indexes.
        """
        if change.is_new:
            name, old = quoted(*table.name), quoted(f"rowlift_{os.urandom(8).hex()}")
            self.execute(f"ALTER TABLE {name} RENAME TO {old}")
            before = {it.name: it.type for it in table.columns.values()}
            self.create(table.name, before | change.retyped, change.key)
            self.execute(f"INSERT INTO {name} SELECT * FROM {old}")
            self.execute(f"DROP TABLE {old}")

    def fit(self, column: SqlColumn, kind: str, seen: Seen) -> Fit | None:
        affinity = affinity_of(column.type)
        if kind == "bytes":
            return a2b_base64
        if affinity == "TEXT":
            return None
        if kind == "long" and affinity == "REAL" and not is_exact_as_double(seen):
            return _as_float
        if kind in NATIVE or affinity == "BLOB":
            return NATIVE.get(kind)
        number = _as_float if affinity == "REAL" else _as_number
        return number if kind == "decimal" else lambda cell: _as_text(cell, number)

    def insert(self, load: Load) -> None:
        Loader(self._connection, load).run()

    def keeps_as_text(self, column: SqlColumn, value: Any) -> bool:
        return isinstance(value, str)

    def present(self, load: Load, positions: Sequence[int]) -> set[int]:
        return Loader(self._connection, load).present(positions)

    def beside(self, table: Name, name: str, definition: str | None) -> str | None:
        if definition:
            self.execute(f"CREATE TABLE IF NOT EXISTS {name} ({definition})")
        return name if self.execute(f"PRAGMA table_info({name})").fetchall() else None


def affinity_of(declared: str) -> str:
    """A declared type's affinity, by the rules in SQLite's "Datatypes" page."""
    spelt = declared.upper()
    if "INT" in spelt:
        return "INTEGER"
    if re.search("CHAR|CLOB|TEXT", spelt):
        return "TEXT"
    if "BLOB" in spelt or not spelt:
        return "BLOB"
    return "REAL" if re.search("REAL|FLOA|DOUB", spelt) else "NUMERIC"


def _as_float(cell: str) -> float:
    if not is_exact(cell, number := as_real(cell)):
        raise Invalid.because("lossy", "it would round this number; make the column TEXT")
    return number


def _as_number(cell: str) -> int | float:
    exact = Decimal(cell)
    if exact.is_finite() and -(1 << 63) <= exact < 1 << 63:
        return int(exact) if exact == exact.to_integral_value() else _as_float(cell)
    if cell.lstrip("-").isdigit():
        raise Invalid.because("lossy", "this number has over 64 bits; make the column TEXT")
    return _as_float(cell)


def _as_text(cell: str, number: Fit) -> Any:
    if _PLAIN_NUMBER.fullmatch(cell):
        return number(cell)
    if _LOOKS_NUMERIC.fullmatch(cell):
        cause = "it would respell this text as a number; type the field, or make the column TEXT"
        raise Invalid.because("lossy", cause)
    return cell

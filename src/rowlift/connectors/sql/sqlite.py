"""SQLite as a sink's database. It takes any value in any column, so losses are foreseen here."""

from __future__ import annotations

import os
import re
import sqlite3
from binascii import a2b_base64
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from itertools import groupby, repeat
from math import isnan
from operator import itemgetter, length_hint
from typing import Any

from rowlift.connectors.sql.blocks import is_exact
from rowlift.connectors.sql.database import (
    OWN,
    Column,
    Fit,
    Load,
    Name,
    Table,
    definitions,
    listed,
    on_conflict,
    quoted,
)
from rowlift.model.delivery import Outage
from rowlift.model.errors import Invalid, Place, Problem, RunError

BUSY_SECONDS = 2.0
_COMMIT_ATTEMPTS = 10
_PASSING = ("BUSY", "LOCKED", "FULL", "IOERR", "NOMEM", "PROTOCOL")
_LOOKS_NUMERIC = re.compile(r"\s*[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\s*", re.ASCII)
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?", re.ASCII)
_TYPES = {
    "BOOLEAN": {"bool"},
    "INTEGER": {"int", "long"},
    "REAL": {"int", "float"},
    "BLOB": {"bytes"},
    "TEXT": {"text", "decimal", "huge", "json", "date", "time", "timetz", "datetime", "datetimetz"},
}


class SQLite:
    most_columns, ignores_case = 2000, True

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

    def begin(self, *, replacing: bool) -> None:
        if self._open is None:
            os.makedirs(os.path.dirname(os.path.abspath(self.label)), exist_ok=True)
            self._open = sqlite3.connect(
                self.label, BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            self.execute("PRAGMA synchronous = EXTRA")
            # Emptying a table must not cascade into others.
            self.execute(f"PRAGMA foreign_keys = {not replacing}")
        self._wait(BUSY_SECONDS)
        self.execute("BEGIN IMMEDIATE")
        # While someone reads, pages stay in memory, and each row would wait to write them out.
        self._wait(0)

    def _wait(self, seconds: float) -> None:
        self.execute(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")

    def commit(self) -> None:
        self._wait(BUSY_SECONDS)
        # Readers hold it up, and several short waits leave room for Ctrl-C.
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

    def execute(self, statement: str) -> object:
        return self._connection.execute(statement)

    def describe(self, name: Name) -> Table | None:
        ask = self._connection.execute
        found = ask("SELECT name, type, dflt_value FROM pragma_table_info(?)", name).fetchall()
        if not found:
            return None
        own = "SELECT 1 FROM sqlite_master WHERE name = ? COLLATE NOCASE AND instr(sql, ?)"
        columns = {it: Column(it, spelt, default is not None) for it, spelt, default in found}
        return Table(name, columns, bool(ask(own, (*name, OWN)).fetchall()))

    def objection(self, name: str) -> str | None:
        return "a column's name cannot have a NUL in it; rename the field" if "\0" in name else None

    def type_for(self, kinds: frozenset[str]) -> str:
        """A column with no type keeps each value as it is."""
        return next((spelt for spelt, held in _TYPES.items() if kinds and kinds <= held), "")

    def create(self, name: Name, types: dict[str, str], key: Sequence[str]) -> None:
        self.execute(f"CREATE TABLE {quoted(*name)} (/* {OWN} */ {definitions(types, key)})")

    def retype(self, table: Table, types: dict[str, str], key: Sequence[str], new: bool) -> None:
        """Only copying the table changes a type, and an older one may have indexes to lose."""
        if new:
            name, old = quoted(*table.name), quoted(f"rowlift_{os.urandom(8).hex()}")
            self.execute(f"ALTER TABLE {name} RENAME TO {old}")
            before = {it.name: it.type for it in table.columns.values()}
            self.create(table.name, before | types, key)
            self.execute(f"INSERT INTO {name} SELECT * FROM {old}")
            self.execute(f"DROP TABLE {old}")

    def widened(self, table: Table, column: Column, kinds: frozenset[str]) -> str:
        return column.type

    def empty(self, table: Table) -> None:
        self.execute(f"DELETE FROM {quoted(*table.name)}")

    def fit(self, column: Column, kind: str) -> Fit | None:
        affinity = affinity_of(column.type)
        if kind == "bytes":
            return a2b_base64
        if affinity == "TEXT":
            return None
        if kind == "long" and affinity == "REAL":
            return _as_float
        if kind in _NATIVE or affinity == "BLOB":
            return _NATIVE.get(kind)
        number = _as_float if affinity == "REAL" else _as_number
        return number if kind in ("decimal", "huge") else lambda cell: _as_text(cell, number)

    def insert(self, load: Load) -> None:
        columns = {index: load.column(index) for index in load.fields}
        positions: Sequence[int] = range(load.block.height)
        if load.refused:
            positions = [at for at in positions if at not in load.refused]
        given = load.given()
        runs = groupby(positions, given.__getitem__) if given else [(tuple(columns), positions)]
        for indexes, run in runs:
            chosen = list(run)
            cells: list[Iterable[Any]] = [columns[index] for index in indexes]
            if len(chosen) < load.block.height:
                cells = [map(columns[index].__getitem__, chosen) for index in indexes]
            self._insert(load, indexes, chosen, zip(*cells, strict=True) if cells else repeat(()))

    def _insert(
        self, load: Load, indexes: tuple[int, ...], positions: list[int], rows: Iterator[Any]
    ) -> None:
        names = [column.name for _, column in map(load.fields.__getitem__, indexes)]
        values = f"({listed(names)}) VALUES ({', '.join('?' * len(names))})"
        # OR ABORT overrides a table's own wish to ignore or replace a row without a word.
        statement = f"INSERT OR ABORT INTO {quoted(*load.table.name)} "
        statement += values + on_conflict(names, load.key) if names else "DEFAULT VALUES"
        # Each row is a statement, so a refused one is the last that was taken from the iterator.
        left = iter(positions)
        rest = map(itemgetter(1), zip(left, rows, strict=False))
        while True:
            try:
                self._connection.executemany(statement, rest)
                return
            except (sqlite3.IntegrityError, sqlite3.DataError) as error:
                if not self._connection.in_transaction:
                    raise
                position = positions[-1 - length_hint(left)]
                load.refused[position] = Problem(None, "refused", f"SQLite refused it: {error}")


def affinity_of(declared: str) -> str:
    """By the rules in SQLite's "Datatypes" page."""
    spelt = declared.upper()
    if "INT" in spelt:
        return "INTEGER"
    if re.search("CHAR|CLOB|TEXT", spelt):
        return "TEXT"
    if "BLOB" in spelt or not spelt:
        return "BLOB"
    return "REAL" if re.search("REAL|FLOA|DOUB", spelt) else "NUMERIC"


def _float(cell: str) -> float:
    if isnan(number := float(cell)):
        raise Invalid.because("lossy", "SQLite would turn NaN into null; give None in its place")
    return number


_NATIVE: dict[str, Fit] = {
    "int": int,
    "long": int,
    "float": _float,
    "bool": ("false", "true").index,
}


def _as_float(cell: str) -> float:
    if not is_exact(cell, number := _float(cell)):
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

"""Gets a block into Postgres: by COPY, halving under savepoints around the rows that it refuses.

Halving costs a few round trips for each refused row. So a small or much refused piece goes to a
loop in the server, which inserts one row at a time and costs the same however many are refused.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import msgspec
import psycopg
from psycopg.sql import Literal

from rowlift.io.connectors.sql import postgres_statements as statements
from rowlift.io.connectors.sql.database import Load, listed, quoted
from rowlift.io.connectors.sql.postgres_copy import lines_of
from rowlift.io.connectors.sql.postgres_types import Types
from rowlift.model.errors import Problem

_FEW_ROWS = 256
_MOST_FAILURES_IN_A_ROW = 16
_LOOP_ROWS = 5000
_ABOUT_A_ROW = ("21", "22", "23", "27", "44", "54", "P0")
"""SQLSTATE classes that blame a row: bad data, constraints, view checks, sizes and triggers."""
_FORBIDDEN = "42501"
"""The SQLSTATE of a missing grant, and also of a row that row security does not allow."""
_CHECKS_OF_A_ROW = ("ExecWithCheckOptions", "exec_stmt_raise")
"""The server's routines for a policy and for a RAISE. Unlike messages, they are not translated."""
_NO_COPY = ("0A000", "42809", _FORBIDDEN)
"""Errors that rule out COPY: a view, row security, or a role without temporary tables."""

Form = tuple[int, ...]
"""The fields that a record gives."""


class Loader:
    def __init__(self, connection: psycopg.Connection[Any], types: Types, load: Load) -> None:
        self._connection, self._types, self._load = connection, types, load
        self._names = [column.name for _, column in load.fields.values()]
        self._failures = 0

    def run(self) -> None:
        load = self._load
        self._refuse_characters()
        kept = load.kept()
        # Staging an upsert costs more than looping over a few rows.
        if not self._names or self._given or (load.key and len(kept) <= _FEW_ROWS):
            self._one_by_one(kept)
        elif kept:
            self._copy_or_halve(kept)

    def present(self, positions: Sequence[int]) -> set[int]:
        self._refuse_characters()
        kept = [at for at in positions if at not in self._load.refused]
        return self._each(kept, statements.probe)

    @cached_property
    def _given(self) -> list[tuple[int, ...]] | None:
        return self._load.given()

    @cached_property
    def _columns(self) -> dict[int, list[str | None]]:
        return {index: self._load.column(index) for index in self._load.fields}

    @cached_property
    def _data(self) -> bytes:
        load = self._load
        as_encoded = not load.values and len(load.fields) == len(load.block.fields)
        return bytes(load.block.data) if as_encoded else lines_of(self._columns.values())

    @cached_property
    def _lines(self) -> list[bytes]:
        return self._data.split(b"\n")

    def _refuse_characters(self) -> None:
        """Refuse rows with characters that the database lacks, as one would fail the batch."""
        types = self._types
        causes = {"\0": "Postgres cannot hold a NUL character"} if b"\0" in self._data else {}
        for it in sorted(types.lacking(self._data.decode())) if types.encoding != "UTF8" else ():
            causes[it] = f"the database's encoding, {types.encoding}, lacks U+{ord(it):04X}"
        for index, cells in self._columns.items() if causes else ():
            name = self._load.fields[index][0].name
            for at, cell in enumerate(cells):
                if cell and not causes.keys().isdisjoint(cell):
                    cause = next(causes[it] for it in cell if it in causes)
                    problem = Problem(name, "refused", f"{cause}; remove it")
                    self._load.refused.setdefault(at, problem)

    def _execute(self, statement: str) -> None:
        self._connection.execute(statement.encode())

    def _copy_or_halve(self, positions: Sequence[int]) -> None:
        whole = len(positions) == self._load.block.height
        hopeless = self._failures >= _MOST_FAILURES_IN_A_ROW
        if hopeless or (self._failures and len(positions) <= _FEW_ROWS):
            self._one_by_one(positions)
            return
        data = self._data if whole else b"\n".join([*map(self._lines.__getitem__, positions), b""])
        self._execute("SAVEPOINT rowlift")
        try:
            self._copy(data, positions)
        except psycopg.Error as error:
            if not (error.sqlstate or "").startswith(_ABOUT_A_ROW + _NO_COPY):
                raise
            self._execute("ROLLBACK TO rowlift; RELEASE rowlift")
            self._failures += _MOST_FAILURES_IN_A_ROW if error.sqlstate in _NO_COPY else 1
        else:
            self._execute("RELEASE rowlift")
            self._failures = 0
            return
        middle = len(positions) // 2
        for half in filter(None, (positions[:middle], positions[middle:])):
            self._copy_or_halve(half)

    def _copy(self, data: bytes, positions: Sequence[int]) -> None:
        load, older = self._load, []
        if load.key:
            self._execute(statements.stage(load))
        into = statements.STAGE if load.key else quoted(*load.table.name)
        statement = f"COPY {into} ({listed(self._names)}) FROM STDIN"
        with self._connection.cursor().copy(statement.encode()) as copy:
            copy.write(data)
        if load.newer_by:
            older = self._connection.execute(statements.drop_older(load).encode()).fetchall()
        if load.key:
            self._execute(statements.merge(load))
        load.older.update(positions[place - 1] for (place,) in older)

    def _one_by_one(self, positions: Sequence[int]) -> None:
        self._load.older |= self._each(positions, statements.insert)

    def _each(self, positions: Sequence[int], statement: Callable[[Load, Form], str]) -> set[int]:
        """Runs the statement for each record in the server, and gives those that it marked."""
        given, columns, marked = self._given, self._columns, set()
        for start in range(0, len(positions), _LOOP_ROWS):
            forms: dict[Form, int] = {}
            rows = {}
            for at in positions[start : start + _LOOP_ROWS]:
                indexes = given[at] if given else tuple(columns)
                form = forms.setdefault(indexes, len(forms))
                rows[at] = [at, form, *(columns[index][at] for index in indexes)]
            cases = [statement(self._load, form) for form in forms]
            notes = self._loop(cases, list(rows.values()), _FORBIDDEN)
            forbidden = {message: at for at, _, state, message in notes if state == _FORBIDDEN}
            for at in list(forbidden.values())[:_MOST_FAILURES_IN_A_ROW]:
                self._raise_if_denied(cases, rows[at])
            for at, column, state, message in notes:
                if state is None:
                    marked.add(at)
                else:
                    cause = f"Postgres refused it: {message} (SQLSTATE {state})"
                    self._load.refused[at] = Problem(column or None, "refused", cause)
        return marked

    def _raise_if_denied(self, cases: list[str], row: list[Any]) -> None:
        """Repeat a row with its error uncaught, to tell a missing grant from a check on the row."""
        try:
            with self._connection.transaction(force_rollback=True):
                self._loop(cases, [row])
        except psycopg.Error as error:
            if error.diag.source_function not in _CHECKS_OF_A_ROW:
                raise

    def _loop(self, cases: list[str], rows: list[list[Any]], *caught: str) -> list[Any]:
        # A block of code takes no parameters, so the rows go in and out through a setting.
        body = statements.loop(cases, [*(f"{it}000" for it in _ABOUT_A_ROW), *caught])
        ask, text = self._connection.execute, msgspec.json.encode(rows).decode()
        ask("SELECT set_config('rowlift.rows', %s, true) IS NULL", [text])
        self._execute(f"DO {Literal(body).as_string(self._connection)}")
        ((notes,),) = ask("SELECT current_setting('rowlift.rows')::json")
        return list(notes)

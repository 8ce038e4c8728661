"""Gets a block into Postgres: by COPY, halving under savepoints around the rows that it refuses.

Halving costs a few round trips for each refused row. So a small or much refused piece goes to a
loop in the server, which inserts one row at a time and costs the same however many are refused.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec
import psycopg
from psycopg.sql import Literal

from rowlift.connectors.sql.blocks import lines_of
from rowlift.connectors.sql.database import Load, listed, on_conflict, quoted
from rowlift.model.errors import Problem

_FEW_ROWS = 256
_MOST_FAILURES_IN_A_ROW = 16
_LOOP_ROWS = 5000
_ABOUT_A_ROW = ("21", "22", "23", "27", "44", "54", "P0")
"""Classes of SQLSTATE: bad data, constraints, checks of views, sizes, and what triggers raise."""
_NO_COPY = ("0A000", "42809")
"""Views and tables with row security take only INSERT."""
_STAGE = "pg_temp.rowlift_stage"
_PLACE = "rowlift_place_in_the_input"
_LOOP = """
#variable_conflict use_column
DECLARE
    rowlift_row json; rowlift_cells text[]; rowlift_refused json[] := '{{}}';
    rowlift_column text;
BEGIN
    FOR rowlift_row IN SELECT json_array_elements(current_setting('rowlift.rows')::json) LOOP
        rowlift_cells := ARRAY(SELECT json_array_elements_text(rowlift_row));
        BEGIN
            CASE rowlift_cells[2] {inserts} END CASE;
        EXCEPTION WHEN {conditions} THEN
            GET STACKED DIAGNOSTICS rowlift_column = COLUMN_NAME;
            rowlift_refused := rowlift_refused
                || json_build_array(rowlift_cells[1]::int, rowlift_column, SQLSTATE, SQLERRM);
        END;
    END LOOP;
    PERFORM set_config('rowlift.rows', to_json(rowlift_refused)::text, true);
END
"""


class Loader:
    def __init__(self, connection: psycopg.Connection[Any], load: Load) -> None:
        self._connection, self._load = connection, load
        self._table = quoted(*load.table.name)
        self._names = [column.name for _, column in load.fields.values()]
        self._failures = 0

    def run(self) -> None:
        load, height = self._load, self._load.block.height
        if b"\0" in self._data:
            self._refuse_nuls()
        kept: Sequence[int] = range(height)
        if load.refused:
            kept = [at for at in kept if at not in load.refused]
        # Staging an upsert costs more than looping over a few rows.
        if not self._names or self._given or (load.key and len(kept) <= _FEW_ROWS):
            self._one_by_one(kept)
        elif kept:
            self._copy_or_halve(kept)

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

    def _refuse_nuls(self) -> None:
        for index, cells in self._columns.items():
            name = self._load.fields[index][0].name
            problem = Problem(name, "refused", "Postgres cannot hold a NUL character; remove it")
            for at, cell in enumerate(cells):
                if cell and "\0" in cell:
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
            self._copy(data)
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

    def _copy(self, data: bytes) -> None:
        key, names = self._load.key, listed(self._names)
        if key:
            self._execute(
                f"CREATE TABLE {_STAGE} AS SELECT {names} FROM {self._table} WITH NO DATA;"
                f" ALTER TABLE {_STAGE} ADD {_PLACE} serial"
            )
        statement = f"COPY {_STAGE if key else self._table} ({names}) FROM STDIN"
        with self._connection.cursor().copy(statement.encode()) as copy:
            copy.write(data)
        if key:
            # One statement may touch a key only once, so all but the last of each are left out.
            self._execute(
                f"INSERT INTO {self._table} ({names}) OVERRIDING SYSTEM VALUE"
                f" SELECT DISTINCT ON ({listed(key)}) {names} FROM {_STAGE}"
                f" ORDER BY {listed(key)}, {_PLACE} DESC{on_conflict(self._names, key)};"
                f" DROP TABLE {_STAGE}"
            )

    def _one_by_one(self, positions: Sequence[int]) -> None:
        given, columns = self._given, self._columns
        for start in range(0, len(positions), _LOOP_ROWS):
            forms: dict[tuple[int, ...], int] = {}
            rows = []
            for at in positions[start : start + _LOOP_ROWS]:
                indexes = given[at] if given else tuple(columns)
                form = forms.setdefault(indexes, len(forms))
                rows.append([at, form, *(columns[index][at] for index in indexes)])
            self._loop(forms, msgspec.json.encode(rows).decode())

    def _loop(self, forms: dict[tuple[int, ...], int], rows: str) -> None:
        # A block of code takes no parameters, so the rows go in and out through a setting.
        body = _LOOP.format(
            inserts=" ".join(
                f"WHEN '{it}' THEN {self._insert(form)};" for form, it in forms.items()
            ),
            conditions=" OR ".join(f"SQLSTATE '{it}000'" for it in _ABOUT_A_ROW),
        )
        ask = self._connection.execute
        ask("SELECT set_config('rowlift.rows', %s, true) IS NULL", [rows])
        self._execute(f"DO {Literal(body).as_string(self._connection)}")
        ((refused,),) = ask("SELECT current_setting('rowlift.rows')::json")
        for position, column, state, message in refused:
            cause = f"Postgres refused it: {message} (SQLSTATE {state})"
            self._load.refused[position] = Problem(column or None, "refused", cause)

    def _insert(self, indexes: tuple[int, ...]) -> str:
        if not indexes:
            return f"INSERT INTO {self._table} DEFAULT VALUES"
        columns = [self._load.fields[index][1] for index in indexes]
        names = [column.name for column in columns]
        values = (f"rowlift_cells[{at}]::{it.details.cast}" for at, it in enumerate(columns, 3))
        return (
            f"INSERT INTO {self._table} ({listed(names)}) OVERRIDING SYSTEM VALUE"
            f" VALUES ({', '.join(values)}){on_conflict(names, self._load.key)}"
        )

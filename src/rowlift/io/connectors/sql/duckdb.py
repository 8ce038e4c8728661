"""A DuckDB file as a sink's database. It is closed after each commit, for others to open."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

from rowlift.io.connectors.sql import duckdb_fits
from rowlift.io.connectors.sql.column_types import column_type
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
    text_literal,
)
from rowlift.io.connectors.sql.duckdb_file import Connection, connect, failures
from rowlift.io.connectors.sql.duckdb_load import ArrowBlock, Constraints, Details, Loader
from rowlift.io.connectors.sql.fits import Fit
from rowlift.io.formats.arrow.layout import Seen
from rowlift.model.types import Type

BUSY_SECONDS = 2.0
_TYPES = {
    "boolean": "BOOLEAN",
    "long": "BIGINT",
    "double": "DOUBLE",
    "date": "DATE",
    "time": "TIME",
    "datetime": "TIMESTAMP",
    "bytes": "BLOB",
    "record": "JSON",
}
_HOLDS = {"bigint": "long", "double": "double", "decimal": "decimal", "timestamp": "datetime"}
_AS_CELLS = {"BLOB": "base64({})", "TIMESTAMP": "replace({}::VARCHAR, ' ', 'T')"}
_AS_CELLS["TIMESTAMP WITH TIME ZONE"] = _AS_CELLS["TIMESTAMP"] + " || ':00'"
_COLUMNS = """
    SELECT column_name, data_type, column_default, is_generated FROM duckdb_columns()
    WHERE {} ORDER BY column_index
"""
_CONSTRAINTS = """
    SELECT constraint_type, constraint_text, expression, constraint_column_names,
           referenced_table, referenced_column_names
    FROM duckdb_constraints() WHERE {}
"""
_INDEXES = "SELECT expressions::VARCHAR[] FROM duckdb_indexes() WHERE is_unique AND {}"


class DuckDB(SqlDatabase):
    block, most_columns = ArrowBlock, 10_000

    def __init__(self, path: str) -> None:
        self.label = path
        self._open: Connection | None = None
        self._tables: dict[Name, SqlTable] = {}

    def failures(self) -> AbstractContextManager[None]:
        return failures(self.label, "check the file, its permissions and the table")

    def exists(self) -> bool:
        return os.path.exists(self.label)

    def begin(self, *, replacing: bool) -> None:
        os.makedirs(os.path.dirname(os.path.abspath(self.label)), exist_ok=True)
        self._open, self._tables = connect(self.label, BUSY_SECONDS, read_only=False), {}
        self.execute("SET write_buffer_row_group_count = 1; BEGIN")

    def commit(self) -> None:
        self.execute("COMMIT")
        self.close()

    def close(self) -> None:
        if self._open:
            with suppress(Exception):
                self._open.close()
            self._open = None

    def execute(self, statement: str) -> Any:
        assert self._open
        return _Rows(self._open.execute(statement).fetchall())

    def describe(self, name: Name) -> SqlTable | None:
        if name in self._tables:
            return self._tables[name]
        assert self._open
        columns, generated, where = {}, [], _where(name)
        for it, spelt, default, computed in self.execute(_COLUMNS.format(where)):
            if computed:
                generated.append(it)
                continue
            of = self._open.sqltype(spelt)
            scale = dict(of.children)["scale"] if of.id == "decimal" else 0
            holds = Type(_HOLDS[of.id], scale=scale) if of.id in _HOLDS else None
            columns[it] = SqlColumn(it, spelt, bool(default), Details(of, default or "NULL"), holds)
        if not columns:
            return None
        own = (OWN,) in self.execute(f"SELECT comment FROM duckdb_tables() WHERE {where}")
        constraints = constraints_of(self._open, name)
        self._tables[name] = SqlTable(name, columns, own, tuple(generated), constraints)
        return self._tables[name]

    def objection(self, name: str) -> str | None:
        if not name or name.lower().startswith("rowlift_place"):
            return f'a column cannot be called "{name}"; rename the field'
        return super().objection(name)

    def type_for(self, seen: Seen, *, in_key: bool = False) -> str:
        wanted = column_type(seen)
        if wanted.kind == "decimal" and 0 < wanted.precision <= 38:
            return f"DECIMAL(38,{wanted.scale})"
        return _TYPES.get(wanted.kind, "VARCHAR") + " WITH TIME ZONE" * bool(wanted.zone)

    def create(self, name: Name, types: dict[str, str], key: Sequence[str]) -> None:
        self.execute(f"CREATE TABLE {quoted(*name)} ({definitions(types, key)})")
        self.execute(f"COMMENT ON TABLE {quoted(*name)} IS '{OWN}'")

    def alter(self, table: SqlTable, change: Change) -> None:
        super().alter(table, change)
        self._tables = {}

    def retype(self, table: SqlTable, change: Change) -> None:
        name, types = quoted(*table.name), {it.name: it.type for it in table.columns.values()}
        cells = {
            it: _AS_CELLS.get(types[it], "{}").format(quoted(it))
            if spelt == "VARCHAR"
            else quoted(it)
            for it, spelt in change.retyped.items()
        }
        if cells.keys().isdisjoint(change.key):
            for it, spelt in change.retyped.items():
                self.execute(
                    f"ALTER TABLE {name} ALTER {quoted(it)} TYPE {spelt} USING {cells[it]}"
                )
            return
        # The type of a key cannot be altered, so a new table is copied.
        chosen = ", ".join(cells.get(it, quoted(it)) for it in types)
        self.execute(f"CREATE TEMP TABLE rowlift_old AS SELECT {chosen} FROM {name}")
        self.execute(f"DROP TABLE {name}")
        self.create(table.name, types | change.retyped, change.key)
        self.execute(f"INSERT INTO {name} FROM temp.rowlift_old; DROP TABLE temp.rowlift_old")

    def widened(self, table: SqlTable, column: SqlColumn, seen: Seen) -> str:
        indexed = any(quoted(column.name) in it for it in table.details.unique)
        return column.type if indexed else super().widened(table, column, seen)

    def fit(self, column: SqlColumn, kind: str, seen: Seen) -> Fit | None:
        return duckdb_fits.fit(column.details.type, kind, seen)

    def _loader(self, load: Load) -> Loader:
        if load.key and set(map(quoted, load.key)) not in map(set, load.table.details.unique):
            raise self.key_error(load)
        return Loader(self._open, load)

    def insert(self, load: Load) -> None:
        self._loader(load).run()

    def present(self, load: Load, positions: Sequence[int]) -> set[int]:
        return self._loader(load).present(positions)

    def reads_json(self, column: SqlColumn) -> bool:
        return column.type == "JSON"

    def keeps_as_text(self, column: SqlColumn, value: Any) -> bool:
        return bool(column.details.type.id == "varchar")

    def beside(self, table: Name, name: str, definition: str | None) -> str | None:
        log = (*table[:-1], name)
        if definition:
            self.execute(f"CREATE TABLE IF NOT EXISTS {quoted(*log)} ({definition})")
        return quoted(*log) if self.describe(log) else None


class _Rows(list[Any]):
    """A result, which unlike DuckDB's own outlasts the next statement."""

    def fetchall(self) -> list[Any]:
        return self


def _where(table: Name) -> str:
    schema = text_literal(table[0]) if table[1:] else "current_schema()"
    return (
        f"database_name = current_database() AND lower(schema_name) = lower({schema})"
        f" AND lower(table_name) = lower({text_literal(table[-1])})"
    )


def constraints_of(connection: Connection, table: Name) -> Constraints:
    found, where = Constraints([], []), _where(table)
    rows = connection.execute(_CONSTRAINTS.format(where)).fetchall()
    for kind, text, expression, names, other, others in rows:
        ours = list(map(quoted, names))
        if kind == "NOT NULL":
            found.checks.append((f"{ours[0]} IS NULL", f"{ours[0]} NOT NULL"))
        elif kind == "CHECK":
            found.checks.append((f"NOT ({expression})", text))
        elif kind == "FOREIGN KEY":
            pairs = zip(map(quoted, others), ours, strict=True)
            same = " AND ".join(f"other.{theirs} = staged.{it}" for theirs, it in pairs)
            absent = f"NOT EXISTS (FROM {quoted(*table[:-1], other)} other WHERE {same})"
            found.checks.append(
                (" AND ".join([*(f"{it} IS NOT NULL" for it in ours), absent]), text)
            )
        else:
            found.unique.append(ours)
    for (parts,) in connection.execute(_INDEXES.format(where)).fetchall():
        found.unique.append([quoted(it) if it.isidentifier() else it for it in parts])
    return found

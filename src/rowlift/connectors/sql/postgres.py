"""Postgres as a sink's database: its tables and their types."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rowlift.connectors.sql import postgres_fits
from rowlift.connectors.sql.blocks import NUMBERS
from rowlift.connectors.sql.database import OWN, Column, Fit, Load, Name, Table, definitions, quoted
from rowlift.connectors.sql.parameters import LONGEST_NAME
from rowlift.connectors.sql.postgres_link import Link
from rowlift.model.errors import Place, RunError

if TYPE_CHECKING:
    from psycopg import Connection

_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
_TYPES = {
    "boolean": {"bool"},
    "bigint": {"int", "long"},
    "double precision": {"int", "float"},
    "numeric": NUMBERS,
    "date": {"date"},
    "time without time zone": {"time"},
    "time with time zone": {"timetz"},
    "timestamp without time zone": {"datetime"},
    "timestamp with time zone": {"datetimetz"},
    "bytea": {"bytes"},
    "jsonb": {"json"},
}
_BEGIN = "SET LOCAL lock_timeout = '25s'; SET LOCAL extra_float_digits = 3;"
_BEGIN += " SET CONSTRAINTS ALL IMMEDIATE"
_COLUMNS = """
    WITH RECURSIVE typed AS (
        SELECT attnum, attname, format_type(atttypid, atttypmod) AS spelt,
               atthasdef OR attidentity <> '' AS has_default,
               atttypid AS type, atttypmod AS modifier
        FROM pg_attribute
        WHERE attrelid = %s::oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
      UNION ALL
        SELECT attnum, attname, spelt, has_default OR typdefault IS NOT NULL, typbasetype,
               greatest(modifier, typtypmod)
        FROM typed JOIN pg_type ON pg_type.oid = type WHERE typtype = 'd'
    )
    SELECT attname, spelt, has_default, coalesce(item.typname, base.typname), modifier,
           item.oid IS NOT NULL, format_type(type, -1)
    FROM typed JOIN pg_type base ON base.oid = type AND base.typtype <> 'd'
    LEFT JOIN pg_type item ON item.typarray = type
    ORDER BY attnum
"""
_CASCADES = """
    SELECT conrelid::regclass::text FROM pg_constraint
    WHERE confrelid = to_regclass(%s) AND conrelid <> confrelid AND confdeltype IN ('c', 'n', 'd')
"""


class Postgres:
    most_columns, ignores_case = 1600, False

    def __init__(self, url: str) -> None:
        self._link = Link(url)
        self.label, self.failures = self._link.label, self._link.failures
        self._open: Connection[Any] | None = None

    @property
    def _connection(self) -> Connection[Any]:
        assert self._open
        return self._open

    def begin(self, *, replacing: bool) -> None:
        self._open = self._open or self._link.connect()
        self.execute(_BEGIN)

    def commit(self) -> None:
        self._connection.commit()

    def close(self) -> None:
        if self._open:
            with suppress(Exception):
                self._open.close()
            self._open = None

    def execute(self, statement: str) -> object:
        return self._connection.execute(statement.encode())

    def describe(self, name: Name) -> Table | None:
        ask = self._connection.execute
        about = (
            "SELECT oid, obj_description(oid, 'pg_class') FROM pg_class WHERE oid = to_regclass(%s)"
        )
        if not (found := ask(about, [quoted(*name)]).fetchone()):
            return None
        columns = {
            it: Column(it, spelt, has_default, postgres_fits.Base(*base))
            for it, spelt, has_default, *base in ask(_COLUMNS, found[:1])
        }
        return Table(name, columns, found[1] == OWN)

    def objection(self, name: str) -> str | None:
        if name in _SYSTEM_COLUMNS:
            return f'Postgres keeps the name "{name}" for itself; rename the field'
        if "\0" in name or not 0 < len(name.encode()) <= LONGEST_NAME:
            return f"a column's name has 1 to {LONGEST_NAME} bytes and no NUL; rename the field"
        return None

    def type_for(self, kinds: frozenset[str]) -> str:
        return next((spelt for spelt, held in _TYPES.items() if kinds and kinds <= held), "text")

    def create(self, name: Name, types: dict[str, str], key: Sequence[str]) -> None:
        self.execute(f"CREATE TABLE {quoted(*name)} ({definitions(types, key)})")
        self.execute(f"COMMENT ON TABLE {quoted(*name)} IS '{OWN}'")

    def retype(self, table: Table, types: dict[str, str], key: Sequence[str], new: bool) -> None:
        changes = []
        for name, spelt in types.items():
            # By way of text as the cells spell it. A direct cast from a float keeps 15 digits.
            text = f"(to_json({quoted(name)}) #>> '{{}}')"
            if (old := table.columns[name].type) == "bytea":
                text = f"translate(encode({quoted(name)}, 'base64'), chr(10), '')"
            elif old == "jsonb":
                text = quoted(name)
            changes.append(f"ALTER {quoted(name)} TYPE {spelt} USING {text}::{spelt}")
        self.execute(f"ALTER TABLE {quoted(*table.name)} {', '.join(changes)}")

    def widened(self, table: Table, column: Column, kinds: frozenset[str]) -> str:
        # Made from nulls alone, a column of moments could not know whether they have offsets.
        zoned = column.type.replace(" without ", " with ")
        if zoned != column.type and kinds == _TYPES.get(zoned):
            held = f"SELECT FROM {quoted(*table.name)} WHERE {quoted(column.name)} IS NOT NULL"
            if self._connection.execute(f"{held} LIMIT 1".encode()).fetchone() is None:
                return zoned
        numbers = kinds & NUMBERS
        narrow = column.type in ("bigint", "double precision")
        return "numeric" if narrow and not numbers <= _TYPES[column.type] else column.type

    def empty(self, table: Table) -> None:
        """Unlike TRUNCATE, this lets readers see the old rows until the commit."""
        name = quoted(*table.name)
        if other := self._connection.execute(_CASCADES, [name]).fetchone():
            cause = f"emptying {'.'.join(table.name)} would change the rows of {other[0]} too"
            raise RunError(cause, "set mode to upsert", Place(self.label))
        self.execute(f"DELETE FROM {name}")

    def fit(self, column: Column, kind: str) -> Fit | None:
        return postgres_fits.fit(column.details, kind)

    def insert(self, load: Load) -> None:
        from rowlift.connectors.sql.postgres_load import Loader

        Loader(self._connection, load).run()

"""Postgres as a sink's database: its tables and their types."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

from msgspec.structs import replace
from psycopg import Connection, errors, sql

from rowlift.io.connectors.sql import postgres_fits
from rowlift.io.connectors.sql.column_types import NUMBERS, column_type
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
from rowlift.io.connectors.sql.fits import Fit
from rowlift.io.connectors.sql.parameters import LONGEST_NAME
from rowlift.io.connectors.sql.postgres_copy import CopyBlock
from rowlift.io.connectors.sql.postgres_link import PostgresLink
from rowlift.io.connectors.sql.postgres_load import Loader
from rowlift.io.connectors.sql.postgres_statements import TEXTS
from rowlift.io.connectors.sql.postgres_types import Types
from rowlift.io.formats.arrow.layout import Seen, join
from rowlift.model.delivery import Outage
from rowlift.model.errors import Place, RunError

_ASKS_AFTER_A_COMMIT = 3
_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
_TYPES = {
    "boolean": "boolean",
    "long": "bigint",
    "double": "double precision",
    "decimal": "numeric",
    "date": "date",
    "time": "time without time zone",
    "datetime": "timestamp without time zone",
    "bytes": "bytea",
    "record": "jsonb",
}
_NARROW = {"bigint": "long", "double precision": "double"}
_BEGIN = "SET LOCAL lock_timeout = '25s'; SET LOCAL extra_float_digits = 3;"
_BEGIN += " SET CONSTRAINTS ALL IMMEDIATE"
_COLUMNS = """
    SELECT attname, format_type(atttypid, atttypmod), atthasdef OR attidentity <> '',
           atttypid, atttypmod, attgenerated <> ''
    FROM pg_attribute WHERE attrelid = %s::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_LOG = """
    SELECT nspname, log.oid IS NOT NULL,
           has_table_privilege(log.oid, 'SELECT') AND has_table_privilege(log.oid, 'INSERT')
           AND has_table_privilege(log.oid, 'DELETE'), has_schema_privilege(space.oid, 'CREATE')
    FROM pg_class data JOIN pg_namespace space ON space.oid = data.relnamespace
    LEFT JOIN pg_class log ON log.relnamespace = space.oid AND log.relname = %s
    WHERE data.oid = to_regclass(%s)
"""
# Whoever may write to a table may log that write, and nobody else may. Without a replica identity,
# a publication of all tables would forbid deleting from the log.
_SHARE_LOG = """
    GRANT SELECT, INSERT, DELETE ON {log} TO PUBLIC;
    ALTER TABLE {log} ENABLE ROW LEVEL SECURITY, REPLICA IDENTITY FULL;
    CREATE POLICY writers ON {log} USING (has_any_column_privilege(
        to_regclass(format('%I.%I', {schema}, table_name)), 'INSERT'))
"""
_LOCK = "SELECT pg_advisory_xact_lock(hashtextextended(concat(%s::text, to_regclass(%s)::oid), 0))"
_CASCADES = """
    SELECT conrelid::regclass::text FROM pg_constraint
    WHERE confrelid = to_regclass(%s) AND conrelid <> confrelid AND confdeltype IN ('c', 'n', 'd')
"""
_SEQUENCES = """
    SELECT attname, seqrelid, coalesce(pg_sequence_last_value(seqrelid), seqstart), seqmax
    FROM pg_attribute JOIN pg_sequence
        ON seqrelid = pg_get_serial_sequence(attrelid::regclass::text, attname)::regclass
    WHERE attrelid = to_regclass(%s) AND attname = ANY(%s) AND NOT attisdropped AND seqincrement > 0
        AND has_sequence_privilege(seqrelid, 'UPDATE')
        AND has_sequence_privilege(seqrelid, 'SELECT, USAGE')
        AND has_column_privilege(attrelid, attnum, 'SELECT')
"""


class Postgres(SqlDatabase):
    block, most_columns, ignores_case = CopyBlock, 1600, False

    def __init__(self, url: str) -> None:
        self._link = PostgresLink(url)
        self.label = self._link.label
        self._open: Connection[Any] | None = None

    @property
    def _connection(self) -> Connection[Any]:
        assert self._open
        return self._open

    def failures(self) -> AbstractContextManager[None]:
        return self._link.failures()

    def begin(self, *, replacing: bool) -> None:
        if self._open is None:
            self._open = self._link.connect()
            self._types = Types(self._open)
        self.execute(_BEGIN)

    def commit(self) -> None:
        ((transaction,),) = self.execute("SELECT txid_current()")
        try:
            self._connection.commit()
        except errors.OperationalError as error:
            # The connection may have been lost after the server had committed.
            status = self._status_of(transaction) if self._connection.broken else "aborted"
            if status == "aborted":
                raise
            if status != "committed":
                cause = f"the commit was cut off, and may have succeeded: {self._link.said(error)}"
                raise Outage(cause) from None

    def _status_of(self, transaction: int) -> str | None:
        self.close()
        for _ in range(_ASKS_AFTER_A_COMMIT):
            with suppress(errors.OperationalError), self._link.connect() as connection:
                ((status,),) = connection.execute("SELECT txid_status(%s::bigint)", [transaction])
                if status != "in progress":
                    return str(status)
            time.sleep(0.5)
        return None

    def close(self) -> None:
        if self._open:
            with suppress(Exception):
                self._open.close()
            self._open = None

    def execute(self, statement: str) -> Any:
        return self._connection.execute(statement.encode())

    def lock(self, table: Name, writer: str) -> None:
        self._connection.execute(_LOCK, [writer, quoted(*table)])

    def describe(self, name: Name) -> SqlTable | None:
        ask = self._connection.execute
        about = (
            "SELECT oid, obj_description(oid, 'pg_class') FROM pg_class WHERE oid = to_regclass(%s)"
        )
        if not (found := ask(about, [quoted(*name)]).fetchone()):
            return None
        columns, generated = {}, []
        for it, spelt, default, oid, modifier, computed in ask(_COLUMNS, found[:1]).fetchall():
            if computed:
                generated.append(it)
            else:
                base = self._types.base(oid, modifier)
                columns[it] = SqlColumn(it, spelt, default or base.has_default, base)
        return SqlTable(name, columns, found[1] == OWN, tuple(generated))

    def objection(self, name: str) -> str | None:
        if name in _SYSTEM_COLUMNS:
            return f'Postgres keeps the name "{name}" for itself; rename the field'
        if "\0" in name or not 0 < len(name.encode()) <= LONGEST_NAME:
            return f"a column's name has 1 to {LONGEST_NAME} bytes and no NUL; rename the field"
        if self._types.lacking(name):
            return f"the encoding {self._types.encoding} cannot spell this name; rename the field"
        return None

    def type_for(self, seen: Seen, *, in_key: bool = False) -> str:
        wanted = column_type(seen)
        spelt = _TYPES.get(wanted.kind, "text")
        return spelt.replace(" without ", " with ") if wanted.zone else spelt

    def create(self, name: Name, types: dict[str, str], key: Sequence[str]) -> None:
        self.execute(f"CREATE TABLE {quoted(*name)} ({definitions(types, key)})")
        self.execute(f"COMMENT ON TABLE {quoted(*name)} IS '{OWN}'")

    def retype(self, table: SqlTable, change: Change) -> None:
        changes = []
        for name, spelt in change.retyped.items():
            # Convert through text, spelt as in the cells. A direct cast from a float keeps 15
            # digits.
            text = f"(to_json({quoted(name)}) #>> '{{}}')"
            if (old := table.columns[name].type) == "bytea":
                text = f"translate(encode({quoted(name)}, 'base64'), chr(10), '')"
            elif old == "jsonb":
                text = quoted(name)
            changes.append(f"ALTER {quoted(name)} TYPE {spelt} USING {text}::{spelt}")
        self.execute(f"ALTER TABLE {quoted(*table.name)} {', '.join(changes)}")

    def widened(self, table: SqlTable, column: SqlColumn, seen: Seen) -> str:
        # A timestamp column that was made from nulls alone may turn out to need a time zone.
        zoned = column.type.replace(" without ", " with ")
        if zoned != column.type and self.type_for(seen) == zoned:
            held = f"SELECT FROM {quoted(*table.name)} WHERE {quoted(column.name)} IS NOT NULL"
            if self._connection.execute(f"{held} LIMIT 1".encode()).fetchone() is None:
                return zoned
        if column.type not in _NARROW:
            return column.type
        numbers = replace(seen, kinds=seen.kinds & NUMBERS)
        both = join(numbers, Seen(frozenset({_NARROW[column.type]})))
        return column.type if self.type_for(both) == column.type else "numeric"

    def empty(self, table: SqlTable) -> None:
        name = quoted(*table.name)
        if other := self._connection.execute(_CASCADES, [name]).fetchone():
            raise self.cascade_error(table, other[0])
        try:
            super().empty(table)
        except errors.ForeignKeyViolation as error:
            cause = f"{name} cannot be emptied, as rows of {error.diag.table_name} point at it"
            fix = "empty that table first, or add to this one"
            raise RunError(cause, fix, Place(self.label)) from None

    def advance_sequences(self, table: Name, columns: Sequence[str]) -> None:
        name = quoted(*table)
        found = self._connection.execute(
            _SEQUENCES, [name, [*columns, *map(str.lower, columns)]]
        ).fetchall()
        for column, sequence, first, last in found:
            top = f"max({quoted(column)})"
            self.execute(
                f"SELECT setval({sequence}::regclass, {top}) FROM {name}"
                f" HAVING {top} >= {first} AND {top} < {last}"
            )

    def fit(self, column: SqlColumn, kind: str, seen: Seen) -> Fit | None:
        return postgres_fits.fit(self._types, column.details, kind, seen)

    def insert(self, load: Load) -> None:
        Loader(self._connection, self._types, load).run()

    def reads_json(self, column: SqlColumn) -> bool:
        return column.details.name in ("json", "jsonb")

    def holds_json_arrays(self, column: SqlColumn) -> bool:
        return bool(column.details.holds_json)

    def keeps_as_text(self, column: SqlColumn, value: Any) -> bool:
        return column.details.name in TEXTS

    def present(self, load: Load, positions: Sequence[int]) -> set[int]:
        self.execute(f"LOCK {quoted(*load.table.name)} IN SHARE ROW EXCLUSIVE MODE")
        return Loader(self._connection, self._types, load).present(positions)

    def literal(self, text: str) -> str:
        return sql.Literal(text).as_string(self._connection)

    def beside(self, table: Name, name: str, definition: str | None) -> str | None:
        found = self._connection.execute(_LOG, [name, quoted(*table)]).fetchone()
        schema, exists, usable, creatable = found or ("", False, False, False)
        log = quoted(schema, name)
        if exists or not (definition and creatable):
            return log if usable else None
        # Another run may be creating the log at this moment, or an event trigger may forbid that.
        with (
            suppress(errors.IntegrityError, errors.ProgrammingError),
            self._connection.transaction(),
        ):
            self.execute(f"CREATE TABLE {log} ({definition})")
            self.execute(_SHARE_LOG.format(log=log, schema=self.literal(schema)))
        return self.beside(table, name, None)

"""MySQL or MariaDB as a sink's database: its tables and their types.

Any change to a table's definition commits the open transaction. So tables are created on a second
connection, and the transaction is rolled back before a table is altered.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from typing import Any

from rowlift.io.connectors.sql import mysql_fits
from rowlift.io.connectors.sql.column_types import column_type, decimal_digits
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
from rowlift.io.connectors.sql.mysql_fits import Details
from rowlift.io.connectors.sql.mysql_link import Connection, MySQLLink, pymysql
from rowlift.io.connectors.sql.mysql_load import Loader, ValuesBlock, literal
from rowlift.io.connectors.sql.mysql_source import unique_indexes
from rowlift.io.formats.arrow.layout import Seen
from rowlift.model.delivery import Outage
from rowlift.model.errors import Place, RunError
from rowlift.model.types import Type

_MODES = ["STRICT_ALL_TABLES", "ANSI_QUOTES", "NO_AUTO_VALUE_ON_ZERO", "NO_ENGINE_SUBSTITUTION"]
_KEPT_MODES = {"NO_ZERO_DATE", "NO_ZERO_IN_DATE", "ALLOW_INVALID_DATES"}
"""Whether a table may hold a zero date stays the server's choice."""
_TYPES = {
    "boolean": "boolean",
    "long": "bigint",
    "double": "double",
    "date": "date",
    "time": "time(6)",
    "datetime": "datetime(6)",
    "bytes": "longblob",
    "record": "json",
}
_HOLDS = {"bigint": "long", "double": "double", "decimal": "decimal", "datetime": "datetime"}
_IN_UTC = "UTC"
"""The comment on a DATETIME column of instants. A TIMESTAMP holds only the years 1970 to 2038."""
_KEY_LENGTH, _INDEX_LENGTH = 255, 768
_NOT_ALLOWED = (1044, 1142)
_TABLE = """
    SELECT table_comment, engine, transactions FROM information_schema.tables
    LEFT JOIN information_schema.engines USING (engine) WHERE {where}
"""
_COLUMNS = """
    SELECT column_name, data_type, column_type, column_default, extra, column_comment,
           coalesce(datetime_precision, numeric_scale, character_maximum_length, -1)
    FROM information_schema.columns WHERE {where} ORDER BY ordinal_position
"""
_CHECKS = """
    SELECT check_clause FROM information_schema.check_constraints
    WHERE constraint_schema = {schema} AND table_name = {table}
"""
_CASCADES = """
    SELECT table_name FROM information_schema.referential_constraints
    WHERE unique_constraint_schema = {schema} AND referenced_table_name = {table}
      AND delete_rule IN ('CASCADE', 'SET NULL')
      AND (table_name <> {table} OR constraint_schema <> {schema})
"""


class MySQL(SqlDatabase):
    block, most_columns, alters_in_transaction = ValuesBlock, 1017, False

    def __init__(self, url: str) -> None:
        self._link = MySQLLink(url)
        self.label = self._link.label
        self._open: Connection | None = None
        self._made: list[Name] = []
        self._tables: dict[Name, SqlTable] = {}

    def failures(self) -> AbstractContextManager[None]:
        return self._link.failures()

    def _connect(self) -> Connection:
        cursor = (connection := self._link.connect()).cursor()
        cursor.execute("SELECT @@sql_mode, @@max_allowed_packet, version()")
        modes, packet, version = cursor.fetchone()
        self._most_bytes, self._is_mariadb = int(packet) - 1024, "MariaDB" in version
        modes = ",".join([*_MODES, *_KEPT_MODES.intersection(modes.split(","))])
        cursor.execute(f"SET sql_mode = '{modes}', sql_notes = 1, innodb_lock_wait_timeout = 25")
        # A snapshot could not see a table that the second connection made after it.
        cursor.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        return connection

    @contextmanager
    def _second_connection(self) -> Iterator[Any]:
        with closing(self._connect()) as connection:
            yield connection.cursor()

    def begin(self, *, replacing: bool) -> None:
        self._open = self._open or self._connect()
        self._tables = {}

    def commit(self) -> None:
        # A table may be in use once the commit is sent, even if no answer comes.
        self._made = []
        try:
            self.execute("COMMIT")
        except pymysql.OperationalError as error:
            if self._open and self._open.open:
                raise
            cause = f"the commit was cut off, and may have succeeded: {self._link.said(error)}"
            raise Outage(cause) from None
        with suppress(pymysql.MySQLError):
            self.execute("DO RELEASE_ALL_LOCKS()")

    def close(self) -> None:
        if self._open:
            with suppress(Exception):
                self._open.close()
            self._open = None
        while self._made:
            name = quoted(*self._made.pop())
            with suppress(Exception), self._second_connection() as cursor:
                cursor.execute(f"LOCK TABLES {name} WRITE")
                if not cursor.execute(f"SELECT 1 FROM {name} LIMIT 1"):
                    cursor.execute(f"DROP TABLE {name}")

    def execute(self, statement: str | bytes) -> Any:
        assert self._open
        (cursor := self._open.cursor()).execute(statement)
        return cursor

    def lock(self, table: Name, writer: str) -> None:
        names = _names(table)
        name = f"concat('{writer}', crc32(concat({names['schema']}, '.', {names['table']})))"
        if self.execute(f"SELECT GET_LOCK({name}, 25)").fetchone() != ("1",):
            raise Outage("another run of this pipeline is committing")

    def literal(self, text: str) -> str:
        return literal(text)

    def describe(self, name: Name) -> SqlTable | None:
        if name in self._tables:
            return self._tables[name]
        names = _names(name)
        if not (found := self.execute(_TABLE.format(**names)).fetchone()):
            return None
        comment, engine, transactions = found
        if engine and transactions != "YES":
            cause = f"{name[-1]} is a table of {engine}, which cannot undo a failed run"
            raise RunError(
                cause, "change it with ALTER TABLE ... ENGINE = InnoDB", Place(self.label)
            )
        # MariaDB's JSON is text with a check.
        checks = self.execute(_CHECKS.format(**names)).fetchall() if self._is_mariadb else ()
        columns, generated = {}, []
        for it, base, spelt, default, extra, note, size in self.execute(_COLUMNS.format(**names)):
            if "VIRTUAL" in extra or "STORED" in extra:
                generated.append(it)
                continue
            zoned = base == "timestamp" or (base == "datetime" and note == _IN_UTC)
            is_json = (f"json_valid({quoted(it)})",) in checks
            details = Details("json" if is_json else base, spelt, int(size), zoned, base == "json")
            scale = int(size) if base == "decimal" else 0
            holds = (
                Type(_HOLDS[base], scale=scale, zone=_IN_UTC * zoned) if base in _HOLDS else None
            )
            has_default = default is not None and not (self._is_mariadb and default == "NULL")
            columns[it] = SqlColumn(it, spelt, has_default, details, holds)
        unique = unique_indexes(self.execute("DO 0"), quoted(*name))
        self._tables[name] = SqlTable(name, columns, comment == OWN, tuple(generated), unique)
        return self._tables[name]

    def objection(self, name: str) -> str | None:
        if name.upper() in ("DB_ROW_ID", "DB_TRX_ID", "DB_ROLL_PTR", "FTS_DOC_ID"):
            return f'InnoDB keeps the name "{name}" for itself; rename the field'
        if not 0 < len(name) <= 64 or name[-1].isspace() or "\0" in name or max(name) > "\uffff":
            rule = "1 to 64 characters, no NUL or emoji, and no space at its end"
            return f"a column's name has {rule}; rename the field"
        return None

    def type_for(self, seen: Seen, *, in_key: bool = False) -> str:
        wanted = column_type(seen)
        digits = decimal_digits(seen) if wanted.precision else 0
        if 0 < digits <= 65 and wanted.scale <= 30:
            return f"decimal({38 if digits <= 38 else 65},{wanted.scale})"
        if wanted.kind == "datetime" and wanted.zone:
            return f"datetime(6) COMMENT '{_IN_UTC}'"
        spelt = "longtext" if wanted.zone else _TYPES.get(wanted.kind, "longtext")
        if in_key and spelt in ("longtext", "json", "longblob"):
            return f"{'varbinary' if spelt == 'longblob' else 'varchar'}({_KEY_LENGTH})"
        return spelt

    def _options(self) -> str:
        # Other collations take keys that differ in case, or in spaces at the end, for the same.
        collation = "utf8mb4_nopad_bin" if self._is_mariadb else "utf8mb4_0900_bin"
        return f"ENGINE = InnoDB ROW_FORMAT = DYNAMIC COLLATE = {collation}"

    def create(self, name: Name, types: dict[str, str], key: Sequence[str]) -> None:
        columns = definitions(_within_index(types, key), key)
        with self._second_connection() as cursor:
            cursor.execute(
                f"CREATE TABLE {quoted(*name)} ({columns}) {self._options()} COMMENT = '{OWN}'"
            )
        self._made.append(name)

    def alter(self, table: SqlTable, change: Change) -> None:
        retyped = _within_index(change.retyped, change.key)
        changes = [f"MODIFY {quoted(name)} {spelt}" for name, spelt in retyped.items()]
        changes += [f"ADD {quoted(name)} {spelt}" for name, spelt in change.added.items()]
        self.execute("ROLLBACK")
        self.execute(f"ALTER TABLE {quoted(*table.name)} {', '.join(changes)}")
        self._tables = {}

    def empty(self, table: SqlTable) -> None:
        if other := self.execute(_CASCADES.format(**_names(table.name))).fetchone():
            raise self.cascade_error(table, other[0])
        super().empty(table)

    def fit(self, column: SqlColumn, kind: str, seen: Seen) -> Fit | None:
        return mysql_fits.fit(column.details, kind, seen)

    def _loader(self, load: Load) -> Loader:
        if load.key and set(load.key) not in map(set, load.table.details):
            raise self.key_error(load)
        return Loader(self.execute, load, self._most_bytes, not self._is_mariadb)

    def insert(self, load: Load) -> None:
        self._loader(load).run()

    def present(self, load: Load, positions: Sequence[int]) -> set[int]:
        return self._loader(load).present(positions)

    def reads_json(self, column: SqlColumn) -> bool:
        return bool(column.details.name == "json")

    def keeps_as_text(self, column: SqlColumn, value: Any) -> bool:
        return bool(column.details.name.endswith(("char", "text", "json", "enum")))

    def beside(self, table: Name, name: str, definition: str | None) -> str | None:
        log = (*table[:-1], name)
        if definition and not self.describe(log):
            columns = f"{definition.replace(' text', ' longtext')}, INDEX (table_name(64))"
            try:
                with self._second_connection() as cursor:
                    cursor.execute(
                        f"CREATE TABLE IF NOT EXISTS {quoted(*log)} ({columns}) {self._options()}"
                    )
            except pymysql.OperationalError as error:
                if error.args[0] not in _NOT_ALLOWED:
                    raise
        return quoted(*log) if self.describe(log) else None


def _names(table: Name) -> dict[str, str]:
    """The parts of a query on the information schema."""
    schema, name = literal(table[0]) if table[1:] else "DATABASE()", literal(table[-1])
    where = f"table_schema = {schema} AND table_name = {name}"
    return {"schema": schema, "table": name, "where": where}


def _within_index(types: dict[str, str], key: Sequence[str]) -> dict[str, str]:
    length = min(_KEY_LENGTH, _INDEX_LENGTH // max(len(key), 1))
    return {name: it.replace(f"({_KEY_LENGTH})", f"({length})") for name, it in types.items()}

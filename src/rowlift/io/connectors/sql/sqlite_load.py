"""Gets a block into SQLite: by one statement for all rows, or else by a few for each.

OR ABORT overrides a table's own clause that silently ignores or replaces a row. But it also
overrides the conflict clauses in triggers, and so does an upsert's DO UPDATE. A table with
triggers therefore gets plain statements, one row at a time.
"""

from __future__ import annotations

import marshal
import re
import sqlite3
from collections.abc import Iterable, Sequence
from itertools import compress, groupby, repeat
from math import isnan
from operator import itemgetter, length_hint
from typing import TYPE_CHECKING, Any, NamedTuple

from rowlift.io.connectors.sql.blocks import NO_REFERENCES, PLAIN, Block, BlockField
from rowlift.io.connectors.sql.database import Load, listed, on_conflict, quoted
from rowlift.io.connectors.sql.fits import Fit
from rowlift.io.formats.cell_grid import Texts
from rowlift.io.formats.cells import cell_texts
from rowlift.model.errors import Invalid, Problem
from rowlift.model.newer import is_older

if TYPE_CHECKING:
    import polars as pl

_DEFINITIONS = "SELECT type, sql FROM sqlite_master WHERE tbl_name = ? COLLATE NOCASE"
_QUIET = re.compile(r"\bON\s+CONFLICT\s+(?!ABORT|\s)", re.IGNORECASE)
_ABOUT_A_ROW = (sqlite3.IntegrityError, sqlite3.DataError)


def as_real(cell: str) -> float:
    if isnan(number := float(cell)):
        raise Invalid.because("lossy", "SQLite would turn NaN into null; give None in its place")
    return number


NATIVE: dict[str, Fit] = {
    "long": int,
    "double": as_real,
    "boolean": ("false", "true").index,
}
"""How a cell of each kind becomes the value that SQLite stores."""


class ValueBlock(Block):
    """Marshalled columns, each with whether it holds numbers or booleans instead of cells."""

    _columns: list[tuple[bool, list[Any]]] | None = None

    @classmethod
    def pack(cls, fields: Sequence[BlockField], columns: Sequence[Texts]) -> bytes:
        return marshal.dumps([(False, it) for it in columns], NO_REFERENCES)

    @classmethod
    def pack_frame(cls, fields: Sequence[BlockField], frame: pl.DataFrame) -> bytes:
        columns = [(it.dtype.to_python() is not str, it.to_list()) for it in frame.get_columns()]
        return marshal.dumps(columns, NO_REFERENCES)

    def _column(self, index: int) -> tuple[bool, list[Any]]:
        self._columns = columns = self._columns or marshal.loads(self.data)
        return columns[index]

    def cells(self, index: int) -> Texts:
        native, values = self._column(index)
        return cell_texts(values, PLAIN) if native else values

    def fitted(self, index: int, fit: Fit) -> list[Any] | None:
        native, values = self._column(index)
        return values if native and fit in NATIVE.values() else None


class _Form(NamedTuple):
    """The statements for records that give the same fields."""

    indexes: tuple[int, ...]
    changed: tuple[int, ...]
    upsert: str
    insert: str
    update: str


class Loader:
    def __init__(self, connection: sqlite3.Connection, load: Load) -> None:
        self._connection, self._load = connection, load
        self._table = quoted(*load.table.name)
        self._columns = {index: load.column(index) for index in load.fields}
        definitions = connection.execute(_DEFINITIONS, load.table.name).fetchall()
        self._triggers = any(kind == "trigger" for kind, _ in definitions)
        self._quiet = any(kind == "table" and _QUIET.search(sql) for kind, sql in definitions)
        self._forms: dict[tuple[int, ...], _Form] = {}
        self._key = list(map(load.index_of, load.key))
        self._order = load.newer_by and self._columns[load.index_of(load.newer_by.name)]
        self._where = "WHERE " + " AND ".join(f"{quoted(it)} = ?" for it in load.key)
        asked = quoted(load.newer_by.name) if load.newer_by else "NULL"
        self._select = f"SELECT {asked} FROM {self._table} {self._where}"

    def run(self) -> None:
        load, columns = self._load, self._columns
        positions, given = load.kept(), load.given()
        runs = groupby(positions, given.__getitem__) if given else [(tuple(columns), positions)]
        for indexes, run in runs:
            form = self._form(indexes)
            if self._triggers or load.newer_by:
                # Compiling the upsert, with no rows, shows whether the key has a unique index.
                self._connection.executemany(form.upsert, ())
                for position in run:
                    self._write_one(form, position)
            else:
                self._write_all(form, list(run))

    def present(self, positions: Sequence[int]) -> set[int]:
        return {at for at in positions if self._held(at) == (None,)}

    def _form(self, indexes: tuple[int, ...]) -> _Form:
        if indexes not in self._forms:
            key = self._load.key
            names = {index: self._load.fields[index][1].name for index in indexes}
            given = list(names.values())
            values = f"({listed(given)}) VALUES ({', '.join('?' * len(given))})"
            into = f"INTO {self._table} {values if given else 'DEFAULT VALUES'}"
            changed = tuple(index for index, name in names.items() if name not in key)
            changes = ", ".join(f"{quoted(names[index])} = ?" for index in changed)
            self._forms[indexes] = _Form(
                indexes,
                changed,
                f"INSERT OR ABORT {into}{on_conflict(given, key)}",
                f"INSERT {into}{' ON CONFLICT DO NOTHING' if self._quiet and given else ''}",
                f"UPDATE {'OR ABORT ' * self._quiet}{self._table} SET {changes} {self._where}",
            )
        return self._forms[indexes]

    def _write_all(self, form: _Form, positions: list[int]) -> None:
        load = self._load
        cells: list[Iterable[Any]] = [self._columns[index] for index in form.indexes]
        if len(positions) < load.block.height:
            cells = [map(self._columns[index].__getitem__, positions) for index in form.indexes]
        rows = zip(*cells, strict=True) if cells else repeat(())
        # Each row is a statement, so a refused one is the last that was taken from the iterator.
        left = iter(positions)
        rest = map(itemgetter(1), zip(left, rows, strict=False))
        while True:
            try:
                self._connection.executemany(form.upsert, rest)
                return
            except _ABOUT_A_ROW as error:
                position = positions[-1 - length_hint(left)]
                # SQLite checks the row that it would insert before it looks for the key.
                if load.key and self._connection.in_transaction and self._held(position):
                    self._write_one(form, position)
                else:
                    self._refuse(position, error)

    def _write_one(self, form: _Form, position: int) -> None:
        """Write a row under a savepoint, since a failing trigger may leave changes behind."""
        load, execute = self._load, self._connection.execute
        held = self._held(position) if load.key else None
        execute("SAVEPOINT rowlift")
        try:
            if held is None:
                self._insert(form, position)
            elif self._order and is_older(self._order[position], held[0]):
                load.older.add(position)
            elif form.changed:
                execute(form.update, self._row((*form.changed, *self._key), position))
        except (*_ABOUT_A_ROW, Invalid) as error:
            self._refuse(position, error)
            execute("ROLLBACK TO rowlift")
        execute("RELEASE rowlift")

    def _insert(self, form: _Form, position: int) -> None:
        execute, row = self._connection.execute, self._row(form.indexes, position)
        not_null = (self._load.fields[index][1].details for index in form.indexes)
        if self._quiet and None in compress(row, not_null):
            execute(form.upsert, row)
        elif not execute(form.insert, row).rowcount and self._quiet:
            # The row broke a constraint. Run the strict statement to have SQLite name it.
            execute("ROLLBACK TO rowlift")
            execute(form.upsert, row)

    def _row(self, indexes: Sequence[int], position: int) -> list[Any]:
        return [self._columns[index][position] for index in indexes]

    def _held(self, position: int) -> tuple[Any] | None:
        """The row that has this record's key, as its `newer_by` value alone."""
        found = self._connection.execute(self._select, self._row(self._key, position)).fetchall()
        return found[0] if found else None

    def _refuse(self, position: int, error: Exception) -> None:
        if not self._connection.in_transaction:
            raise error
        problem = Problem(None, "refused", f"SQLite refused it: {error}")
        self._load.refused[position] = error.problems[0] if isinstance(error, Invalid) else problem

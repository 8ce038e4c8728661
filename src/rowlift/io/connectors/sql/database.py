"""What a database supplies to a sink: its dialect and its bulk load."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from rowlift.io.connectors.sql.blocks import Block, BlockField
from rowlift.io.connectors.sql.column_types import NUMBERS, column_type
from rowlift.io.connectors.sql.fits import Fit
from rowlift.io.formats.arrow.layout import NOTHING, Seen, join, observe
from rowlift.model.errors import Place, Problem, RunError
from rowlift.model.types import PYTHON_CLASSES, Type

OWN = "Made by rowlift, which adds and widens columns as records need them"
"""The comment on a table that a sink made. No other table is ever altered."""

Name = tuple[str, ...]
"""A table, after its schema if it has one."""


class SqlColumn(Struct, frozen=True):
    name: str
    type: str
    """The type as the database spells it."""
    has_default: bool = False
    details: Any = None
    holds: Type | None = None
    """The type of its values, if `widened` may widen it."""


class SqlTable(Struct, frozen=True):
    name: Name
    columns: dict[str, SqlColumn]
    """The columns that can be written."""
    own: bool
    generated: tuple[str, ...] = ()
    """The columns that the database computes."""
    details: Any = None


class Change(Struct, frozen=True):
    """How to alter a table that rowlift made. Each column is given with its type."""

    retyped: dict[str, str]
    added: dict[str, str]
    key: Sequence[str]
    is_new: bool
    """Whether this transaction made the table."""


class Load(Struct):
    """The records of a block on their way into a table."""

    block: Block
    table: SqlTable
    key: Sequence[str]
    """The columns by which a row replaces an earlier one. With none, rows are only added."""
    fields: dict[int, tuple[BlockField, SqlColumn]]
    """Each field with its column, by the field's index in the block."""
    values: dict[int, list[Any]]
    """Converted values by the field's index, where they differ from the cells."""
    refused: dict[int, Problem]
    newer_by: SqlColumn | None = None
    """The column in which a record must not be less than the row that it replaces."""
    older: set[int] = field(default_factory=set)
    """The records that were left out for being older than their row."""

    def kept(self) -> Sequence[int]:
        """The records that have not been refused so far."""
        positions = range(self.block.height)
        return [at for at in positions if at not in self.refused] if self.refused else positions

    def index_of(self, column: str) -> int:
        return next(index for index, (_, it) in self.fields.items() if it.name == column)

    def column(self, index: int) -> list[Any]:
        return self.values[index] if index in self.values else self.block.cells(index)

    def given(self) -> list[tuple[int, ...]] | None:
        """The fields to write for each record, if that is not always all of them."""
        uneven = {
            index: it.absent
            for index, (it, column) in self.fields.items()
            if it.absent and (column.has_default or self.key)
        }
        if not uneven:
            return None
        return [
            tuple(index for index in self.fields if at not in uneven.get(index, ()))
            for at in range(self.block.height)
        ]


class SqlDatabase:
    """One connection, with one transaction at a time. Names are quoted as in standard SQL."""

    label: str
    """What errors call the database."""
    block: type[Block]
    """The form in which workers pack records for `insert`."""
    most_columns: int
    ignores_case = True
    has_json = True
    alters_in_transaction = True
    """If not, `alter` first rolls the transaction back, and the sink then repeats its writes."""

    def failures(self) -> AbstractContextManager[None]:
        """Turn temporary errors into Outage, and permanent ones into RunError."""
        raise NotImplementedError

    def exists(self) -> bool:
        """False if `begin` would create the database."""
        return True

    def begin(self, *, replacing: bool) -> None:
        """Begin a transaction, connecting first if need be."""
        raise NotImplementedError

    def commit(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Roll back anything uncommitted, and disconnect. Never raises."""
        raise NotImplementedError

    def execute(self, statement: str) -> Any:
        """Run a statement and return its cursor."""
        raise NotImplementedError

    def lock(self, table: Name, writer: str) -> None:
        """Wait for any other transaction that took this lock, unless `begin` waits for all."""

    def literal(self, text: str) -> str:
        return text_literal(text)

    def log_name(self, table: Name) -> str:
        """The literal that stands for a table in the logs beside it."""
        return self.literal(table[-1].lower() if self.ignores_case else table[-1])

    def describe(self, name: Name) -> SqlTable | None:
        raise NotImplementedError

    def objection(self, name: str) -> str | None:
        """Why a column cannot have this name, or None if it can."""
        return "a column's name cannot have a NUL in it; rename the field" if "\0" in name else None

    def type_for(self, seen: Seen, *, in_key: bool = False) -> str:
        """The database's name for `column_type(seen)`."""
        raise NotImplementedError

    def create(self, name: Name, types: dict[str, str], key: Sequence[str]) -> None:
        """Create a table that `describe` will know as rowlift's own."""
        raise NotImplementedError

    def alter(self, table: SqlTable, change: Change) -> None:
        if change.retyped:
            self.retype(table, change)
        for name, spelt in change.added.items():
            self.execute(f"ALTER TABLE {quoted(*table.name)} ADD {quoted(name)} {spelt}")

    def retype(self, table: SqlTable, change: Change) -> None:
        raise NotImplementedError

    def widened(self, table: SqlTable, column: SqlColumn, seen: Seen) -> str:
        """The wider type for a committed column of a table that rowlift made."""
        if not (held := column.holds) or not seen.kinds:
            return column.type
        if held.kind == "datetime":
            # A column that was made from nulls alone may turn out to need a time zone.
            zoned = not held.zone and column_type(seen).zone and not self._ends(table, column)
            return self.type_for(seen) if zoned else column.type
        numbers = replace(seen, kinds=seen.kinds & NUMBERS)
        any_held = Seen(frozenset({held.kind}), scales=frozenset({held.scale}))
        wanted = column_type(join(numbers, any_held))
        if (wanted.kind, wanted.scale) == (held.kind, held.scale):
            return column.type
        ends = map(PYTHON_CLASSES[held.kind], self._ends(table, column))
        both = join(numbers, observe(list(ends)))
        spelt = self.type_for(both)
        return column.type if spelt == self.type_for(NOTHING) else spelt

    def _ends(self, table: SqlTable, column: SqlColumn) -> list[str]:
        """The least and the greatest value as text, unless all are null."""
        name = quoted(column.name)
        ends = f"SELECT concat(min({name})), concat(max({name})) FROM {quoted(*table.name)}"
        return list(filter(None, self.execute(ends).fetchall()[0]))

    def empty(self, table: SqlTable) -> None:
        """Delete every row. Unlike TRUNCATE, this lets readers see them until the commit."""
        self.execute(f"DELETE FROM {quoted(*table.name)}")

    def advance_sequences(self, table: Name, columns: Sequence[str]) -> None:
        """Have these columns count on from their highest values. MySQL does that by itself."""

    def cascade_error(self, table: SqlTable, other: str) -> RunError:
        cause = f"emptying {'.'.join(table.name)} would change the rows of {other} too"
        return RunError(cause, "set mode to upsert", Place(self.label))

    def key_error(self, load: Load) -> RunError:
        cause = f"nothing keeps {listed(load.key)} unique in {'.'.join(load.table.name)}"
        fix = "give the table a primary key or a unique index on just the key's columns"
        return RunError(cause, fix, Place(self.label))

    def fit(self, column: SqlColumn, kind: str, seen: Seen) -> Fit | None:
        """The conversion that a field's cells of this kind need for the column, if any."""
        raise NotImplementedError

    def insert(self, load: Load) -> None:
        """Write a load, and note its failures in `load.refused` and `load.older`."""
        raise NotImplementedError

    def reads_json(self, column: SqlColumn) -> bool:
        """Whether the column parses text as JSON."""
        return False

    def holds_json_arrays(self, column: SqlColumn) -> bool:
        """Whether the column takes Postgres' own text for an array of JSON values."""
        return False

    def keeps_as_text(self, column: SqlColumn, value: Any) -> bool:
        """Whether this fitted value is stored as text, which has no order of its own."""
        raise NotImplementedError

    def present(self, load: Load, positions: Sequence[int]) -> set[int]:
        """Those of these records whose key has a row that `newer_by` cannot be compared with.

        Nobody else can write to those rows from now until the commit.
        """
        raise NotImplementedError

    def beside(self, table: Name, name: str, definition: str | None) -> str | None:
        """The quoted name of one of rowlift's own logs beside this table, if it can be used.

        With the `definition` of its columns, an absent log is created where that is allowed.
        """
        raise NotImplementedError


def quoted(*name: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in name)


def text_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names))


def definitions(types: dict[str, str], key: Sequence[str]) -> str:
    columns = [f"{quoted(name)} {spelt}" for name, spelt in types.items()]
    return ", ".join([*columns, f"PRIMARY KEY ({listed(key)})"] if key else columns)


def on_conflict(names: Sequence[str], key: Sequence[str], where: str = "") -> str:
    if not key:
        return ""
    changes = [f"{quoted(it)} = excluded.{quoted(it)}" for it in names if it not in key]
    action = f"UPDATE SET {', '.join(changes)}{where}" if changes else "NOTHING"
    return f" ON CONFLICT ({listed(key)}) DO {action}"

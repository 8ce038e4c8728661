"""What a sink needs of a database."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from msgspec import Struct, field

from rowlift.io.connectors.sql.blocks import Block, BlockField
from rowlift.model.errors import Problem

OWN = "Made by rowlift, which adds and widens columns as records need them"
"""The comment on a table that a sink made. No other table is ever altered."""

LOG = "rowlift_writes"
"""The table that says which run last wrote to each of the tables beside it."""

Name = tuple[str, ...]
"""A table, after its schema if it has one."""
Fit = Callable[[str], Any]
"""Converts a cell for the database. Raises Invalid if the column would alter the value."""


class SqlColumn(Struct, frozen=True):
    name: str
    type: str
    """The type as the database spells it."""
    has_default: bool = False
    details: Any = None


class SqlTable(Struct, frozen=True):
    name: Name
    columns: dict[str, SqlColumn]
    """The columns that can be written."""
    own: bool
    generated: tuple[str, ...] = ()
    """The columns that the database computes."""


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


class SqlDatabase(Protocol):
    """One connection, with one transaction at a time."""

    label: str
    most_columns: int
    ignores_case: bool
    has_json: bool

    def failures(self) -> AbstractContextManager[None]:
        """Turn temporary errors into Outage, and permanent ones into RunError."""

    def begin(self, *, replacing: bool) -> None:
        """Begin a transaction, connecting first if need be."""

    def commit(self) -> None: ...

    def close(self) -> None:
        """Roll back anything uncommitted, and disconnect. Never raises."""

    def execute(self, statement: str) -> Any:
        """Run a statement and return its cursor."""

    def describe(self, name: Name) -> SqlTable | None: ...

    def objection(self, name: str) -> str | None:
        """Why a column cannot have this name, or None if it can."""

    def type_for(self, kinds: frozenset[str]) -> str:
        """A column type that holds values of all these kinds."""

    def create(self, name: Name, types: dict[str, str], key: Sequence[str]) -> None: ...

    def retype(self, table: SqlTable, types: dict[str, str], key: Sequence[str], new: bool) -> None:
        """Change the types of columns. `new` says whether this transaction made the table."""

    def widened(self, table: SqlTable, column: SqlColumn, kinds: frozenset[str]) -> str:
        """The wider type for a committed column of a table that rowlift made."""

    def empty(self, table: SqlTable) -> None: ...

    def fit(self, column: SqlColumn, kind: str) -> Fit | None:
        """The conversion that cells of this kind need for the column, or None if they need none."""

    def insert(self, load: Load) -> None:
        """Write a load, and note its failures in `load.refused` and `load.older`."""

    def reads_json(self, column: SqlColumn) -> bool: ...

    def keeps_as_text(self, column: SqlColumn, value: Any) -> bool:
        """Whether this fitted value is stored as text, which has no order of its own."""

    def present(self, load: Load, positions: Sequence[int]) -> set[int]:
        """Those of these records whose key has a row that `newer_by` cannot be compared with.

        Nobody else can write to the table from now until the commit.
        """

    def literal(self, text: str) -> str: ...

    def log_for(self, table: Name, definition: str | None) -> str | None:
        """The quoted name of the log of writes beside this table, if it can be used.

        With the `definition` of its columns, an absent log is created where that is allowed.
        """


def quoted(*name: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in name)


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

"""What a sink needs of a database."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from msgspec import Struct

from rowlift.connectors.sql.blocks import Block, Field
from rowlift.model.errors import Problem

OWN = "Made by rowlift, which adds and widens columns as records need them"
"""The comment on a table that a sink made. No other table is ever altered."""

Name = tuple[str, ...]
"""A table, after its schema if it has one."""
Fit = Callable[[str], Any]
"""From a cell to what the database is given. Raises Invalid if the column would not keep it."""


class Column(Struct, frozen=True):
    name: str
    type: str
    """As the database spells it."""
    has_default: bool = False
    details: Any = None


class Table(Struct, frozen=True):
    name: Name
    columns: dict[str, Column]
    """Those that can be written."""
    own: bool


class Load(Struct):
    """The records of a block on their way into a table."""

    block: Block
    table: Table
    key: Sequence[str]
    """The columns by which a row replaces an earlier one. With none, rows are only added."""
    fields: dict[int, tuple[Field, Column]]
    """By the field's place in the block."""
    values: dict[int, list[Any]]
    """Likewise, where they differ from the cells."""
    refused: dict[int, Problem]

    def column(self, index: int) -> list[Any]:
        return self.values[index] if index in self.values else self.block.cells(index)

    def given(self) -> list[tuple[int, ...]] | None:
        """The fields to write for each record, if that is not always all of them."""
        uneven = {
            index: field.absent
            for index, (field, column) in self.fields.items()
            if field.absent and (column.has_default or self.key)
        }
        if not uneven:
            return None
        return [
            tuple(index for index in self.fields if at not in uneven.get(index, ()))
            for at in range(self.block.height)
        ]


class Database(Protocol):
    """One connection, with one transaction at a time."""

    label: str
    most_columns: int
    ignores_case: bool

    def failures(self) -> AbstractContextManager[None]:
        """Raises Outage for what may pass, and RunError for what will not."""

    def begin(self, *, replacing: bool) -> None:
        """Connects if need be."""

    def commit(self) -> None: ...

    def close(self) -> None:
        """Undoes what was not committed. Never raises."""

    def execute(self, statement: str) -> Any:
        """Gives a cursor."""

    def describe(self, name: Name) -> Table | None: ...

    def objection(self, name: str) -> str | None:
        """Why no column can have this name."""

    def type_for(self, kinds: frozenset[str]) -> str:
        """A type that holds them all."""

    def create(self, name: Name, types: dict[str, str], key: Sequence[str]) -> None: ...

    def retype(self, table: Table, types: dict[str, str], key: Sequence[str], new: bool) -> None:
        """`new` says whether this transaction made the table."""

    def widened(self, table: Table, column: Column, kinds: frozenset[str]) -> str:
        """The type for a committed column of an own table, which keeps all that it holds."""

    def empty(self, table: Table) -> None: ...

    def fit(self, column: Column, kind: str) -> Fit | None:
        """None if the cell is fine as it is."""

    def insert(self, load: Load) -> None:
        """Adds to `load.refused`."""


def quoted(*name: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in name)


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(quoted, names))


def definitions(types: dict[str, str], key: Sequence[str]) -> str:
    columns = [f"{quoted(name)} {spelt}" for name, spelt in types.items()]
    return ", ".join([*columns, f"PRIMARY KEY ({listed(key)})"] if key else columns)


def on_conflict(names: Sequence[str], key: Sequence[str]) -> str:
    if not key:
        return ""
    changes = [f"{quoted(it)} = excluded.{quoted(it)}" for it in names if it not in key]
    action = f"UPDATE SET {', '.join(changes)}" if changes else "NOTHING"
    return f" ON CONFLICT ({listed(key)}) DO {action}"

"""Which values of `newer_by` have an order, and that order where a database lacks it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from rowlift.io.connectors.sql.column_types import NUMBERS
from rowlift.io.connectors.sql.database import Load, SqlDatabase
from rowlift.model.errors import Invalid
from rowlift.model.newer import is_older, moment_in, unordered


def refuse_unordered(database: SqlDatabase, load: Load) -> None:
    """Refuse `newer_by` text that is not an ISO 8601 time, as text order puts 9 after 10."""
    assert load.newer_by
    index = load.index_of(load.newer_by.name)
    field, values = load.fields[index][0], load.column(index)
    problem = unordered(field.name)
    for at in load.kept():
        value, kind = values[at], field.kind_at(at)
        untyped = kind not in NUMBERS and database.keeps_as_text(load.newer_by, value)
        if value in ("nan", "NaN") or (untyped and not moment_in(value)):
            load.refused[at] = problem


def find_older(load: Load, rows: Iterable[Sequence[Any]]) -> set[int]:
    """The records that are older than their row, or than an earlier record with their key.

    Each of `rows` is a record's position, a number for its key, its `newer_by` and that of its row,
    in order of position. A record that cannot be compared is refused.
    """
    older, newest = set(), dict[Any, Any]()
    for position, key, new, held in rows:
        try:
            if is_older(new, newest.get(key, held)):
                older.add(int(position))
            else:
                newest[key] = new
        except Invalid as invalid:
            load.refused[int(position)] = invalid.problems[0]
    return older

"""The limit on the columns that an output makes of keys. Each costs a cell in every row."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from rowlift.model.errors import RunError
from rowlift.model.flow import Shape


class TooManyColumns(RunError):
    """An output has too many columns. A run ends, but a server rejects the messages to blame."""


def found_keys(keys: Iterable[str], shape: Shape) -> set[str]:
    """The keys that no header, schema or step names."""
    return set(keys).difference(shape.columns, shape.types)


def limit_keys(keys: Collection[str], shape: Shape) -> None:
    """Raise TooManyColumns if there are too many keys. Call this before building the columns."""
    if len(keys) > shape.most_columns:
        limit_columns(len(found_keys(keys, shape)), shape)


def limit_columns(found: int, shape: Shape) -> None:
    if found > shape.most_columns:
        raise TooManyColumns(
            f"the records have over {shape.most_columns:,} different keys, "
            "and the output would make a column of each",
            "write JSON Lines, turn keys that are data into values, or raise limits.columns",
        )

"""JSON Lines as a table, where every record has the same keys and each key one plain type.

Polars' reader retypes values and invents nulls. So its reading stands only if writing the table
gives the same bytes back, which proves that nothing was changed.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from rowlift.model.types import Row

if TYPE_CHECKING:
    from rowlift.columns import Table

_SPACED = (b'": ', b'":'), (b', "', b',"')
"""Python's `json` module puts these spaces in by default."""


def compact(data: bytes) -> bytes:
    """Without the spaces and carriage returns that its first line suggests."""
    first = data[: data.find(b"\n") + 1]
    for loose, tight in *_SPACED, (b"\r\n", b"\n"):
        if loose in first:
            data = data.replace(loose, tight)
    return data if data.endswith(b"\n") else data + b"\n"


def classes_of(rows: list[Row]) -> dict[str, type] | None:
    """The class of each field, if these records would make a table. All nulls count as text."""
    keys = list(rows[0]) if rows else []
    if not keys or any(list(row) != keys for row in rows):
        return None
    found: dict[str, set[type]] = {key: {type(row[key]) for row in rows} for key in keys}
    classes = {key: kinds - {type(None)} or {str} for key, kinds in found.items()}
    if any(len(kinds) > 1 or not kinds <= {str, int, float, bool} for kinds in classes.values()):
        return None
    return {key: kinds.pop() for key, kinds in classes.items()}


def read_table(data: bytes, classes: dict[str, type], nesting: int) -> Table | None:
    import polars as pl

    from rowlift.columns import SeriesColumn, Table
    from rowlift.formats.json.tables import encode_table

    try:
        frame = pl.read_ndjson(data, schema=pl.Schema(classes)).rechunk()
    except pl.exceptions.PolarsError:
        return None
    columns = dict(zip(classes, map(SeriesColumn, frame.get_columns()), strict=True))
    table = Table(dict(columns), frame.height)
    return table if encode_table(table, nesting)[0] == compact(data) else None

"""Refuses the records that a table of cells would show as a blank line, which readers skip."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rowlift.io.formats.cell_grid import Check, Grid, Texts, grid_of
from rowlift.model.errors import Problem
from rowlift.model.flow import Shape
from rowlift.model.specs import WriteOptions
from rowlift.model.types import Row

if TYPE_CHECKING:
    import polars as pl

BLANK_ROW = Problem(
    None,
    "blank_row",
    "the record has no value, so it would read back as a blank line; "
    "filter such records, keep another field, or set output.blank_rows to write",
)


def filled_grid(
    rows: list[Row],
    shape: Shape,
    options: WriteOptions,
    check: Check | None = None,
    *,
    padded: bool = False,
) -> Grid:
    """The rows' cells, less the blank rows. `padded` counts a cell of spaces as blank."""
    grid = grid_of(rows, shape, options, check)
    if options.blank_rows == "write":
        return grid
    blank: range | list[int] = range(grid.height)
    for texts in grid.columns.values():
        if not (blank := _blank_among(texts, blank, padded)):
            break
    if not blank:
        return grid
    refused = dict(grid.refused)
    kept = [at for at in range(len(rows)) if at not in refused]
    refused |= {kept[at]: BLANK_ROW for at in blank}
    # Build the columns again, so that a refused record adds none.
    rest = grid_of([it for at, it in enumerate(rows) if at not in refused], shape, options, check)
    return Grid(rest.columns, rest.height, sorted(refused.items()))


def _blank_among(texts: Texts, rows: range | list[int], padded: bool) -> list[int]:
    if padded:
        return [at for at in rows if not (texts[at] or "").strip(" \t")]
    return [at for at in rows if texts[at] is None] if None in texts else []


def has_null_row(columns: list[pl.Series]) -> bool:
    import polars as pl

    if not all(column.has_nulls() for column in columns):
        return False
    return bool(pl.select(pl.all_horizontal(it.is_null() for it in columns).any()).item())

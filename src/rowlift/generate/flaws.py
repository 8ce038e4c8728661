"""Flaws on request: some records have one field replaced by one of its `flawValues`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any

import polars as pl

from rowlift.generate.draws import Draws, Values, shuffled
from rowlift.generate.literals import literal
from rowlift.generate.options import OptionMap, to_share
from rowlift.generate.paths import Fields, Path, walk
from rowlift.model.columns import Table
from rowlift.model.columns.table import column_of
from rowlift.model.errors import RunError
from rowlift.model.tasks import FieldSpec
from rowlift.model.types import Type

FLAW = "__flaw"
"""An omitted field, which is null in a sound record, and otherwise picks the record's flaw."""


def flaw_field(step: OptionMap, fields: Fields) -> Fields:
    """The field to add to a step for its option `flaws`, if any."""
    if not (share := step.get("flaws", _to_share, 0.0)):
        return ()
    if not _flaws_of(fields):
        fix = 'give a field "flawValues", or take the fields from a schema with constraints'
        raise step.error("flaws", "no field can have a flaw", fix)
    return (FieldSpec(FLAW, Type("long"), {"omit": True, FLAW: share}),)


def _to_share(text: str) -> float:
    with suppress(ValueError):
        return to_share(f"{text[:-1]}e-2" if text.endswith("%") else text)
    raise ValueError("must be a share of the records, such as 5% or 0.05")


def flaw_picks(share: float, rows: int) -> Values:
    def is_sound(draws: Draws) -> Any:
        return shuffled(draws.row, max(rows, 1), draws.key) >= round(rows * share)

    return Values(lambda draws: pl.Series(draws.between(0, 1 << 60))).nulled(is_sound)


def _flaws_of(fields: Fields, typed: bool = False) -> list[tuple[Path, list[Any]]]:
    return [
        (path, values) for path, field in walk(fields) if (values := list(_values(field, typed)))
    ]


def _values(field: FieldSpec, typed: bool) -> Iterator[Any]:
    """Text takes the field's type if it can. Otherwise it is a flaw of the wrong type."""
    for written in OptionMap.of(field).items("flawValues"):
        try:
            yield literal(written, field.type) if typed or isinstance(written, str) else written
        except ValueError:
            yield from [] if typed else [written]


def with_flaws(table: Table, picks: pl.Series, fields: Fields, *, typed: bool) -> Table:
    """With `typed`, the output can hold only values of each field's type."""
    changed = _changed(lambda name: table.columns[name].values(), picks, fields, typed)
    return Table(table.columns | {name: column_of(it) for name, it in changed.items()}, len(table))


def frame_with_flaws(frame: pl.DataFrame, picks: pl.Series, fields: Fields) -> pl.DataFrame:
    changed = _changed(lambda name: frame[name].to_list(), picks, fields, True)
    return frame.with_columns(
        pl.Series(name, it, frame[name].dtype) for name, it in changed.items()
    )


def _changed(
    values_of: Callable[[str], list[Any]], picks: pl.Series, fields: Fields, typed: bool
) -> dict[str, list[Any]]:
    if not (flaws := _flaws_of(fields, typed)):
        cause = "every flaw is a value of the wrong type, which typed data cannot hold"
        raise RunError(cause, "write CSV or JSON, or add constraints", fields[0].place)
    columns = {name: values_of(name) for name in {path[0] for path, _ in flaws}}
    for row in picks.is_not_null().arg_true():
        pick, first = divmod(picks[row], len(flaws))
        # A field may be inside a null or an empty array, and then the next one gets the flaw.
        for (top, *inner), values in flaws[first:] + flaws[:first]:
            if _put(columns[top], row, inner, deepcopy(values[pick % len(values)])):
                break
    return columns


def _put(holder: Any, key: str | int, path: list[str], value: Any) -> bool:
    for name in path:
        holder, key = holder[key], name
        while isinstance(holder, list) and holder:
            holder = holder[0]
        if not (isinstance(holder, dict) and key in holder):
            return False
    holder[key] = value
    return True

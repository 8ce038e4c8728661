"""Steps that stand for data that is already there. They are read for their keys, never written."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import polars as pl

from rowlift.catalog.document import quoted
from rowlift.generate.literals import dtype_of, literal
from rowlift.generate.location import (
    format_of_step,
    format_settings,
    header_by_default,
    path_of,
    spellings,
    two_way_options,
)
from rowlift.generate.options import OptionMap, to_flag
from rowlift.generate.records import Keys
from rowlift.model.errors import Invalid, PipelineError, Place
from rowlift.model.flow import Sample, Wanted
from rowlift.model.paths import value_at
from rowlift.model.specs import Endpoint, Limits, is_address
from rowlift.model.tasks import FieldSpec, KeyFields, StepSpec
from rowlift.model.types import Row

SWITCHES = ("enableDataGeneration", "enableReferenceMode")


def is_existing(step: StepSpec) -> bool:
    options = OptionMap.of(step)
    return options.flag(SWITCHES[1]) or not options.get(SWITCHES[0], to_flag, True)


def keys_in(step: StepSpec, end: KeyFields, into: list[FieldSpec], held: str | None) -> Keys:
    """A step's distinct keys, in the types of the child's fields. They are cached in `held`."""
    if held and os.path.exists(held):
        frame = pl.read_ipc(held)
    else:
        frame = _keys(step, end, into)
        if held:
            frame.write_ipc(held)
    return Keys(frame.height, [column.gather for column in frame.rechunk()])


def _keys(step: StepSpec, end: KeyFields, into: list[FieldSpec]) -> pl.DataFrame:
    def column(rows: list[Row], name: str, field: FieldSpec) -> pl.Series:
        try:
            values = [literal(value := _at(row, name), field.type) for row in rows]
        except Invalid as error:
            raise PipelineError(f"in {path_of(step)}, {error}", "", end.place) from None
        except ValueError as error:
            cause = f"a key in {path_of(step)} {error}, not {quoted(str(value))}"
            raise OptionMap.of(field).error("", cause, "give it the type of the keys") from None
        return pl.Series(values, dtype=dtype_of(field.type))

    pairs = list(enumerate(zip(end.fields, into, strict=True)))
    frames = [
        pl.DataFrame({str(at): column(rows, *pair) for at, pair in pairs}).drop_nulls()
        for rows in _chunks(step, end.fields)
    ]
    if not any(frame.height for frame in frames):
        cause = f"no record in {path_of(step)} has {' and '.join(map(quoted, end.fields))}"
        fix = 'check the names. A CSV file needs "header: true", or the step\'s "fields" in order'
        raise PipelineError(cause, fix, end.place)
    return pl.concat(frames).unique(maintain_order=True)


def _at(row: Row, name: str) -> Any:
    value = row[name] if name in row else value_at(row, name)
    return None if value == "" else value


def _chunks(step: StepSpec, names: tuple[str, ...]) -> Iterator[list[Row]]:
    from rowlift.io.connectors.file import open_source

    options, format, path = OptionMap.of(step), format_of_step(step)[1], path_of(step)
    if not (os.path.exists(path) or is_address(path)):
        fix = "put the data there, or let the step generate it"
        raise options.error("path", f"it is only read, but there is no {path}", fix)
    config = header_by_default(format) | format_settings(
        options, spellings(two_way_options(format))
    )
    unnamed = () if config.get("header", True) else step.fields
    wanted = Wanted(names, {at: field.name for at, field in enumerate(unnamed)})
    config |= {"path": path.replace("$", "$$"), "format": format}
    with closing(open_source(Endpoint(parameters=config, place=step.place), Limits())) as source:
        file = source.probe(wanted).source
        for chunk in source.chunks():
            if isinstance(chunk, Sample):
                file = chunk.source
                continue
            decoded = chunk.decode(False)
            for _, problem in decoded.unreadable:
                cause = f"a record of step {quoted(step.name)} is unreadable: {problem.message}"
                raise PipelineError(cause, 'mend it, or set the step\'s "format"', Place(file))
            assert isinstance(decoded.records, list)
            yield decoded.records

"""Steps that stand for data that is already there. They are read for their keys, never written."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import polars as pl

from rowlift.catalog.document import quoted
from rowlift.generate.connections import shown_as, source_of
from rowlift.generate.literals import dtype_of, literal
from rowlift.generate.location import (
    path_of,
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
            raise PipelineError(f"in {shown_as(step)}, {error}", "", end.place) from None
        except ValueError as error:
            cause = f"a key in {shown_as(step)} {error}, not {quoted(str(value))}"
            raise OptionMap.of(field).error("", cause, "give it the type of the keys") from None
        return pl.Series(values, dtype=dtype_of(field.type))

    pairs = list(enumerate(zip(end.fields, into, strict=True)))
    frames = [
        pl.DataFrame({str(at): column(rows, *pair) for at, pair in pairs}).drop_nulls()
        for rows in _chunks(step, end.fields)
    ]
    if not any(frame.height for frame in frames):
        cause = f"no record in {shown_as(step)} has {' and '.join(map(quoted, end.fields))}"
        fix = 'check the names. A CSV file needs "header: true", or the step\'s "fields" in order'
        raise PipelineError(cause, fix, end.place)
    return pl.concat(frames).unique(maintain_order=True)


def _at(row: Row, name: str) -> Any:
    value = row[name] if name in row else value_at(row, name)
    return None if value == "" else value


def positions_of(step: StepSpec, endpoint: Endpoint, fields: Sequence[FieldSpec]) -> dict[int, str]:
    """Names for the columns of a file that has no header."""
    unnamed = () if endpoint.parameters.get("header", True) else fields
    in_folders = OptionMap.of(step).items("partitionBy")
    return dict(enumerate(it.name for it in unnamed if it.name not in in_folders))


def _chunks(step: StepSpec, names: tuple[str, ...]) -> Iterator[list[Row]]:
    from rowlift.runtime.built_ins import StandardCatalog

    options, endpoint = OptionMap.of(step), source_of(step)
    if endpoint.type == "kafka":
        raise options.error("format", "keys cannot be read from Kafka", "name a file or a table")
    if endpoint.type == "file" and not (os.path.exists(path := path_of(step)) or is_address(path)):
        fix = "put the data there, or let the step generate it"
        raise options.error("path", f"it is only read, but there is no {path}", fix)
    with closing(StandardCatalog().open_source(endpoint, Limits())) as source:
        file = source.probe(Wanted(names, positions_of(step, endpoint, step.fields))).source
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

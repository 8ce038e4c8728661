"""A chunk's records as a piece, and a piece's columns as values again. This runs in workers."""

from __future__ import annotations

import math
import pickle
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from itertools import islice
from typing import Any

import polars as pl
from msgspec.structs import replace

from rowlift.model.columns import Column, ObjectColumn, SeriesColumn, Table, column_of, values
from rowlift.model.current import CURRENT
from rowlift.model.errors import Invalid, Problem
from rowlift.model.functions import MESSAGE_FIELDS
from rowlift.model.messages import Message
from rowlift.model.paths import first_keys, has_field, paths_in, split_path
from rowlift.model.sets import SetStep, SortStep
from rowlift.model.types import Row, Type
from rowlift.steps.sets import keys
from rowlift.steps.sets.aggregates import addable
from rowlift.steps.sets.fields import field_reader, is_typed_text
from rowlift.steps.sets.pieces import (
    LINE,
    MOMENT,
    NULL,
    OBJECT,
    SOURCE,
    TIME,
    WHOLE,
    Layout,
    Piece,
    Profile,
    Use,
    keeps_records,
    key_column,
    record_column,
    uses_of,
)
from rowlift.steps.sets.windowing import moments, times_in

DTYPES: dict[str, pl.DataType] = {
    "text": values.TEXT,
    "int": values.INT,
    "float": values.FLOAT,
    "bool": values.BOOL,
    "date": values.DATE,
    "decimal": values.DECIMAL,
    "datetime": values.DATETIME,
    NULL: values.BOOL,
    OBJECT: pl.Binary(),
}
_FORMS = {dtype: form for form, dtype in reversed(DTYPES.items()) if form != OBJECT}
_KINDS = {"text": keys.TEXT, "date": "dates"}
_PATHS_FOR_SUGGESTIONS = 200

Refused = dict[int, Problem]
"""By position, the records that the step cannot take."""


def piece_of(
    step: SetStep,
    records: Table | list[Row],
    types: dict[str, Type],
    messages: Sequence[Message] | None,
    places: pl.DataFrame | None,
) -> tuple[Piece, Refused]:
    """The piece for these records, without those that are refused. Raises RunError."""
    refused: Refused = {}
    uses = uses_of(step)
    read = {name: _read(records, use.field.name, messages, refused) for name, use in uses.items()}
    columns = {name: column for name, (column, _) in read.items()}
    if TIME in uses:
        columns[TIME] = times_in(columns[TIME], uses[TIME].field.name, refused)
    typed = {name for name in uses if is_typed_text(types, name)}
    compared = {
        name: _vetted(step, use, columns[name], name in typed, refused)
        for name, use in uses.items()
    }
    if len(refused) == len(records):
        return Piece(0), refused
    if refused:
        kept = [at for at in range(len(records)) if at not in refused]
        positions = pl.Series(kept, dtype=pl.UInt32)
        some = records.take(positions) if isinstance(records, Table) else [records[i] for i in kept]
        places = None if places is None else places[positions]
        messages = messages and [messages[at] for at in kept]
        return piece_of(step, some, types, messages, places)[0], refused

    stored: dict[str, pl.Series] = {} if places is None else places.to_dict()
    profiles: dict[str, Profile] = {}
    for name, use in uses.items():
        form = _form_of(columns[name])
        stored[use.column] = _stored(step, columns[name], form)
        if form == OBJECT and use.compared:
            stored[key_column(use.column)] = pl.Series(compared[name], dtype=pl.Binary)
        profile = _profile(use, columns[name], form, name in typed)
        profiles[use.column] = replace(profile, found=read[name][1])
    names = None
    if keeps_records(step):
        whole = messages if messages is not None and isinstance(step, SortStep) else records
        names, own = _record_columns(whole)
        for key, column in own.items():
            profiles[key] = Profile(OBJECT if names is None else _form_of(column))
            stored[key] = _stored(step, column, profiles[key].form)
    paths: tuple[str, ...] = ()
    if not all(it.found for it in profiles.values()):
        first = records if isinstance(records, list) else records.take(pl.Series([0])).rows()
        paths = tuple(islice(paths_in(first[0]), _PATHS_FOR_SUGGESTIONS))
    # A count of records reads no field, and a Parquet file needs a column.
    frame = pl.DataFrame(stored or {"none": pl.repeat(True, len(records), eager=True)})
    weight = int(frame.estimated_size())
    piece = Piece(len(records), _parquet(frame), Layout(profiles, names), weight, paths)
    return replace(piece, sourced=places is not None and places[SOURCE].count() > 0), {}


def _read(
    records: Table | list[Row], name: str, messages: Sequence[Message] | None, refused: Refused
) -> tuple[Column, bool]:
    """A field's values, and whether any record has the field."""
    path = split_path(name)
    if isinstance(records, Table):
        if name in records.columns:
            return records.columns[name], True
        records = records.select(first_keys(path)).rows()
    with suppress(KeyError):
        return column_of([row[name] for row in records]), True
    found: list[Any] = []
    read = field_reader(name)
    for at, row in enumerate(records):
        CURRENT.message = messages[at] if messages else None
        try:
            found.append(read(row))
        except Invalid as invalid:
            refused.setdefault(at, invalid.under(name)[0])
            found.append(None)
    of_message = messages is not None and name in MESSAGE_FIELDS
    return column_of(found), of_message or any(has_field(row, path) for row in records)


def _form_of(column: Column) -> str:
    series = column.series()
    if series is None:
        return OBJECT
    return NULL if series.null_count() == len(series) else _FORMS.get(series.dtype, OBJECT)


def _vetted(
    step: SetStep, use: Use, column: Column, typed: bool, refused: Refused
) -> list[bytes | None]:
    """Refuse what cannot be added or compared. Gives the keys of values that have no dtype."""
    form, name = _form_of(column), use.field.name
    adds = use.added and form not in (NULL, "int", "float", "decimal", "bool")
    compares = use.compared and form == OBJECT
    found: list[bytes | None] = []
    for at, value in enumerate(column.values() if adds or compares else ()):
        found.append(None)
        if value is None:
            continue
        if adds and not typed and isinstance(value, str) and keys.is_numeral(value):
            fix = f'give it a type in a schema step before this one, as in "{name}: decimal"'
            raise step.error(f'"{name}" is text, which cannot be added', fix, use.field.place)
        try:
            if adds:
                addable(value)
            found[at] = keys.key_of(value) if compares else None
        except Invalid as invalid:
            refused.setdefault(at, invalid.under(name)[0])
    return found


def _profile(use: Use, column: Column, form: str, typed: bool) -> Profile:
    profile = Profile(form)
    series: Any = column.series()
    if form == "float":
        finite = series.filter(series.is_finite())
        sizes = finite.filter(finite != 0).abs()
        ends = [math.frexp(it)[1] for it in (sizes.min(), sizes.max()) if it]
        zeros = finite.filter(finite == 0)
        profile = Profile(
            form,
            span=(ends[0] - 53, ends[1]) if ends else None,
            finite=len(finite) == series.count(),
            negative_zero=(1 / zeros < 0).any(),
        )
    elif form == "decimal":
        scales = series.struct.field("scale")
        profile = Profile(form, span=(scales.min(), scales.max()))
    if not use.ordered or form == NULL:
        return profile
    kinds, texts, numerals = {_KINDS.get(form, keys.NUMBER)}, 0, 0
    if form == OBJECT:
        present = [it for it in column.values() if it is not None]
        kinds = set(map(keys.kind_of, present))
        words = [it for it in present if isinstance(it, str) and it]
        texts, numerals = len(words), sum(bool(keys.is_numeral(it)) for it in words)
    elif form == "datetime":
        aware = series.struct.field("offset").count()
        kinds = {keys.AWARE} if aware else set()
        kinds |= {keys.NAIVE} if aware < series.count() else set()
    elif form == "text" and not typed:
        texts, numerals = (series != "").sum(), series.str.contains(keys.NUMERAL).sum()
        profile = replace(profile, offsets=_offsets_in(series))
    return replace(profile, kinds=frozenset(kinds), texts=texts, numerals=0 if typed else numerals)


def _offsets_in(texts: pl.Series) -> frozenset[str]:
    offsets = texts.filter(texts.str.contains(keys.WITH_OFFSET)).str.tail(6).unique()
    return frozenset([*offsets, *[keys.NO_OFFSET] * texts.str.contains(keys.IN_UTC).any()])


def _record_columns(records: Any) -> tuple[tuple[str, ...] | None, dict[str, Column]]:
    if isinstance(records, Table):
        columns = records.columns
    else:
        names = list(records[0]) if type(records[0]) is dict else []
        if not names or any(type(row) is not dict or list(row) != names for row in records):
            return None, {WHOLE: ObjectColumn(list(records))}
        columns = {name: column_of([row[name] for row in records]) for name in names}
    return tuple(columns), {record_column(at): it for at, it in enumerate(columns.values())}


def _stored(step: SetStep, column: Column, form: str) -> pl.Series:
    if form != OBJECT:
        series = column.series()
        assert series is not None
        if series.null_count() == len(series):
            return pl.Series(dtype=DTYPES[form]).clear(len(series))
        return series
    try:
        pickles = [None if it is None else pickle.dumps(it, 5) for it in column.values()]
    except Exception as error:
        fix = "have the steps before it return plain values"
        raise step.error(f"a value cannot be held on disk: {error}", fix) from None
    return pl.Series(pickles, dtype=pl.Binary)


def _parquet(frame: pl.DataFrame) -> bytes:
    file = BytesIO()
    frame.write_parquet(file, compression="lz4", statistics=False)
    return file.getvalue()


def column_in(series: pl.Series, form: str) -> Column:
    """The values that a stored column stands for."""
    if form == OBJECT:
        return ObjectColumn([it and pickle.loads(it) for it in series.to_list()])
    if form == MOMENT:
        return moments(series)
    if form == NULL:
        return SeriesColumn(pl.Series(dtype=values.NULL).clear(len(series)))
    return SeriesColumn(series.cast(DTYPES[form]))


def records_in(frame: pl.DataFrame, layout: Layout) -> Table | list[Any]:
    forms = layout.forms
    columns = [column_in(frame[key], forms[key]) for key in layout.record_columns]
    if layout.names is None:
        return columns[0].values()
    return Table(dict(zip(layout.names, columns, strict=True)), frame.height)


def conform(step: SetStep, data: bytes, old: Layout, new: Layout) -> bytes:
    frame = pl.read_parquet(BytesIO(data))
    compared = {use.column for use in uses_of(step).values() if use.compared}
    stored = {key: frame[key] for key in (SOURCE, LINE) if key in frame}
    forms = old.forms
    for key, form in new.forms.items():
        if forms.get(key) == form:
            stored |= {it: frame[it] for it in (key, key_column(key)) if it in frame}
            continue
        if key == WHOLE:
            table: Any = records_in(frame, old)
            column: Column = ObjectColumn(table.rows())
        else:
            column = column_in(frame[key], forms[key])
        stored[key] = _stored(step, column, form)
        if form == OBJECT and key in compared:
            found = [None if it is None else keys.key_of(it) for it in column.values()]
            stored[key_column(key)] = pl.Series(found, dtype=pl.Binary)
    return _parquet(pl.DataFrame(stored))

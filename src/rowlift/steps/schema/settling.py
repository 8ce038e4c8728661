"""Settles how a file spells its numbers and dates, column by column, from its first records.

A value proves a reading when it has no other. A reading is settled when a tenth of the values
prove it and none proves the opposite one. Any sign of a decimal comma, in any numeric column, puts
`1.500` in doubt in the columns that stay unsettled.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from itertools import islice
from typing import Any

from rowlift.model.entity import Entity, FieldDef, Schema
from rowlift.model.errors import Invalid
from rowlift.model.paths import find, split_path
from rowlift.model.spelling.faults import Unfit
from rowlift.model.spelling.moments import readings_of
from rowlift.model.spelling.numbers import read
from rowlift.model.spelling.shapes import has_short_year, order_of
from rowlift.model.types import NUMBERS, PYTHON_CLASSES, Row
from rowlift.steps.schema.containers import as_array, as_record
from rowlift.steps.schema.entities import Entities, is_array, kind_of
from rowlift.steps.schema.scalars import NUMBER_SPELLINGS, POINT_IN_DOUBT

SAMPLE_ROWS = 10_000
_PROOF_ONE_IN = 10
_LINE_THAT_IS_NOT_ISO = re.compile(r"\n(?!\d{4}-\d)")

_USUAL_NUMBER = r"-?[0-9]*+\.?[0-9]*+"
_USUAL_MOMENT = r"[0-9]{4}-[0-9][-+:.0-9TZ ]*+"


def _is_open(field: FieldDef) -> bool:
    """Whether the schema leaves the field's spelling to the file."""
    spelt = PYTHON_CLASSES[kind_of(field)] in (*NUMBERS, date, datetime)
    return spelt and field.pattern is None and field.decimal is None and field.epoch is None


def needs_sample(schema: Schema) -> bool:
    entities = Entities(schema)
    every = (entities.root, *entities.under(entities.root))
    return schema.mode != "validate" and any(_is_open(it) for each in every for it in each.fields)


def usual_forms(schema: Schema) -> tuple[tuple[str, str], ...] | None:
    """A regular expression for each field's usual text. Rows that match have nothing to settle."""
    entities = Entities(schema)
    fields = entities.root.fields
    if any(
        entities.of(it) or it.decimal == "," or (is_array(it) and _is_open(it)) for it in fields
    ):
        return None
    return tuple(
        (name, _USUAL_NUMBER if _is_numeric(it) else _USUAL_MOMENT)
        for it in fields
        if _is_open(it)
        for name in (it.name, *it.aliases)
    )


def settle(schema: Schema, rows: Sequence[Row], exclude: Collection[str]) -> dict[str, str]:
    """Spellings by path, such as `lines[].price`. `exclude` names top-level fields to leave out."""
    if not needs_sample(schema):
        return {}
    entities = Entities(schema)
    sample = list(islice(rows, SAMPLE_ROWS))
    columns = list(_columns(entities, entities.root, sample, "", exclude))
    every = (entities.root, *entities.under(entities.root))
    commas = any(field.decimal == "," for each in every for field in each.fields) or any(
        _proves_comma(values) for _, field, values in columns if _is_numeric(field)
    )
    found = {path: spelling_of(field, values, commas) for path, field, values in columns}
    # List doubtful spellings last, since a summary shows only the first few.
    paths = sorted(found, key=lambda path: found[path] == POINT_IN_DOUBT)
    return {path: spelling for path in paths if (spelling := found[path])}


def _is_numeric(field: FieldDef) -> bool:
    return PYTHON_CLASSES[field.type] in NUMBERS


def _proves_comma(values: list[Any]) -> bool:
    texts = {it.strip() for it in values if type(it) is str and ("," in it or it.count(".") > 1)}
    return any(read(text, ".") is None and read(text, ",") is not None for text in texts)


def _columns(
    entities: Entities, entity: Entity, rows: list[Row], prefix: str, exclude: Collection[str] = ()
) -> Iterator[tuple[str, FieldDef, list[Any]]]:
    for field in entity.fields:
        nested, name = entities.of(field), field.name
        if name in exclude or not (nested or _is_open(field)):
            continue
        values = [it for own in (name, *field.aliases) for it in _values(rows, own)]
        if is_array(field):
            values = [it for array in _opened(as_array, values, field) for it in array]
        if not nested:
            yield prefix + name, field, values
        elif records := _opened(as_record, values, field):
            inner = f"{prefix}{name}{'[]' if is_array(field) else ''}."
            yield from _columns(entities, nested, records, inner)


def _values(rows: list[Row], name: str) -> list[Any]:
    """The field's values in the rows, without nulls."""
    values, path = [row.get(name) for row in rows], split_path(name)
    for row in rows if len(path) > 1 else ():
        if name not in row:
            with suppress(Invalid):
                values += [holder[key] for holder, key, _ in find(row, path).slots]
    return [value for value in values if value is not None]


def _opened(reader: Any, values: list[Any], field: FieldDef) -> list[Any]:
    opened = []
    for value in values:
        try:
            opened.append(reader(value, field))
        except Unfit:
            continue
    return list(filter(None, opened))


def spelling_of(field: FieldDef, values: list[Any], commas: bool) -> str | None:
    """A field's spelling. `commas` says whether the file has decimal commas anywhere."""
    texts = [value for value in values if type(value) is str]
    joined = "\n".join(["", *texts])
    numeric = _is_numeric(field)
    if numeric and not commas and "," not in joined:
        return None
    if not numeric and not _LINE_THAT_IS_NOT_ISO.search(joined):
        return None
    counts = Counter(map(str.strip, texts))
    nulls = sum(counts.pop(word.strip(), 0) for word in ("", *field.null_values))
    needed = (len(values) - values.count(None) - nulls) / _PROOF_ONE_IN
    if not numeric:
        return _date_spelling(counts, needed)
    return _number_spelling(counts, needed) or (POINT_IN_DOUBT if commas else None)


def _number_spelling(counts: Counter[str], needed: float) -> str | None:
    proofs: Counter[str] = Counter()
    for text, count in counts.items():
        marks = [mark for mark in NUMBER_SPELLINGS if read(text, mark) is not None]
        if len(marks) == 1:
            proofs[marks[0]] += count
    if len(proofs) != 1 or proofs.total() < needed:
        return None
    return NUMBER_SPELLINGS[next(iter(proofs))]


def _date_spelling(counts: Counter[str], needed: float) -> str | None:
    """The commonest pattern that the values prove. Two-digit years can only rule one out."""
    by_order: dict[str | None, Counter[str]] = {}
    for text, count in counts.items():
        if len(readings := readings_of(text)) == 1:
            (pattern,) = readings
            proofs = by_order.setdefault(order_of(pattern), Counter())
            if not has_short_year(pattern) and not pattern.startswith("yyyy-MM-dd"):
                proofs[pattern] += count
    unordered = by_order.pop(None, Counter())
    for proofs in (*by_order.values(), unordered) if len(by_order) == 1 else (unordered,):
        if proofs and proofs.total() >= needed:
            return proofs.most_common(1)[0][0]
    return None

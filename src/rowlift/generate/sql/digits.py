"""A bare `decimal` takes its digits from the expression that fills it, so that none is lost."""

from __future__ import annotations

from msgspec.structs import replace

from rowlift.generate.paths import Fields, edited
from rowlift.generate.sql.casts import as_decimal
from rowlift.generate.sql.program import program_of
from rowlift.generate.sql.scope import walk
from rowlift.generate.sql.values import NUMBERS, decimal
from rowlift.model.types import Type


def with_digits(fields: Fields) -> Fields:
    """Size the bare decimals in the order of computing, since one's digits decide the next's."""
    if not any(it.sql is not None and _has_bare(it.type) for _, it in walk(fields)):
        return fields
    first = next(it for it in program_of(fields) if _has_bare(it.field.type))
    sized = replace(first.field, type=_holding(first.field.type, first.gives))
    return with_digits(edited(fields, lambda path, it: sized if path == first.path else it))


def _has_bare(kind: Type) -> bool:
    inner = (kind.item, *(type for _, type in kind.fields))
    return kind.is_bare or any(it and _has_bare(it) for it in inner)


def _holding(declared: Type, given: Type) -> Type:
    if declared.is_bare:
        found = as_decimal(given) if given.kind in NUMBERS else decimal(38, 18)
        return replace(found, is_bare=False)
    if declared.item:
        return replace(declared, item=_holding(declared.item, given.item or given))
    # Members pair as they do in the cast: by name if all can, and otherwise by position.
    named = {name.lower(): type for name, type in given.fields}
    names = [name.lower() for name, _ in declared.fields]
    if sorted(named) != sorted(names):
        named = dict(zip(names, (type for _, type in given.fields), strict=False))
    members = (
        (name, _holding(type, named.get(name.lower(), given))) for name, type in declared.fields
    )
    return replace(declared, fields=tuple(members))

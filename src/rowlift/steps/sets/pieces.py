"""What a step over many records keeps of one chunk, and what is known of all such pieces.

A piece is a Parquet file. A column is in a Polars type where that holds its values exactly, and
otherwise holds a pickle of each value, beside the bytes by which the values are compared.
"""

from __future__ import annotations

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rowlift.model.sets import (
    ADDING,
    ORDERING,
    AggregateStep,
    ExpectStep,
    Field,
    SetStep,
    SortStep,
)

NULL, OBJECT = "null", "object"
"""The two forms that are not named after a Polars type."""
MOMENT = "moment"
"""The form of a window's start and end, which are stored as microseconds."""
TIME = "\0time"
"""The name of the use that a window makes of its field, whose column holds microseconds."""
WHOLE = "whole"
"""The column of pickled records, for those that do not all have the same keys."""
SOURCE, LINE = "source", "line"
"""The columns of a record's place. Where the source is null, lines count from the chunk's start."""
LIMB_BITS = 62
"""Floats are cut into whole numbers of so many bits, whose sums are exact in any order."""


class Use(Struct):
    """What a step does with one field."""

    field: Field
    column: str
    compared: bool = False
    ordered: bool = False
    added: bool = False


def uses_of(step: SetStep) -> dict[str, Use]:
    """By name, the fields that the step reads."""
    uses: dict[str, Use] = {}
    window = step.window if isinstance(step, AggregateStep) else None
    for field in step.fields[: -1 if window else None]:
        uses.setdefault(field.name, Use(field, f"f{len(uses)}"))
    if window:
        uses[TIME] = Use(window.time, f"f{len(uses)}")
    roles: list[tuple[Field, str]] = []
    if isinstance(step, AggregateStep):
        roles = [(it, "by") for it in step.by]
        roles += [(it.field, it.kind) for it in step.measures if it.field]
    elif isinstance(step, SortStep):
        roles = [(it, "by") for it in step.per] + [(it, "min") for it in step.by]
    elif isinstance(step, ExpectStep):
        roles = [(it, "by") for check in step.checks for it in check.by]
        roles += [(it, check.kind) for check in step.checks for it in check.of]
    for field, role in roles:
        use = uses[field.name]
        use.compared |= role in ("by", "unique", "count_distinct", *ORDERING)
        use.ordered |= role in ORDERING
        use.added |= role in ADDING
    return uses


def keeps_records(step: SetStep) -> bool:
    return isinstance(step, SortStep) or (isinstance(step, AggregateStep) and step.has_functions)


def key_column(column: str) -> str:
    return f"{column}_key"


def record_column(number: int) -> str:
    return f"r{number}"


class Profile(Struct, frozen=True):
    """What one column holds."""

    form: str = NULL
    kinds: frozenset[str] = frozenset()
    """If the field is ordered, its values' kinds, as `keys.kind_of` names them."""
    texts: int = 0
    numerals: int = 0
    """If the field is ordered, how many values are untyped text, and how many of those numbers."""
    span: tuple[int, int] | None = None
    """For floats, the lowest and the highest bit in use. For decimals, the range of scales."""
    finite: bool = True
    """Whether no float is NaN or infinite."""
    negative_zero: bool = False
    found: bool = True
    """Whether any record has the field."""
    offsets: frozenset[str] = frozenset()
    """If the field is ordered, the offsets of the times that it holds as untyped text."""

    def joined(self, other: Profile) -> Profile:
        forms = {self.form, other.form} - {NULL} or {NULL}
        ends = [*(self.span or ()), *(other.span or ())]
        return Profile(
            forms.pop() if len(forms) == 1 else OBJECT,
            self.kinds | other.kinds,
            self.texts + other.texts,
            self.numerals + other.numerals,
            (min(ends), max(ends)) if ends else None,
            self.finite and other.finite,
            self.negative_zero or other.negative_zero,
            self.found or other.found,
            self.offsets | other.offsets,
        )


class Layout(Struct, frozen=True):
    """The columns of a piece, or those to which all pieces are brought."""

    profiles: dict[str, Profile] = {}
    names: tuple[str, ...] | None = None
    """The keys of the records, if the piece keeps them, each in a column of its own."""

    def joined(self, other: Layout) -> Layout:
        names, ours, theirs = self.names, self.profiles, other.profiles
        if names != other.names:
            names, ours = None, {key: it for key, it in ours.items() if key.startswith("f")}
            ours[WHOLE] = Profile(OBJECT)
        return Layout({key: it.joined(theirs.get(key, it)) for key, it in ours.items()}, names)

    @property
    def forms(self) -> dict[str, str]:
        return {key: it.form for key, it in self.profiles.items()}

    @property
    def record_columns(self) -> list[str]:
        return [WHOLE] if self.names is None else list(map(record_column, range(len(self.names))))


class Piece(Struct, frozen=True):
    count: int
    data: Any = None
    layout: Layout = Layout()
    weight: int = 0
    """About how many bytes the columns take in memory."""
    paths: tuple[str, ...] = ()
    """If a field was not found, the paths that the first record does have."""
    part: Any = None
    """For SQL, the records as a part of a typed file."""
    sourced: bool = False
    """Whether any record names its own source."""

    def __reduce__(self) -> tuple[Any, ...]:
        from pickle import PickleBuffer

        piece = replace(self, data=self.data and PickleBuffer(self.data))
        return Piece, tuple(getattr(piece, name) for name in self.__struct_fields__)

"""The one schema of a folder's parts: that of its earlier parts, or else of the new records."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import closing
from copy import copy
from io import BytesIO
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from rowlift.io.files.input_file import InputFile, Member
from rowlift.io.folders.spills import Spill
from rowlift.io.formats.registry import FORMATS
from rowlift.model.flow import Part, Sample, Shape, Wanted
from rowlift.model.specs import Limits, ReadOptions, WriteOptions, is_address

if TYPE_CHECKING:
    from rowlift.io.formats.arrow.unify import Unifier

_USUAL_FOOTER_BYTES = 16 << 10

Columns = dict[str, str]
"""Each column's type in words, which are empty in a format that has no types."""


def sample_of(path: str, options: WriteOptions, limits: Limits) -> Sample | None:
    """The start of an earlier part, if its format records its columns."""
    format = FORMATS[options.format or ""]
    headed = format.has_header and options.header and not options.widths
    if not (format.read and (format.typed or headed)):
        return None
    given: dict[str, Any] = {"encoding": options.encoding}
    if format.delimiter:
        given |= {"delimiter": options.delimiter or format.delimiter, "skip": 0}
    reading = format.configured(ReadOptions, given)
    if format.key == "parquet" and is_address(path) and (it := _from_footer(path, reading, limits)):
        return it
    with closing(InputFile(path, reading, limits)) as file:
        sample = next(format.read(file, Wanted()))
    assert isinstance(sample, Sample)
    return sample if sample.columns else None


def _from_footer(address: str, options: ReadOptions, limits: Limits) -> Sample | None:
    """Spares every run the download of a whole part."""
    from rowlift.io.files.objects import last_bytes
    from rowlift.io.formats.arrow.parquet import sample_in_footer

    tail = last_bytes(address, _USUAL_FOOTER_BYTES)
    if (size := int.from_bytes(tail[-8:-4], "little") + 8) > len(tail):
        tail = last_bytes(address, size)
    member = Member(BytesIO(b"PAR1" + tail), len(tail) + 4, 0)
    with closing(InputFile(address, options, limits, member)) as file:
        return sample_in_footer(file)


class Header:
    """The columns of parts that have no types. It also says what `Typed` must do."""

    unifier: Unifier | None = None

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self.names: dict[str, None] = {}
        self.fixed: Columns | None = None
        """The columns that the folder has, once it is known to keep earlier parts."""

    def columns_in(self, sample: Sample) -> Columns:
        return dict.fromkeys(sample.columns or (), "")

    def add(self, part: Part, spill: Spill) -> None:
        self.names.update(dict.fromkeys(part.columns))

    def misfit(self, part: Part) -> tuple[str, str] | None:
        """How a part from the format's own encoder would change the folder's columns, if at all."""
        return self.difference(self._would_give(part), whole=False)

    def _would_give(self, part: Part) -> Columns:
        return dict.fromkeys(part.columns, "")

    def settle(self, spills: list[Spill], *, lasting: bool) -> Columns:
        """The columns of the new parts. With `lasting`, later records must fit them too."""
        return dict.fromkeys(self._ordered(self.names, lasting), "")

    def plain_parquet(self) -> Any:
        """The settled schema, if it is one that `small_parquet` can write."""
        return None

    def _ordered(self, found: Iterable[str], lasting: bool) -> list[str]:
        names = list(found)
        if self.fixed is None:
            declared = self._shape.columns if lasting or not names else ()
            return list(dict.fromkeys([*names, *declared]))
        # Records that name their own fields may lack some, but a header that does has changed.
        kept = (it for it in self.fixed if not self._shape.fixed or it in self._shape.columns)
        return list(dict.fromkeys([*kept, *names]))

    def difference(self, columns: Columns, *, whole: bool = True) -> tuple[str, str] | None:
        """A column in which these differ from the folder's, and how."""
        if self.fixed is None:
            return None
        for name, kind in columns.items():
            if name not in self.fixed:
                return name, f'the folder\'s parts have no column "{name}"'
            if kind != (known := self.fixed[name]):
                return name, f'"{name}" is {kind}, but in the folder\'s parts it is {known}'
        for name in self.fixed if whole else ():
            if name not in columns:
                return name, f'the folder\'s parts have the column "{name}", and the records do not'
        return None


class Typed(Header):
    """The columns of Parquet or Arrow parts. New values take the earlier types where they fit."""

    unifier: Unifier

    def __init__(
        self, shape: Shape, earlier: Sample | None, *, parquet: bool, keeps_nulls: bool
    ) -> None:
        from rowlift.io.formats.arrow.unify import Unifier

        super().__init__(shape)
        self._parquet, self._keeps_nulls = parquet, keeps_nulls
        types = shape.types | (earlier.types if earlier else {})
        self.unifier = Unifier(replace(shape, types=types), parquet)

    def columns_in(self, sample: Sample) -> Columns:
        from rowlift.io.formats.arrow.unify import Unifier

        unifier = Unifier(Shape(types=sample.types), self._parquet)
        unifier.arrange(sample.columns or ())
        return _in_words(unifier.columns)

    def add(self, part: Part, spill: Spill) -> None:
        super().add(part, spill)
        self.unifier.add(self.unifier.open(spill.part()))

    def _would_give(self, part: Part) -> Columns:
        trial = copy(self.unifier)
        trial.columns = {name: copy(it) for name, it in trial.columns.items()}
        trial.add(trial.open(part))
        return _in_words(trial.columns)

    def settle(self, spills: list[Spill], *, lasting: bool) -> Columns:
        from rowlift.io.formats.arrow.layout import observe

        self.unifier.settle(lambda: (self.unifier.open(it.part()) for it in spills))
        self.unifier.arrange(self._ordered(self.unifier.columns, lasting))
        # What has the null type could never be given a value.
        if not self._keeps_nulls and self.fixed is None:
            for column in self.unifier.columns.values():
                if (value := _text_for_nulls(column.field.type)) is not None:
                    column.note(observe([value]))
        return _in_words(self.unifier.columns)

    def plain_parquet(self) -> Any:
        from rowlift.io.folders.columns import is_plain

        return self.unifier.schema if self._parquet and is_plain(self.unifier.schema) else None


def _text_for_nulls(kind: Any) -> Any:
    """A value with text wherever the type is the null type, or None if it is so nowhere."""
    from pyarrow import types

    if types.is_list(kind) or types.is_large_list(kind):
        return None if (item := _text_for_nulls(kind.value_type)) is None else [item]
    if types.is_struct(kind):
        fields = {it.name: _text_for_nulls(it.type) for it in kind}
        return fields if any(it is not None for it in fields.values()) else None
    return "" if types.is_null(kind) else None


def _in_words(columns: dict[str, Any]) -> Columns:
    from rowlift.io.formats.arrow.types import carried_type

    kinds = {name: str(carried_type(it.field.type)) for name, it in columns.items()}
    # Parquet calls a list's item its element.
    return {name: kind.replace("<element: ", "<item: ") for name, kind in kinds.items()}

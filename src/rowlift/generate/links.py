"""The child's side of a foreign key."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from rowlift.generate.draws import Draws, Numbers, Values, numbers, shuffled
from rowlift.generate.fields import with_nulls
from rowlift.generate.groups import children_of
from rowlift.generate.literals import dtype_of
from rowlift.generate.options import OptionMap
from rowlift.generate.paths import Path
from rowlift.generate.records import Keys, Unit
from rowlift.generate.regexes import from_regex
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.tasks import FieldSpec, Reference, spark_name
from rowlift.model.types import INTEGER_BITS

_MODES = ("all-exist", "partial", "all-combinations")
_STRATEGIES = ("random", "head", "tail")
_SCAN_ROWS = 1 << 16


class Link(Struct, frozen=True):
    reference: Reference
    fields: dict[Path, FieldSpec]
    parents: Keys
    key: int

    def __post_init__(self) -> None:
        nulls = self.reference.nullability
        for name, value, known in (
            ("generationMode", self.reference.mode, _MODES),
            ("strategy", nulls.strategy if nulls else "random", _STRATEGIES),
        ):
            if value.lower() not in known:
                raise self.error(f'"{name}" cannot be "{value}"', f"use {', '.join(known)}")
        if nulls and not 0 <= nulls.share <= 1:
            raise self.error('"nullPercentage" must be from 0 to 1', "write 0.2 for 20%")
        for options in map(OptionMap.of, self.fields.values()):
            name = "seed" if "seed" in options else "enableEdgeCase"
            if name == "seed" or options.flag(name):
                cause = f'"{name}" cannot be used on a foreign key, whose values are its parent\'s'
                raise options.error(name, cause, "move it to the parent's field")

    def error(self, cause: str, fix: str) -> PipelineError:
        return PipelineError(cause, fix, self.reference.target.place)

    @property
    def patterns(self) -> int:
        """How many combinations of valid and invalid fields the key cycles through."""
        return 1 << len(self.fields) if self.reference.mode.lower() == "all-combinations" else 1

    def unit(self, rows: int, *, in_order: bool, one_each: bool) -> Unit:
        """The generators of the key's fields. With `in_order`, group n points at parent n."""
        if rows and not self.parents.count:
            raise self.error("the parent step has no keys to point at", "give it some records")
        return {
            path: self._values(position, field, rows, in_order, one_each)
            for position, (path, field) in enumerate(self.fields.items())
        }

    def _values(
        self, position: int, field: FieldSpec, rows: int, in_order: bool, one_each: bool
    ) -> Values:
        count, column = self.parents.count, self._column(position, field)
        values = Values(
            lambda draws: column(draws.group % max(count, 1) if in_order else self._pick(draws)),
            size=0 if in_order else count,
            weight=32,
            serial=in_order and one_each and rows <= count,
        )
        if self.patterns > 1:
            values = self._with_strangers(values, self._strangers(field, column), position)
        if nulls := self.reference.nullability:
            strategy, wanted = nulls.strategy.lower(), round(rows * nulls.share)
            ranks: dict[str, Callable[[Numbers], Numbers]] = {
                "head": lambda row: row,
                "tail": lambda row: max(rows - 1, 0) - row,
                "random": lambda row: shuffled(row, rows, self.key),
            }
            values = values.nulled(lambda draws: ranks[strategy](draws.row) < wanted)
        return with_nulls(values, OptionMap.of(field), ("null", position)).keyed(self.key)

    def _pick(self, draws: Draws) -> Numbers:
        """A parent for each child, where another key has set their count."""
        count, cardinality = self.parents.count, self.reference.cardinality
        if draws.codes is not None or not cardinality:
            return draws.below(count)
        shape = replace(cardinality, ratio=None, min=1, max=max(count, 1))
        sizes = children_of(shape, self.reference.target.place, lambda *_: None)
        return (sizes.draw(draws) - 1).view(np.uint64)

    def _column(self, position: int, field: FieldSpec) -> Callable[[Numbers], pl.Series]:
        dtype = dtype_of(field.type)

        def column(parents: Numbers) -> pl.Series:
            keys = self.parents.columns[position](parents)
            if keys.dtype == dtype:
                return keys
            try:
                converted = keys.cast(dtype)
                if dtype == pl.String or converted.cast(keys.dtype).equals(keys):
                    return converted
            except pl.exceptions.PolarsError:
                pass
            kind = spark_name(field.type.kind)
            cause = f'the field "{field.name}", a {kind}, cannot hold its parent\'s keys'
            raise RunError(cause, "give it the type of the parent's field", field.place)

        return column

    def _strangers(self, field: FieldSpec, column: Callable[[Numbers], pl.Series]) -> Values:
        """Values that no parent has."""
        if field.type.kind == "string":
            return from_regex("INVALID_[0-9a-f]{24}")
        if field.type.kind not in (*INTEGER_BITS, "date"):
            cause = f"all-combinations cannot make up an invalid {spark_name(field.type.kind)}"
            raise self.error(cause, "use a key of text, whole numbers or dates")
        count = self.parents.count

        @cache
        def beyond() -> pl.Series:
            pages = (numbers(at, min(at + _SCAN_ROWS, count)) for at in range(0, count, _SCAN_ROWS))
            ends = np.array([np.sort(column(it).to_physical().to_numpy())[[0, -1]] for it in pages])
            outside = pl.Series([int(ends.max()) + 1, int(ends.min()) - 1], dtype=pl.Int128)
            fitting = outside.cast(pl.Int64, strict=False).cast(dtype_of(field.type), strict=False)
            if fitting.is_null().all():
                cause = f'the keys of "{field.name}" reach both ends of its type'
                raise RunError(cause, "use a wider type", field.place)
            return fitting.drop_nulls().head(1)

        return Values(lambda draws: beyond().new_from_index(0, len(draws)))

    def _with_strangers(self, valid: Values, invalid: Values, position: int) -> Values:
        def draw(draws: Draws) -> pl.Series:
            is_valid = pl.Series(draws.row >> position & 1 == 0)
            return valid.draw(draws).zip_with(is_valid, invalid.draw(draws.fork(position)))

        return replace(valid, draw=draw, size=0, serial=False)

"""The rows of one step, any range of which can be made on its own."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from rowlift.generate.computed import with_options_in_sql
from rowlift.generate.draws import Draws, Numbers, Values, key_of, numbers, place_values, shuffled
from rowlift.generate.fields import Context, frame_of, lengths_of, source_of, values_of
from rowlift.generate.groups import Groups
from rowlift.generate.options import OptionMap
from rowlift.generate.paths import Fields, Path, arrays_above, edited, is_under, walk, without
from rowlift.generate.unique_sampler import Judge, UniqueKey, UniqueSampler, columns_at
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.specs import MIB, Limits
from rowlift.model.tasks import FieldSpec
from rowlift.model.types import INTEGER_BITS

_MOST_BLOCK_ROWS = 1 << 16
_BLOCK_BYTES = 8 * MIB
_SHAPING = ("max", "mean", "stddev", "distribution", "enableEdgeCase", "spelling")

Unit = Mapping[Path, Values]
"""Fields that are chosen together, as those of one foreign key are."""
OpenJudge = Callable[[], AbstractContextManager[Judge | None]]


class Keys(Struct, frozen=True):
    """Some columns of a step, for other rows to point at."""

    count: int
    columns: Sequence[Callable[[Numbers], pl.Series]]
    """For each column, a function that gives its values at some positions."""


class RowGenerator:
    """Generates one step's rows. The frames have every field, including the omitted ones."""

    def __init__(
        self,
        name: str,
        fields: Fields,
        groups: Groups,
        context: Context,
        scratch: str | None,
        *,
        given: Sequence[Unit] = (),
        constraints: Sequence[UniqueKey] = (),
        combined: Sequence[Path] = (),
        judge: OpenJudge | None = None,
    ) -> None:
        """With no `scratch` folder, the step is only checked.

        `combined` fields take every combination.
        """
        self.name, self.count, self._groups, self._scratch = name, groups.rows, groups, scratch
        self._given = {path: values for unit in given for path, values in unit.items()}
        self._units = {path: tuple(unit) for unit in given for path in unit}
        taken = list(self._given)
        own = edited(fields, lambda at, it: without(it, "sql") if is_under(at, taken) else it)
        self.fields = edited(own, lambda _, field: with_options_in_sql(field, context.now))
        self._specs = dict(walk(self.fields))
        self._context = replace(context, rows=self.count, given=self._given)
        self._settled: set[Path] = set()
        self._sifted: list[UniqueKey] = []
        self._share_codes([{path: self._alone(path, False)} for path in combined], shuffle=False)
        met: list[set[Path]] = []
        for constraint in sorted(constraints, key=lambda it: len(it.paths)):
            if not any(paths.issubset(constraint.paths) for paths in met):
                self._make_unique(constraint)
                met.append(set(constraint.paths))
        self._columns = {it.name: values_of(it, (it.name,), self._context) for it in self.fields}
        self._sql = [path for path, field in self._specs.items() if field.sql is not None]
        if self._sql:
            from rowlift.generate.sql import check_sql

            check_sql(self.fields)
        self.block_rows = self._block_rows()
        self.blocks = -(-self.count // self.block_rows)
        self._is_held = bool(self._sifted or judge)
        if self._is_held and scratch and self.blocks:
            self._sift(judge or nullcontext)

    @property
    def has_sql(self) -> bool:
        return bool(self._sql)

    def _block_rows(self) -> int:
        weight, limit = sum(it.weight for it in self._columns.values()), Limits().record_bytes
        if weight > limit:
            cause = f'step "{self.name}": a record could be larger than {limit // MIB} MiB'
            raise PipelineError(cause, "shorten its arrays or texts", self.fields[0].place)
        return max(1, min(_MOST_BLOCK_ROWS, _BLOCK_BYTES // max(weight, 1)))

    def _alone(self, path: Path, counts: bool) -> Values:
        """One field's generator.

        With `counts`, an unbounded integer counts up, so it cannot run out.
        """
        field = self._specs[path]
        unbounded = field.type.kind in INTEGER_BITS and field.options.keys().isdisjoint(_SHAPING)
        if counts and unbounded and not source_of(field):
            start = field.options.get("min", 1)
            field = replace(field, options=field.options | {"incremental": start})
        return values_of(
            field, path, replace(self._context, by_group=False, rows=self._slots(path))
        )

    def _slots(self, path: Path) -> int:
        """How many values a field can have, counting each element of the arrays around it."""
        arrays = arrays_above(self.fields, path)
        return self.count * math.prod(lengths_of(it)[1] ** _depth(it) for it in arrays)

    def _make_unique(self, constraint: UniqueKey) -> None:
        paths, wanted = constraint.paths, self._slots(constraint.paths[0])
        free = dict.fromkeys(self._units.get(path, (path,)) for path in paths)
        units = [
            {path: self._alone(path, len(paths) == 1) for path in unit}
            for unit in free
            if set(unit) <= set(paths) and self._settled.isdisjoint(unit)
        ]
        for unit in units:
            self._given.update(unit)
        sizes = [_first(unit).size for unit in units]
        if any(_first(unit).serial for unit in units) or wanted <= 1:
            return
        if (possible := place_values(sizes)[0]) >= wanted:
            self._share_codes(units, shuffle=len(units) > 1 or not _first(units[0]).ordered)
        elif all(sizes) and len(units) == len(free):
            raise constraint.shortfall(self.name, wanted, f"there are only {possible:,} values")
        elif arrays_above(self.fields, paths[0]):
            cause = "inside an array, it can be unique only if its values can be counted"
            fix = "use a range, a list of choices or a regex with no alternatives"
            raise OptionMap.of(self._specs[paths[0]]).error("isUnique", cause, fix)
        else:
            self._sifted.append(constraint)
            self._settled.update(paths)

    def _share_codes(self, units: Sequence[Unit], *, shuffle: bool) -> None:
        """Number every combination of their values, and give each row a number of its own."""
        total, places = place_values([_first(unit).size for unit in units])
        key = key_of(self._context.key, [list(unit) for unit in units])

        def digit(place: int, size: int) -> Callable[[Numbers], Numbers]:
            return lambda rows: (shuffled(rows, total, key) if shuffle else rows) // place % size

        for index, place in places.items():
            for path, values in units[index].items():
                self._given[path] = values.coded(digit(place, values.size))
                self._settled.add(path)

    def _draw(self, rows: Numbers, attempts: Numbers | None = None) -> pl.DataFrame:
        frame = frame_of(self._columns, Draws.of(rows, self._groups.of(rows), attempts))
        if not self._sql:
            return frame
        from rowlift.generate.sql import evaluate_sql

        seed, now = key_of(self._context.key, 0) >> 1, self._context.now
        return evaluate_sql(self.fields, frame, seed=seed, rows=rows, attempts=attempts, now=now)

    def _numbers(self, block: int) -> Numbers:
        return numbers(block * self.block_rows, min((block + 1) * self.block_rows, self.count))

    def _file(self, *label: object) -> str:
        return os.path.join(self._scratch or "", f"{key_of(self._context.key, *label):x}.arrow")

    def _sift(self, open_judge: OpenJudge) -> None:
        # Workers reuse the blocks that the supervisor has already sampled.
        if os.path.exists(self._file(self.blocks - 1)):
            return
        with open_judge() as judge:
            sampler = UniqueSampler(self.name, self._sifted, self.count, judge)
            for block in range(self.blocks):
                frame = sampler.block(self._numbers(block), self._draw, self.block_rows)
                with self._spooling():
                    frame.write_ipc(self._file(block))

    @contextmanager
    def _spooling(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"cannot hold records in {self._scratch}: {error}"
            raise RunError(cause, "free some space, or set TMPDIR") from error

    def block(self, block: int) -> pl.DataFrame:
        return pl.read_ipc(self._file(block)) if self._is_held else self._draw(self._numbers(block))

    def rows(self, start: int, stop: int) -> pl.DataFrame:
        """The rows from `start` to `stop`, exactly as a whole run generates them."""
        first, stop = start // self.block_rows, min(stop, self.count)
        if start >= stop:
            return frame_of(self._columns, Draws.of(numbers(0, 0)))
        frames = [self.block(it) for it in range(first, -(-stop // self.block_rows))]
        return pl.concat(frames).slice(start - first * self.block_rows, stop - start)

    def keys(self, paths: Sequence[Path], *, distinct: bool = False) -> Keys:
        """The keys at these paths: recomputed from row numbers if possible, or else stored."""
        computed = any(is_under(it, paths) for it in self._sql) or any(
            is_under(path, self._sql) or self._is_inside_one_value(path) for path in paths
        )
        if self._groups.is_even and not (computed or distinct or self._is_held):
            return Keys(self.count, [self._recomputed(path) for path in paths])
        file = self._file(paths, distinct)
        if self._scratch and not os.path.exists(file):
            frames = [columns_at(self.block(it), paths) for it in range(self.blocks)]
            frame = pl.concat(frames or [columns_at(self.rows(0, 0), paths)])
            frame = frame.drop_nulls().unique(maintain_order=True) if distinct else frame
            with self._spooling():
                frame.rechunk().write_ipc(file)
        held = cache(lambda: pl.read_ipc(file).rechunk())

        def column(position: int) -> Callable[[Numbers], pl.Series]:
            return lambda rows: held().to_series(position).gather(rows)

        count = len(held()) if distinct and self._scratch else self.count
        return Keys(count, [column(position) for position in range(len(paths))])

    def _is_inside_one_value(self, path: Path) -> bool:
        above = [path[:n] for n in range(1, len(path))]
        return any(
            it in self._given
            or source_of(self._specs[it])
            or "enableNull" in self._specs[it].options
            for it in above
        )

    def _recomputed(self, path: Path) -> Callable[[Numbers], pl.Series]:
        values = values_of(self._specs[path], path, self._context)
        return lambda rows: values.draw(Draws.of(rows, self._groups.of(rows)))


def _first(unit: Unit) -> Values:
    return next(iter(unit.values()))


def _depth(field: FieldSpec) -> int:
    depth, kind = 0, field.type
    while kind.item:
        depth, kind = depth + 1, kind.item
    return depth

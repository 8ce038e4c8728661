"""Runs operations on a table, and hands the row lane whatever a kernel cannot vouch for.

Operations run one at a time, so a doubtful row costs one Python call, and the operations
around it stay lifted. Python is given only the columns that it can read.

Columns hold values, not objects. So ahead of a step that may change a list or a dict in place,
whatever reads or makes one runs in Python, and its columns keep Python's own objects.
"""

from __future__ import annotations

from collections.abc import Callable
from time import process_time
from typing import Any, cast

import polars as pl

from rowlift.engine.inner_fields import InnerField
from rowlift.engine.kernels import Kernels
from rowlift.engine.ledger import Failure, Ledger
from rowlift.engine.lift import Outcome
from rowlift.engine.operations import Check, Emit, Join, Keep, Map, Set
from rowlift.engine.plan import Plan
from rowlift.engine.reach import Reach
from rowlift.engine.result import Lifting
from rowlift.engine.row_lane import RowLane
from rowlift.engine.watch import Mark
from rowlift.model.columns import Column, ObjectColumn, SeriesColumn, Table, column_of
from rowlift.model.columns.values import BOOL, DATE, INT, NULL, TEXT, to_series
from rowlift.model.functions import Entry
from rowlift.model.rows import WHOLE, column_at
from rowlift.model.types import Row

Columns = tuple[Table, pl.Series]
"""Records and their numbers."""
Rows = tuple[list[Row], list[int]]

_EXACT = (TEXT, INT, BOOL, DATE)
"""The dtypes in which equal values are identical. Floats are not among them: 0.0 equals -0.0."""
_LEAST_ROWS_TO_COMPARE = 200
_LEAST_DOUBTS_TO_TRY = 2000
_DOUBTS_TRIED = 50
_IN_TURN = "it is among steps that may share state or a log, so each record meets them in turn"
_BY_KEY = "it has a key, so each call needs the state that the last one left"
_WAITS = "it waits on a service or a model"
_ROW_JOIN = "a record has several matches, or a key is not a column"
_ALIASED = "it handles a list or a dict that a later step may change in place"


class ColumnLane:
    """Runs the operations of one chunk on its table."""

    def __init__(
        self, plan: Plan, kernels: Kernels, rows: RowLane, ledger: Ledger, mark: Mark
    ) -> None:
        self._plan, self._kernels, self._rows = plan, kernels, rows
        self._ledger, self._mark = ledger, mark
        self.lifting: dict[int, Lifting] = {}
        self._keeps_objects = False

    def run(
        self, table: Table, given: range | pl.Series, index: int, stop: int
    ) -> tuple[int, Table | list[Row], pl.Series | list[int]]:
        """Go from `index` as far as `stop`, or until the records no longer make a table.

        Gives the index of the next operation, the records and their numbers.
        """
        records: Table | list[Row] = table
        numbers: pl.Series | list[int] = (
            _positions(len(given)) if isinstance(given, range) else given
        )
        while index < stop and isinstance(records, Table) and isinstance(numbers, pl.Series):
            span = self._span(index, stop)
            self._keeps_objects = any(it.sees_aliases for it in self._plan.traits[span.stop :])
            records, numbers = self._apply(span, records, numbers)
            index = span.stop
        return index, records, numbers

    def _span(self, index: int, stop: int) -> range:
        """The operations to run together, record by record, because they share state or a log."""
        traits = self._plan.traits
        shared = [it for it in range(index, stop) if traits[it].is_ordered]
        return range(index, (shared[-1] if index in shared else index) + 1)

    def _apply(self, span: range, table: Table, numbers: pl.Series) -> Columns | Rows:
        index, op = span.start, self._plan.ops[span.start]
        if not table.height:
            return table, numbers
        if waiting := [it for it in span if self._plan.traits[it].waits]:
            self.lifting |= dict.fromkeys(span, Lifting(table.height, table.height, _IN_TURN))
            self.lifting |= dict.fromkeys(waiting, Lifting(table.height, table.height, _WAITS))
            return self._in_python(span, table, numbers)
        if len(span) > 1 and (done := self._lifted_together(span, table, numbers)):
            return done
        if len(span) > 1 or self._plan.traits[index].stateful:
            self.lifting |= dict.fromkeys(span, Lifting(table.height, table.height, _IN_TURN))
            return self._in_python(span, table, numbers)
        if op.key and not op.emits:
            self.lifting[index] = Lifting(table.height, table.height, _BY_KEY, op.key.place)
            return self._in_python(span, table, numbers)
        if op.keeps_open:
            if (reads := self._plan.traits[index].reads) is not None:
                table = table.select([it for it in table.columns if it in reads])
            self._ledger.collected[index] = table.rows(), numbers.to_list()
            return [], []
        if op.collects:
            if self._objects_read(span, table):
                return self._in_python(span, table, numbers)
            if not op.skipped:
                self._ledger.collected[index] = table, numbers
            return table, numbers
        if isinstance(op, Emit):
            if op.function or self._objects_read(span, table):
                deferred = len(self._ledger.deferred)
                rest = self._in_python(span, table, numbers)
                if len(self._ledger.deferred) > deferred:
                    return rest
            else:
                self._ledger.deliver(index, table, numbers)
            return table, numbers
        if op.schema and (aliases := self._kernels.checks[index].aliases):
            from rowlift.steps.schema.aliases import renamed

            # Python compares the values of a field that is there under two names.
            if len(columns := renamed(aliases, table.columns)) == len(table.columns):
                table = Table(columns, table.height)
        absent = self._absent(index, table)
        if absent is None:
            if isinstance(op, Set) and (inner := self._inner_field(index, table)):
                return self._lifted_within(span, table, numbers, inner)
            reason = "the field is inside a nested value, or under another spelling"
            place = op.rule.place if op.rule else None
            self.lifting[index] = Lifting(table.height, table.height, reason, place)
            return self._in_python(span, table, numbers)
        if isinstance(op, Join):
            return self._joined(span, table, numbers)
        lacking = self._ledger.lacking
        counts = {it.position: lacking[it.position] + table.height for it in absent}
        skipped = any(it.need.is_set for it in absent)
        done = (table, numbers) if skipped else self._lifted(span, table, numbers)
        # Rows that ran in Python were already counted there, so restore the counts.
        for position, count in counts.items():
            lacking[position] = count
        return done

    def _joined(self, span: range, table: Table, numbers: pl.Series) -> Columns | Rows:
        from rowlift.steps.sets.column_join import join_table

        index, height = span.start, table.height
        if (joined := join_table(self._rows.joiner(index), table)) is None:
            self.lifting[index] = Lifting(height, height, _ROW_JOIN)
            return self._in_python(span, table, numbers)
        self.lifting[index] = Lifting(height, 0)
        listed = numbers.to_list() if joined.failures else []
        for position, invalid in joined.failures:
            self._ledger.fail(listed[position], index, invalid)
        table, keep = Table(table.columns | joined.added, height), joined.keep
        self._ledger.filtered[index] += height - int(keep.sum()) - len(joined.failures)
        return (table, numbers) if keep.all() else (table.filter(keep), numbers.filter(keep))

    def _absent(self, index: int, table: Table) -> list[Reach] | None:
        """The named fields that no row has. None if Python must look for one in each row."""
        op, absent = self._plan.ops[index], []
        if op.schema and not self._kernels.checks[index].by_key(table.columns):
            return None
        for reach in self._rows.reaches[index]:
            if reach.is_key(table.columns):
                self._ledger.found[reach.position] = True
            elif reach.needs_search(table.columns, self._ledger):
                return None
            elif not reach.creates:
                absent.append(reach)
        return absent

    def _lifted(self, span: range, table: Table, numbers: pl.Series) -> Columns | Rows:
        index = span.start
        if children := self._exploded(index, table, numbers):
            self.lifting[index] = Lifting(table.height, 0)
            return children
        if (race := self._kernels.races[index]).is_due and not self._plan.policy.most_in_python:
            started = process_time()
            done = self._in_python(span, table, numbers)
            race.in_python = (process_time() - started) / table.height
            return done
        outcome, self.lifting[index] = self._kernels.run(index, table)
        if outcome is not None and self._loses_objects(span, table, outcome.table):
            outcome, self.lifting[index] = None, Lifting(table.height, table.height, _ALIASED)
        if outcome is None or self._doubts_fan_out(span, table, numbers, outcome):
            return self._in_python(span, table, numbers)
        return self._settle(span, table, numbers, outcome)

    def _exploded(self, index: int, table: Table, numbers: pl.Series) -> Columns | None:
        op = self._plan.ops[index]
        if not isinstance(op, Map) or op.when or not isinstance(op.function.origin, Entry):
            return None
        from rowlift.engine.exploding import exploded

        return exploded(self._kernels.loaded[index][0], table, numbers, self._ledger, index)

    def _lifted_together(
        self, span: range, old: Table, numbers: pl.Series
    ) -> Columns | Rows | None:
        """Lift steps that log. A row that one doubts takes them all in Python, to log in order."""
        table, left = old, _positions(old.height)
        doubts, filtered, lifting = [left.clear()], {}, {}
        for index in span:
            if not table.height or not self._needs_only_kernel(index, table):
                return None
            outcome, lifting[index] = self._kernels.run(index, table)
            if outcome is None or lifting[index].reason:
                return None
            table, keep = outcome.table, outcome.keep
            if outcome.doubtful is not None:
                doubts.append(left.filter(outcome.doubtful))
                keep = ~outcome.doubtful if keep is None else keep & ~outcome.doubtful
            if keep is not None:
                filtered[index] = int((~keep).sum()) - lifting[index].in_python
                table, left = table.filter(keep), left.filter(keep)
        doubted = pl.concat(doubts)
        fans_out = any(self._plan.ops[it].may_fan_out for it in span)
        if not table.height or (fans_out and len(doubted) >= _LEAST_DOUBTS_TO_TRY):
            return None
        self.lifting |= lifting
        for index, count in filtered.items():
            self._ledger.filtered[index] += count
        # Settling counts every row that is not kept as filtered by the first operation.
        self._ledger.filtered[span.start] -= sum(filtered.values())
        keep, doubtful = (_positions(old.height).is_in(it.implode()) for it in (left, doubted))
        whole = table if keep.all() else table.take(keep.cum_sum().clip(lower_bound=1) - 1)
        return self._settle(span, old, numbers, Outcome(whole, keep, doubtful))

    def _needs_only_kernel(self, index: int, table: Table) -> bool:
        op, traits = self._plan.ops[index], self._plan.traits[index]
        if type(op) not in (Set, Keep, Check, Map) or op.key or self._keeps_objects:
            return False
        if traits.stateful or traits.calls_unknown or traits.sees_aliases:
            return False
        renames = op.schema and self._kernels.checks[index].aliases
        return not renames and self._absent(index, table) == []

    def _inner_field(self, index: int, table: Table) -> InnerField | None:
        """The field that the operation sets, if it is a column within a column of records."""
        traits, (reach, *others) = self._plan.traits[index], self._rows.reaches[index]
        if not reach.need.is_set or others or self._keeps_objects or self._plan.endless:
            return None
        if traits.reshapes or traits.reads is None or reach.need.name in traits.reads:
            return None
        return InnerField.of(reach, table)

    def _lifted_within(
        self, span: range, table: Table, numbers: pl.Series, inner: InnerField
    ) -> Columns | Rows:
        wider = Table(table.columns | {inner.name: inner.column}, table.height)
        outcome, self.lifting[span.start] = self._kernels.run(span.start, wider)
        if outcome is None:
            return self._in_python(span, table, numbers)
        (reach,) = self._rows.reaches[span.start]
        self._ledger.found[reach.position] |= inner.present.any()
        # Python is not given the column that decides, and it counts the rows that lack the field.
        self._kernels.deciding, doubtful = None, outcome.doubtful
        if not inner.present.all():
            doubtful = ~inner.present if doubtful is None else doubtful | ~inner.present
        settled = self._settle(span, table, numbers, Outcome(outcome.table, None, doubtful), inner)
        return inner.put_back(cast(Table, settled[0])), cast(pl.Series, settled[1])

    def _objects_read(self, span: range, table: Table) -> list[str]:
        """The columns that the span can read, and whose objects a later step may change."""
        reads = self._footprint(span, table)[0] if self._keeps_objects else ()
        columns = table.select(reads).columns
        return [name for name, it in columns.items() if name is not WHOLE and _may_change(it)]

    def _loses_objects(self, span: range, old: Table, new: Table) -> bool:
        made = (it for name, it in new.columns.items() if it is not old.columns.get(name))
        return self._keeps_objects and any(
            [*self._objects_read(span, old), *map(_may_change, made)]
        )

    def _column_of(self, values: list[Any]) -> Column:
        keep = self._keeps_objects and list in map(type, values)
        return ObjectColumn(values) if keep else column_of(values)

    def _doubts_fan_out(self, span: range, table: Table, numbers: pl.Series, new: Outcome) -> bool:
        """Whether a sample of the doubtful rows fans out widely.

        Such rows must run in order, so that they can be deferred.
        """
        if new.doubtful is None or not self._plan.ops[span.start].may_fan_out:
            return False
        doubts = new.doubtful.arg_true()
        if len(doubts) < _LEAST_DOUBTS_TO_TRY or not self._ledger.may_defer():
            return False
        # A sample would repeat the calls of a function that logs.
        if not self._plan.traits[span.start].pure:
            return True
        some = doubts.gather_every(len(doubts) // _DOUBTS_TRIED)
        trial = Ledger(self._plan, self._ledger.origins + self._ledger.child_count, {})
        self._rows.run(
            span, table.take(some).rows(), numbers.gather(some).to_list(), trial, self._mark
        )
        return trial.child_count > len(some)

    def _in_python(self, span: range, table: Table, numbers: pl.Series) -> Columns | Rows:
        reads, writes = self._footprint(span, table)
        rows, kept = self._replay(span, table.select(reads), numbers, all_left=True)
        if writes is None:
            return _as_batch(rows, kept, self._column_of)
        # A filter might drop the few records that it was shown, and leave nothing to explain.
        if self._plan.policy.most_in_python and not writes:
            return table, numbers
        writes = [*writes, *self._objects_read(span, table)]
        if len(kept) < table.height:
            alive = numbers.is_in(pl.Series(kept, dtype=numbers.dtype).implode())
            table, numbers = table.filter(alive), numbers.filter(alive)
        written = {name: self._column_of([row[name] for row in rows]) for name in writes}
        return Table(table.columns | written, table.height), numbers

    def _settle(
        self,
        span: range,
        old: Table,
        numbers: pl.Series,
        new: Outcome,
        inner: InnerField | None = None,
    ) -> Columns | Rows:
        """Combine a kernel's outcome with Python's for the doubtful rows."""
        table, keep = new.table, new.keep
        if new.doubtful is not None:
            keep = ~new.doubtful if keep is None else keep & ~new.doubtful
        doubts = new.doubtful.arg_true() if new.doubtful is not None else _positions(0)
        if keep is None:
            return table, numbers
        self._ledger.filtered[span.start] += old.height - int(keep.sum()) - len(doubts)
        if len(doubts):
            reads, writes = self._footprint(span, old)
            replayed = numbers.gather(doubts)
            rows, kept = self._replay_doubts(span, old.select(reads).take(doubts), replayed)
            if kept:
                position_of = dict(zip(replayed.to_list(), doubts.to_list(), strict=True))
                keys = list(table.columns)
                if writes is None and not all(
                    number in position_of and list(row) == keys
                    for row, number in zip(rows, kept, strict=True)
                ):
                    return self._merge(table, numbers, keep, (rows, kept))
                positions = pl.Series([position_of[it] for it in kept], dtype=numbers.dtype)
                names = keys if writes is None else writes
                paths = {inner.name: inner.path} if inner else {it: (it,) for it in names}
                patched = {
                    name: self._patch(table.columns[name], positions, column_at(rows, path))
                    for name, path in paths.items()
                }
                table = Table(table.columns | patched, table.height)
                keep = keep.clone().scatter(positions, True)
        if keep.all():
            return table, numbers
        return table.filter(keep), numbers.filter(keep)

    def _patch(self, column: Column, positions: pl.Series, values: list[object]) -> Column:
        old, new = column.series(), to_series(values)
        if old is not None and new is not None and (old.dtype == new.dtype or new.dtype == NULL):
            order = _positions(len(old)).scatter(positions, _positions(len(new)) + len(old))
            return SeriesColumn(pl.concat([old, new.cast(old.dtype)]).gather(order))
        merged = column.values()
        for position, value in zip(positions.to_list(), values, strict=True):
            merged[position] = value
        return self._column_of(merged)

    def _merge(self, table: Table, numbers: pl.Series, keep: pl.Series, replayed: Rows) -> Rows:
        rows = table.filter(keep).rows() + replayed[0]
        merged = numbers.filter(keep).to_list() + replayed[1]
        order = sorted(range(len(rows)), key=lambda it: self._ledger.lineage(merged[it]))
        return [rows[it] for it in order], [merged[it] for it in order]

    def _replay(
        self, span: range, table: Table, numbers: pl.Series, all_left: bool = False
    ) -> Rows:
        rows, listed = table.rows(), numbers.to_list()
        return self._rows.run(span, rows, listed, self._ledger, self._mark, all_left=all_left)

    def _replay_doubts(self, span: range, table: Table, numbers: pl.Series) -> Rows:
        """Run doubtful rows in Python.

        Rows with the same bad values fail alike, so one stands for all.
        """
        firsts = _first_alike(table, self._kernels.deciding)
        if firsts is None:
            return self._replay(span, table, numbers)
        leads, failures = firsts == _positions(table.height), self._ledger.failures
        earlier = len(failures)
        rows, kept = self._replay(span, table.filter(leads), numbers.filter(leads))
        number_of = {self._ledger.lineage(it): it for it in numbers.filter(leads).to_list()}
        failed = {number_of[it.lineage]: it.problems for it in failures[earlier:]}
        first_numbers = numbers.gather(firsts)
        fails = first_numbers.is_in(pl.Series(list(failed), dtype=numbers.dtype).implode())
        repeats = (it.filter(fails & ~leads).to_list() for it in (numbers, first_numbers))
        failures += [
            Failure(self._ledger.lineage(number), span.start, failed[first])
            for number, first in zip(*repeats, strict=True)
        ]
        left = ~(fails | leads)
        more_rows, more_kept = self._replay(span, table.filter(left), numbers.filter(left))
        return rows + more_rows, kept + more_kept

    def _footprint(self, span: range, table: Table) -> tuple[list[str], list[str] | None]:
        """The columns that Python needs, and those it sets. None means that it may set any."""
        op, traits = self._plan.ops[span.start], self._plan.traits[span.start]
        everything = list(table.columns)
        if len(span) > 1 or traits.reshapes or not isinstance(op, Set | Keep | Check):
            return everything, None
        if isinstance(op, Check):
            checks = self._kernels.checks[span.start]
            if checks.extra_fields != "keep" or not checks.by_key(table.columns):
                return everything, None
            own = [it.name for it in checks.fields if it.fill_absent or it.name in table.columns]
            writes = own
        else:
            own, writes = [], []
            for reach in self._rows.reaches[span.start]:
                need, columns = reach.need, table.columns
                if reach.creates and need.name not in columns and need.path[0] not in columns:
                    return everything, None
                names = [need.name] if reach.is_key(columns) else reach.related(columns)
                own += names
                writes += names if need.is_set else []
            if op.rule and op.rule.new and not writes:
                own, writes = [*own, op.rule.name], [op.rule.name]
        return everything if traits.reads is None else [*own, *traits.reads], writes


def _positions(count: int) -> pl.Series:
    return pl.int_range(count, dtype=pl.UInt32, eager=True)


def _first_alike(table: Table, names: list[str] | None) -> pl.Series | None:
    """For each row, the first that has its values in those columns. None if few are alike."""
    if not names or table.height < _LEAST_ROWS_TO_COMPARE:
        return None
    found = [column.series() for column in table.select(names).columns.values()]
    exact = {str(at): it for at, it in enumerate(found) if it is not None and it.dtype in _EXACT}
    if not exact or len(exact) < len(found):
        return None
    first = pl.col("row").first().over(list(exact))
    firsts = pl.DataFrame(exact).with_row_index("row").select(first).to_series()
    return firsts if 2 * firsts.n_unique() <= table.height else None


def _may_change(column: Column) -> bool:
    series = column.series()
    return series is None or isinstance(series.dtype, pl.List)


def _as_batch(
    rows: list[Row], numbers: list[int], as_column: Callable[[list[Any]], Column]
) -> Columns | Rows:
    keys = list(rows[0]) if rows else []
    if (
        not keys
        or any(type(key) is not str for key in keys)
        or any(list(it) != keys for it in rows)
    ):
        return rows, numbers
    columns = {key: as_column([row[key] for row in rows]) for key in keys}
    return Table(columns, len(rows)), pl.Series(numbers, dtype=pl.UInt32)

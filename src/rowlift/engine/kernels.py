"""Lifts each operation when it first meets a table, and keeps the kernel while it pays."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import partial
from time import process_time
from typing import TYPE_CHECKING, Any

import polars as pl

from rowlift.engine.lift import Kernel, NotLiftable, Outcome, lift_field, lift_filter, lift_record
from rowlift.engine.lift.rows import Notes
from rowlift.engine.nested_checks import any_of, checked_within
from rowlift.engine.operations import Check, Keep, Set
from rowlift.engine.plan import Plan
from rowlift.engine.result import Lifting
from rowlift.engine.stacking import STACK, fields_from, groups_of, stacked
from rowlift.model.columns import Table, column_of
from rowlift.model.functions import Loaded
from rowlift.model.rows import WHOLE
from rowlift.model.types import PYTHON_CLASSES

if TYPE_CHECKING:
    from rowlift.steps.schema import Checks, FieldCheck

_HOPELESS_SHARE = 0.6
"""If a larger share of the rows is doubtful, a kernel costs more than it saves."""
_REST_CHUNKS = 15
"""How many chunks pass before a function that did not lift, or did not pay, is tried again."""
_LEAST_ROWS_TO_RACE = 2000


class Race:
    """Times an operation both ways, if its kernel does much of its work on Python's objects.

    The choice depends on a clock, but what is computed does not.
    """

    def __init__(self) -> None:
        self.lifted: list[float] = []
        """The seconds for each row, in the kernel's first runs."""
        self.in_python: float | None = None

    @property
    def is_due(self) -> bool:
        # A kernel's first run has costs that the others lack.
        return len(self.lifted) > 1 and self.in_python is None

    @property
    def is_lost(self) -> bool:
        return self.in_python is not None and self.in_python < min(self.lifted)


class Kernels:
    def __init__(self, plan: Plan, loaded: list[list[Loaded]], checks: dict[int, Checks]) -> None:
        self._plan, self.loaded, self.checks = plan, loaded, checks
        self._kernels: dict[Hashable, Kernel] = {}
        self._resting: dict[Hashable, tuple[int, NotLiftable]] = {}
        self._groups = groups_of(plan, loaded)
        self._unstacked: set[Hashable] = set()
        """The groups whose columns are better run one by one."""
        self._unlifted: list[str] = []
        """The schema fields of the current operation that had no kernel."""
        self._notes: list[Notes] = []
        """What the current operation's kernels found out, in their runs and then their trials."""
        self._calls_unknown = False
        self.races: defaultdict[int, Race] = defaultdict(Race)
        self.deciding: list[str] | None = None
        """The only fields that can make the last operation fail a row, if that is known."""

    def run(self, index: int, table: Table) -> tuple[Outcome | None, Lifting]:
        """Run an operation's kernel.

        The outcome is None if the whole operation is left to Python.
        """
        self._unlifted.clear()
        self._notes, self._calls_unknown = [], self._plan.traits[index].calls_unknown
        pure = self._plan.traits[index].pure
        self.deciding = self._seen_by(index, self._plan.ops[index].field) if pure else None
        race, started = self.races[index], process_time()
        if race.is_lost:
            return None, Lifting(table.height, table.height, "it proved quicker in Python")
        try:
            outcome = self._operation(index, table)
        except NotLiftable as refusal:
            return None, Lifting(table.height, table.height, refusal.reason, refusal.place)
        if self._unlifted:
            reason = f"only partly: {', '.join(self._unlifted)} must be converted value by value"
            return outcome, Lifting(table.height, table.height, reason)
        objects = sum(notes.object_count for notes in self._notes)
        if objects >= table.height >= _LEAST_ROWS_TO_RACE and race.in_python is None:
            race.lifted.append((process_time() - started) / table.height)
        doubts = 0 if outcome.doubtful is None else int(outcome.doubtful.sum())
        mapped = tuple({name: None for notes in self._notes for name in notes.mapped})
        left = next(filter(None, map(Notes.chief_refusal, self._notes)), None)
        branch, place = (left.reason, left.place) if left else (None, None)
        return outcome, Lifting(table.height, doubts, None, place, mapped, branch)

    def _operation(self, index: int, table: Table) -> Outcome:
        op, loaded = self._plan.ops[index], self.loaded[index]
        if isinstance(op, Check):
            return self._check(index, op, table)
        if isinstance(op, Keep):
            lift = partial(lift_filter, loaded[0], field=op.field)
            return self._run_within(self._seen_by(index, op.field), index, lift, table)
        if not isinstance(op, Set):
            if len(loaded) > 1:
                raise NotLiftable("it is a record transform with a condition", None)
            return self._run(index, partial(lift_record, loaded[0]), table)
        rule = op.rule
        lift_as = partial(
            lift_field,
            loaded[0],
            when=loaded[1] if rule.when else None,
            skip_nulls=rule.skip_nulls,
            expect=PYTHON_CLASSES[op.expect] if op.expect else None,
        )
        if index in self._groups:
            names = fields_from(index, self._plan, self._groups)
            if outcome := self._stacked(self._groups[index], names, lift_as, table):
                return outcome
        lift = partial(lift_as, rule.name)
        return self._run_within(self._seen_by(index, rule.name), index, lift, table)

    def _stacked(
        self,
        group: Hashable,
        names: Iterator[str],
        lift: Callable[[str, Table], Kernel],
        table: Table,
    ) -> Outcome | None:
        def run(stack: Table) -> Outcome | None:
            earlier = len(self._notes)
            with suppress(NotLiftable):
                outcome = self._run((STACK, group), partial(lift, STACK), stack)
                values = outcome.table.columns[STACK].series()
                # What a kernel leaves to Python is timed and reported for each operation by itself.
                notes = self._notes[earlier:]
                plain = not any(it.object_count or it.mapped or it.refusals for it in notes)
                if plain and values is not None and not isinstance(values.dtype, pl.List):
                    return outcome
            del self._notes[earlier:]
            self._unstacked.add(group)
            return None

        return None if group in self._unstacked else stacked(group, names, table, run)

    def _seen_by(self, index: int, field: str | None) -> list[str] | None:
        traits = self._plan.traits[index]
        if traits.reshapes or traits.reads is None:
            return None
        return [*traits.reads] if field is None else [field, *traits.reads]

    def _run_within(
        self, names: list[str] | None, key: Hashable, lift: Callable[[Table], Kernel], table: Table
    ) -> Outcome:
        """Run a kernel on only the columns that it reads or sets, since each column costs time."""
        if names is None or WHOLE in table.columns:
            return self._run(key, lift, table)
        seen = {name: table.columns[name] for name in names if name in table.columns}
        outcome = self._run(key, lift, Table(seen, table.height))
        whole = Table(table.columns | outcome.table.columns, table.height)
        return Outcome(whole, outcome.keep, outcome.doubtful)

    def _run(self, key: Hashable, lift: Callable[[Table], Kernel], table: Table) -> Outcome:
        if rest := self._resting.pop(key, None):
            if rest[0]:
                self._resting[key] = rest[0] - 1, rest[1]
            raise rest[1].with_traceback(None)
        try:
            kernel = self._kernels.get(key)
            if kernel is None or not kernel.fits(table):
                kernel = self._kernels[key] = lift(table)
            outcome = kernel.run(table)
            self._judge(kernel, outcome, table.height)
        except NotLiftable as refusal:
            self._kernels.pop(key, None)
            self._resting[key] = _REST_CHUNKS, refusal
            raise
        # A failure in Polars is not the user's fault, so the operation falls back to Python.
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise NotLiftable(f"Polars failed on it: {error}", None) from None
        if outcome.doubtful is not None and outcome.doubtful.sum() > _HOPELESS_SHARE * table.height:
            self._resting[key] = _REST_CHUNKS, NotLiftable("most of its rows need Python", None)
        return outcome

    def _judge(self, kernel: Kernel, outcome: Outcome, height: int) -> None:
        """Refuse a kernel whose branches in Python take most rows, or could affect the others."""
        notes = [outcome.notes or Notes(), kernel.trial]
        self._notes += notes
        refusal = notes[0].chief_refusal() or notes[1].chief_refusal()
        if refusal and sum(notes[0].refusals.values()) > _HOPELESS_SHARE * height:
            raise refusal
        # Code that cannot be read might change a dict that the kernel took for a constant.
        unseen = self._calls_unknown and (refusal or kernel.trial.is_partial)
        if unseen and any(it.reads_changeable for it in notes):
            raise refusal or NotLiftable("it calls code that might change a global that it reads")

    def _check(self, index: int, op: Check, table: Table) -> Outcome:
        """Run a schema step. Rows with problems are doubtful, so that only Python words rejects."""
        checks = self.checks[index]
        if op.nested:
            raise NotLiftable("a nested record has rules", op.nested[0][0].place)
        outcome = self._fields(index, checks, table)
        table, doubts = outcome.table, [outcome.doubtful]
        for number, rule in enumerate(self.loaded[index]):
            if number in op.after_problems:
                continue
            outcome = self._run((index, number), partial(lift_filter, rule), table)
            table = outcome.table
            doubts += [outcome.doubtful, None if outcome.keep is None else ~outcome.keep]
        return Outcome(table, None, any_of(doubts))

    def _fields(self, key: Hashable, checks: Checks, table: Table) -> Outcome:
        declared = [field.name for field in checks.fields]
        if checks.extra_fields == "reject" and not set(declared).issuperset(table.columns):
            raise NotLiftable("the records have fields that the schema refuses", None)
        if checks.extra_fields == "drop":
            table = table.select(declared)
        doubts: list[pl.Series | None] = []
        alike: defaultdict[object, list[str]] = defaultdict(list)
        for field in checks.fields:
            alike[field.convert].append(field.name)
        for field in checks.fields:
            if field.fill_absent or field.name in table.columns:
                names, lift = alike[field.convert], partial(lift_field, Loaded(field.convert))
                later = iter(names[names.index(field.name) :])
                outcome = self._stacked((key, names[0]), later, lift, table) if names[1:] else None
                outcome = outcome or self._field((key, field.name), field, table)
                table = outcome.table
                doubts.append(outcome.doubtful)
                if self.deciding is not None and outcome.doubtful is not None:
                    self.deciding.append(field.name)
        return Outcome(table, None, any_of(doubts))

    def _field(self, key: Hashable, field: FieldCheck, table: Table) -> Outcome:
        """Convert one field. If it does not lift, it alone is converted value by value."""
        try:
            if inner := checked_within(key, field, table, self._fields, self._field):
                return inner
            lift = partial(lift_field, Loaded(field.convert), field.name)
            return self._run_within([field.name], key, lift, table)
        except NotLiftable:
            self._unlifted.append(field.name)
        column = table.columns.get(field.name)
        values: list[Any] = column.values() if column else [None] * table.height
        failed = [False] * table.height
        for position, value in enumerate(values):
            try:
                values[position] = field.convert(value, {})
            except Exception:
                values[position], failed[position] = None, True
        converted = Table(table.columns | {field.name: column_of(values)}, table.height)
        return Outcome(converted, None, pl.Series(failed) if any(failed) else None)

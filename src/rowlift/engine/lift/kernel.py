"""Lifted functions, in each of the roles that a pipeline gives them."""

from __future__ import annotations

import builtins
import gc
import operator
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import polars as pl
from msgspec.structs import replace

from rowlift.engine.analysis.replacements import replaced
from rowlift.engine.lift.calls import call
from rowlift.engine.lift.containers import Items, Record, Slot, thawed
from rowlift.engine.lift.dispatch import apply, truth
from rowlift.engine.lift.distinct import Chooser
from rowlift.engine.lift.errors import Dead, NoForm, NotLiftable
from rowlift.engine.lift.masks import Mask, both, either, flags_of, opposite, without
from rowlift.engine.lift.nested import record_in, value_in
from rowlift.engine.lift.primitives import load_primitives
from rowlift.engine.lift.results import Outcome, nulls, table_of
from rowlift.engine.lift.rows import Notes, Rows
from rowlift.engine.lift.source import place_of
from rowlift.engine.lift.values import NONE, Const, Objects, Stored, Value, Vec, value_of
from rowlift.model.columns import Column, Table
from rowlift.model.functions import Loaded
from rowlift.model.rows import WHOLE

Program = Callable[[Rows, Record], tuple[Record, Mask | None]]
"""Runs a function on the row. Gives the record that results, and the rows to keep."""


class Kernel:
    def __init__(
        self, program: Program, function: Loaded, table: Table, adds: str | None = None
    ) -> None:
        for module, name in replaced():
            reason = f"`{module}.{name}` has been replaced, and lifted code knows only the original"
            raise NotLiftable(reason)
        load_lifter()
        self._program, self._adds = program, adds
        self._lasting: dict[Any, Any] = {}
        self._names = tuple(table.columns)
        self._place = place_of(function.call)
        self.trial = Notes()
        try:
            self._dtypes = self._try(table)
        except NotLiftable as refusal:
            refusal.place = refusal.place or self._place
            raise
        self._read = dict(self._dtypes)
        self._chooser = Chooser(self._run_on_all, self._read)

    def fits(self, table: Table) -> bool:
        for name, dtype in self._dtypes.items():
            if name not in table.columns or _dtype_of(table.columns[name].series()) != dtype:
                return False
        try:
            return tuple(table.columns) == self._names or self._try(table) == self._dtypes
        except NotLiftable:
            return False

    def run(self, table: Table) -> Outcome:
        return self._chooser.run(table) if table.height else self._all_doubtful(table)

    def _run_on_all(self, table: Table) -> Outcome:
        rows = Rows(table.height)
        rows.lasting = self._lasting
        # A column of Python's objects dies with the run, but would set off many collections.
        collects = gc.isenabled()
        gc.disable()
        try:
            outcome = self._outcome(rows, table, self._read)
        except (NotLiftable, RecursionError) as error:
            # The data took a path that the trial did not, such as a longer loop.
            outcome = self._all_doubtful(table)
            if isinstance(error, NotLiftable):
                rows.notes.refusals = {(error.reason, error.place or self._place): table.height}
        finally:
            rows.release()
            if collects:
                gc.enable()
        return replace(outcome, notes=rows.notes)

    def _all_doubtful(self, table: Table) -> Outcome:
        if self._adds is not None and self._adds not in table.columns:
            table = Table(table.columns | {self._adds: nulls(table.height)}, table.height)
        return Outcome(table, None, flags_of(True, table.height) if table.height else None)

    def _try(self, table: Table) -> dict[str, pl.DataType]:
        """Run on no rows, and give the dtypes of the columns that were read."""
        rows, dtypes = Rows(0), dict[str, pl.DataType]()
        rows.lasting = self._lasting
        try:
            self._outcome(rows, table, dtypes)
        except RecursionError:
            raise NotLiftable("it nests too deeply") from None
        finally:
            rows.release()
        self.trial = rows.notes
        return dtypes

    def _outcome(self, rows: Rows, table: Table, dtypes: dict[str, pl.DataType]) -> Outcome:
        def read(name: str, column: Column) -> Value:
            series = column.series()
            dtypes[name] = _dtype_of(series)
            if series is None:
                return rows.cut_short() if rows.trial else value_in(column)
            return value_of((series.clear() if rows.trial else series).alias(""))

        try:
            if WHOLE in table.columns:
                row = record_in(rows, table.columns[WHOLE])
            else:
                row = Record(
                    Slot(name, True, Stored(column, partial(read, name, column)))
                    for name, column in table.columns.items()
                )
            record, keep = self._program(rows, row)
            rows.doubtful = either(rows.doubtful, opposite(rows.active))
            rows.resume(rows.vouched)
            rows.active = both(rows.active, True if keep is None else keep)
            if rows.active is not False and not (record is row and rows.notes.unordered):
                table = table_of(rows, record)
        except Dead:
            if rows.trial and not rows.notes.is_partial and (why := rows.notes.chief_refusal()):
                raise why from None
            return self._all_doubtful(table)
        return Outcome(
            table,
            None if keep is None else flags_of(keep, rows.height),
            None if rows.trial or rows.doubtful is False else flags_of(rows.doubtful, rows.height),
        )


def _dtype_of(series: pl.Series | None) -> pl.DataType:
    return pl.Object() if series is None else series.dtype


@cache
def load_lifter() -> None:
    for part in ("expressions", "statements", "comprehensions", "matching"):
        import_module(f"rowlift.engine.lift.{part}")
    load_primitives()


def _call(rows: Rows, function: Loaded, *arguments: Any) -> Value:
    return call(rows, Const(function.call), *arguments, *map(Const, function.extra))


def lift_field(
    function: Loaded,
    field: str,
    table: Table,
    *,
    when: Loaded | None = None,
    skip_nulls: bool = False,
    expect: type | None = None,
) -> Kernel:
    """Set `field` to what the function gives, in the rows that `when` and `skip_nulls` allow."""

    def change(rows: Rows, row: Record, value: Value) -> None:
        if function.edits:
            _call(rows, function, row, Const(field))
        else:
            result = _call(rows, function, value, row)
            result = _expected(rows, result, expect) if expect else result
            apply(rows, operator.setitem, row, field, result)

    def change_if(rows: Rows, row: Record, value: Value) -> None:
        chosen = truth(rows, _call(rows, when, value, row)) if when else True
        rows.within(chosen, partial(change, rows, row, value))

    def program(rows: Rows, row: Record) -> tuple[Record, None]:
        value, absent = row.get(field), row.has(field) is False
        null = truth(rows, apply(rows, operator.is_, value, NONE)) if skip_nulls else False
        if rows.trial and skip_nulls:
            value = next((part for _, part in rows.split(value)), value)
        rows.within(opposite(null), partial(change_if, rows, row, value))
        if absent and not function.edits:
            row.put(field, NONE, without(rows.active, row.has(field)))
        return row, None

    return Kernel(program, function, table, None if function.edits else field)


def _expected(rows: Rows, result: Value, expect: type) -> Value:
    def checked(part: Value) -> Value:
        if part.kind is int and expect is float:
            return apply(rows, float, part)
        if part.kind is not expect and part.kind is not type(None):
            rows.stop()
        return part

    cases = rows.merge(result)
    if all(part.kind is expect for _, part in cases):
        return result
    return rows.cases((mask, partial(checked, part)) for mask, part in rows.split(result))


def lift_filter(function: Loaded, table: Table, *, field: str | None = None) -> Kernel:
    """Keep the rows where a function of the row, or of `field` and the row, is true."""

    def program(rows: Rows, row: Record) -> tuple[Record, Mask]:
        arguments = (row,) if field is None else (row.get(field), row)
        return row, truth(rows, _call(rows, function, *arguments))

    return Kernel(program, function, table)


def lift_record(function: Loaded, table: Table) -> Kernel:
    """Replace each row with the dict that the function returns, or drop it for `[]`."""

    def program(rows: Rows, row: Record) -> tuple[Record, Mask | None]:
        records: list[tuple[Mask, Record]] = []
        dropped: Mask = False
        for mask, part in rows.split(_call(rows, function, row)):
            if found := rows.within(mask, partial(_one_or_none, rows, part)):
                present, record = found
                records += [(both(mask, present), record)] if present is not False else []
                dropped = either(dropped, without(mask, present))
        result = records[0][1] if len(records) == 1 else Record()
        for mask, record in records if len(records) > 1 else ():
            result.update(record, mask)
        return result, None if dropped is False else opposite(dropped)

    return Kernel(program, function, table)


def _one_or_none(rows: Rows, result: Value) -> tuple[Mask, Record]:
    """The record that a result holds, and the rows in which it holds one."""
    match thawed(result):
        case Record() as record:
            return True, record
        case Items(kind=builtins.list, entries=[]):
            return False, Record()
        case Items(kind=builtins.list, entries=[(present, Record() as record)]):
            return present, record
    if isinstance(result, Objects) and result.kind is dict:
        raise NoForm("it returns a dict whose keys only the data can tell")
    if result.kind is list or not isinstance(result, Const | Vec):
        raise NoForm("it may return several records for one")
    rows.stop()

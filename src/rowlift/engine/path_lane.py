"""Lifts the first steps over nested or uneven records, by making a column of each field they use.

The column lane runs on a table whose names are paths, and its results are put back into the
records. A record that lacks one of the fields, or has another type there, takes the row lane.
If all the steps are such, and JSON is written, then the records may be lines that stay text.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from itertools import compress, repeat
from operator import contains, setitem
from time import thread_time
from types import NoneType
from typing import TYPE_CHECKING, Any, cast

from rowlift.engine.chunk_race import ChunkRace
from rowlift.engine.in_blocks import may_run_in_blocks
from rowlift.engine.loads import is_users
from rowlift.engine.operations import Check, Keep, Map, Op, Set, path_of
from rowlift.engine.plan import Plan, Traits
from rowlift.model.paths import EACH, split_path
from rowlift.model.projection import Hints, Keys
from rowlift.model.rows import WHOLE, column_at
from rowlift.model.types import Row

if TYPE_CHECKING:
    import polars as pl

    from rowlift.engine.column_lane import ColumnLane
    from rowlift.io.formats.json.text_records import TextRecords
    from rowlift.model.columns import Table

Rows = tuple[list[Row], list[int]]
RunRows = Callable[[range, Sequence[Row], Sequence[int]], Rows]
_Paths = dict[str, tuple[str, ...]]

_SCALARS = (str, int, float, bool)
_SAMPLED_ROWS = 50
_SECONDS_WORTH_LIFTING = 0.6
"""Steps that take a worker less than this in Python would not repay the import of Polars."""
_BYTES_WORTH_CUTTING = 32 << 20
"""Lines stay text only if a worker has this much to read, which repays the import of Polars."""
_LINES_WORTH_CUTTING, _SHORT_LINE, _LONG_LINE = 250_000, 200, 2000
"""Text saves time on each line and not on each byte, so longer lines need a larger input."""
_SECONDS_WORTH_NESTING = 1.5
"""Nested columns save at most a third of the time, which must repay the import of Polars."""
_MOST_DECODED_TWICE = 0.3
"""A record of a `WHOLE` column is decoded again for Python, which pays only for a small share."""
_LEAST_ROWS = 500
_TRIALS = 4
"""Lifting is given up after this many chunks in a row on which it was slower than Python."""


class PathLane:
    """Runs a plan's first operations on each chunk, lifted or not, whichever has been quicker."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._fields: list[_Paths] = []
        """For each of the first operations, the fields that it uses."""
        for index, (op, traits) in enumerate(zip(plan.ops, plan.traits, strict=True)):
            fields, named = _fields_of(op, traits), [it for it in plan.named if it.op == index]
            # A step that conceals also searches the rest of each record.
            if fields is None or any(it.conceals or it.name not in fields for it in named):
                break
            self._fields.append(fields)
        self._builds, self._race = _after_builder(plan), ChunkRace()
        self._seconds_a_byte = 0.0
        self._trials = _TRIALS
        self._bytes_read = 0

    def hints(self, size: int) -> Hints:
        """How the next chunk, which has this size, may be read."""
        self._bytes_read += size
        cheap = 0 < self._expected_seconds < _SECONDS_WORTH_LIFTING
        as_rows = cheap or not (self._fields and self._trials)
        return Hints(
            cut=self._paths_to_cut(),
            longest_cut=min(max(self._bytes // _LINES_WORTH_CUTTING, _SHORT_LINE), _LONG_LINE),
            uneven=bool(self._builds and self._trials) and self._takes_columns(size),
            in_blocks=as_rows and may_run_in_blocks(self._plan),
        )

    def _takes_columns(self, size: int) -> bool:
        explains = bool(self._plan.policy.most_in_python)
        return explains or self._race.takes_columns(size, self._bytes, _SECONDS_WORTH_NESTING)

    @property
    def _bytes(self) -> int:
        """How much this worker reads in all, as far as is known."""
        return max(self._plan.worker_bytes, self._bytes_read)

    @property
    def _expected_seconds(self) -> float:
        return self._seconds_a_byte * self._bytes

    def _paths_to_cut(self) -> tuple[Keys, ...]:
        plan = self._plan
        if self._bytes < _BYTES_WORTH_CUTTING:
            return ()
        if len(self._fields) != len(plan.ops) - 1 or plan.ops[-1].functions or plan.messages:
            return ()
        if len(plan.stages) > 1 or not (plan.ports and hasattr(plan.ports[0].encoder, "takes_raw")):
            return ()
        paths, created = self._paths(len(self._fields), ())
        return tuple(path for name, path in paths.items() if name not in created)

    def on_text(
        self, text: TextRecords, python: RunRows, lane: ColumnLane
    ) -> tuple[int, TextRecords | list[Row], Any]:
        """Like `run`, for all the operations before the last."""
        from rowlift.model.columns import Table

        paths, _ = self._paths(stop := len(self._fields), ())
        cut = {name: text.cuts[path].column for name, path in paths.items() if path in text.cuts}
        index, records, kept = lane.run(Table(cut, len(text.lines)), text.numbers, 0, stop)
        others, numbers = python(range(index), text.others, text.other_numbers)
        if index == stop and not isinstance(records, list) and not isinstance(kept, list):
            written = self._written(paths, index) if len(kept) else {}
            changed = {path: records.columns[name] for name, path in written.items()}
            if (lines := text.spliced(kept, changed, self._plan.limits.nesting)) is not None:
                text = type(text)(lines, kept, others, numbers, text.decoder)
                return index, text, text.all_numbers()
        rows = text.rows()
        kept = kept if isinstance(kept, list) else kept.to_list()
        self._put_back(records, list(map(rows.__getitem__, kept)), paths, index)
        kept = sorted(kept + numbers)
        return index, list(map(rows.__getitem__, kept)), kept

    def on_uneven(self, table: Table, lane: ColumnLane) -> tuple[int, Table | list[Row], Any]:
        """Like `run`, for a `WHOLE` column, as far as the function that makes new records."""
        index, records, numbers = lane.run(table, range(table.height), 0, self._builds)
        in_python = max((it.in_python for it in lane.lifting.values()), default=0)
        self._trials = 0 if in_python > _MOST_DECODED_TWICE * table.height else self._trials
        if not isinstance(records, list) and WHOLE in records.columns:
            return index, records.rows(), cast("pl.Series", numbers).to_list()
        return index, records, numbers

    def _paths(self, stop: int, present: Collection[str]) -> tuple[_Paths, set[str]]:
        """The fields that the first operations use, and those among them that one creates."""
        paths: _Paths = {}
        created = set()
        for op, fields in zip(self._plan.ops[:stop], self._fields, strict=False):
            if op.rule and op.rule.new and op.rule.name not in (*paths, *present):
                created.add(op.rule.name)
            paths |= fields
        return paths, created

    def _written(self, paths: _Paths, stop: int) -> _Paths:
        names = {name for op in self._plan.ops[:stop] for name in _written(op)}
        return {name: path for name, path in paths.items() if name in names}

    def _put_back(
        self, records: Table | list[Row], rows: list[Row], paths: _Paths, stop: int
    ) -> None:
        for name, (*outer, key) in self._written(paths, stop).items() if rows else ():
            if isinstance(records, list):
                values = [row[name] for row in records]
            else:
                values = records.columns[name].values()
            deque(map(setitem, column_at(rows, outer), repeat(key), values), 0)

    def run(
        self, rows: list[Row], stop: int, size: int, python: RunRows, lane: Callable[[], ColumnLane]
    ) -> tuple[int, list[Row], Sequence[int]]:
        """Give the next operation, the records and their numbers. `size` is the chunk's bytes."""
        numbers = range(len(rows))
        explains = bool(self._plan.policy.most_in_python)
        worth_trying = self._trials and len(rows) >= (1 if explains else _LEAST_ROWS)
        stop = self._liftable(rows, stop) if worth_trying else 0
        if not stop:
            self._trials -= bool(worth_trying and not explains)
            return 0, rows, numbers
        if self._expected_seconds < _SECONDS_WORTH_LIFTING and not explains:
            started = thread_time()
            kept = python(range(stop), rows, numbers)
            self._seconds_a_byte = (thread_time() - started) / max(size, 1)
            return stop, *kept
        columns, started = lane(), thread_time()
        done = self._lifted(rows, stop, python, columns)
        slower = thread_time() - started > self._seconds_a_byte * size > 0
        self._trials = self._trials - 1 if slower else _TRIALS
        return done

    def _liftable(self, rows: list[Row], stop: int) -> int:
        """How many operations use no list or object, as far as the first records show."""
        for index, fields in enumerate(self._fields[:stop]):
            for path in fields.values():
                if {dict, list} & set(map(type, column_at(rows[:_SAMPLED_ROWS], path))):
                    return index
        return min(len(self._fields), stop)

    def _lifted(
        self, rows: list[Row], stop: int, python: RunRows, lane: ColumnLane
    ) -> tuple[int, list[Row], Sequence[int]]:
        import polars as pl

        from rowlift.model.columns import Table
        from rowlift.model.columns.table import typed_column

        paths, created = self._paths(stop, rows[0])
        cells = {
            name: column_at(rows, path, ...) for name, path in paths.items() if name not in created
        }
        odd: set[int] = set()
        for name, path in paths.items():
            # A key that is spelled like the whole path takes the place of the nested field.
            if name in created or len(path) > 1:
                odd.update(compress(range(len(rows)), map(contains, rows, repeat(name))))
        kinds = {name: _usual_class(values, odd) for name, values in cells.items()}
        numbers = pl.int_range(len(rows), dtype=pl.UInt32, eager=True)
        if odd:
            usual = [at not in odd for at in range(len(rows))]
            cells = {name: list(compress(values, usual)) for name, values in cells.items()}
            numbers = numbers.filter(pl.Series(usual))
        table = Table({it: typed_column(cells[it], kinds[it]) for it in cells}, len(numbers))
        index, records, passed = lane.run(table, numbers, 0, stop)
        kept = passed if isinstance(passed, list) else passed.to_list()
        changed = rows if len(kept) == len(rows) else list(map(rows.__getitem__, kept))
        self._put_back(records, changed, paths, index)
        if not odd:
            return index, changed, kept
        others = sorted(odd)
        kept = sorted(kept + python(range(index), [rows[it] for it in others], others)[1])
        return index, list(map(rows.__getitem__, kept)), kept


def _after_builder(plan: Plan) -> int:
    """The index after a function that makes new records, if only filters precede it. Or else 0."""
    for index, (op, traits) in enumerate(
        zip(plan.ops[: plan.stages[0].stop], plan.traits, strict=False)
    ):
        on_rows = isinstance(op, Map) or (isinstance(op, Keep) and op.field is None)
        if not (on_rows and len(op.functions) == 1 and is_users(op.functions[0][0])):
            break
        if op.key or traits.is_ordered or traits.waits or traits.observes or not traits.pure:
            break
        if isinstance(op, Map):
            return 0 if traits.passes_unread else index + 1
    return 0


def _fields_of(op: Op, traits: Traits) -> _Paths | None:
    """The fields that an operation uses, or None if columns of them could change its result."""
    plain = traits.pure and not (traits.stateful or traits.keyed or traits.reshapes)
    if type(op) not in (Set, Keep, Check) or not plain or traits.reads is None:
        return None
    keys = list(traits.reads)
    if op.schema:
        from rowlift.steps.schema import root_extra_fields
        from rowlift.steps.schema.aliases import root_aliases

        if root_extra_fields(op.schema) != "keep" or root_aliases(op.schema):
            return None
    path = path_of(op.rule) if op.rule else ()
    if len(path) < 2:
        keys += [op.field] if op.field is not None else _written(op)
    elif EACH in path or (op.rule and op.rule.new):
        return None
    if any(len(split_path(key)) > 1 for key in keys):
        return None
    nested = {op.field: path} if len(path) > 1 else {}
    return {key: (key,) for key in keys} | cast(_Paths, nested)


def _written(op: Op) -> list[str]:
    if op.schema:
        from rowlift.steps.schema import fields_of

        return [it.name for it in fields_of(op.schema)]
    return [op.rule.name] if op.rule else []


def _usual_class(values: list[Any], odd: set[int]) -> type:
    """The commonest class of scalar. The positions of all other values but nulls go into `odd`."""
    classes = set(map(type, values)) - {NoneType}
    if len(classes) == 1 and classes.issubset(_SCALARS):
        return classes.pop()
    usual = max(_SCALARS, key=Counter(map(type, values)).__getitem__)
    odd.update(at for at, it in enumerate(values) if it is not None and type(it) is not usual)
    return usual

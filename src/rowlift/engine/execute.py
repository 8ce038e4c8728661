"""Runs a plan on one chunk: decode, operate, encode. It delivers nothing."""

from __future__ import annotations

import pickle
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from rowlift.engine.blame import problems_of
from rowlift.engine.fan_outs import FanOuts
from rowlift.engine.functions import Functions
from rowlift.engine.gathered import GatheredRows
from rowlift.engine.ledger import INPUT_OP, Failure, Halt, Ledger
from rowlift.engine.plan import Check, Emit, Need, Plan, Traits
from rowlift.engine.remainders import Remainder, divide, whole
from rowlift.engine.result import (
    Lifting,
    Paused,
    Reason,
    Result,
    Trace,
    dropped_by,
    filtered_by,
    lacking_in,
    reasons_of,
    rejects_of,
    step_of,
    tallies_of,
)
from rowlift.engine.row_lane import RowLane
from rowlift.engine.stand_ins import portable
from rowlift.engine.user_modules import user_files
from rowlift.engine.watch import Mark
from rowlift.model.current import CURRENT
from rowlift.model.errors import Invalid, Place, Problem, RunError
from rowlift.model.flow import Chunk, Decoded, Lineage, Part
from rowlift.model.functions import Function, Loaded
from rowlift.model.paths import has_field, paths_in
from rowlift.model.types import Row

if TYPE_CHECKING:
    from rowlift.engine.kernels import Kernels
    from rowlift.io.rejects import Packed
    from rowlift.steps.schema import Checks

_ROWS_FOR_SUGGESTIONS = 50
_ON_MESSAGES = "records are messages here, and those go one at a time"
_MOST_SERVED = 256
"""How many served pipelines keep their loaded code, and so their state, in one process."""


class Engine:
    """One process's loaded code and compiled lanes, which last from chunk to chunk.

    Each public method is a task for a pool. It takes a plan, and the mark to note calls in.
    """

    def __init__(self) -> None:
        self._functions: Functions | None = None
        self._program: _Program | None = None
        self._served: dict[str, _Program] = {}

    def survey(self, plan: Plan, mark: Mark) -> tuple[Traits, ...]:
        return self._load(plan, mark).traits(plan)

    def reshape(
        self, plan: Plan, mark: Mark, index: int, columns: tuple[str, ...]
    ) -> dict[str, str | None] | None:
        return self._load(plan, mark).reshape(plan, index, columns)

    def execute(
        self,
        plan: Plan,
        mark: Mark,
        chunk: Chunk | Paused | Remainder,
        found: Collection[Need] = (),
        time: int = 0,
        divisible: bool = False,
    ) -> Result | Paused:
        """`found` are the plan's needs that the input is already known to meet.

        `time` is that of the first record, if a file's records must become messages.
        `divisible` says that the caller runs a result's `rest`.

        A RunError about a record has a place with no file, and a line that counts from 1 at the
        start of the chunk.
        """
        CURRENT.from_file, CURRENT.limits = not plan.messages, plan.limits
        try:
            return _Trip(self._compiled(plan, mark), mark, chunk, time, divisible).run(found)
        finally:
            CURRENT.message = None

    def refuse(
        self,
        plan: Plan,
        mark: Mark,
        chunk: Chunk,
        refused: Sequence[tuple[int, Lineage, Problem]],
        fan_outs: FanOuts | None = None,
    ) -> tuple[Packed, dict[Reason, tuple[int, str]]]:
        """The rejects for records of an executed chunk that ports refused. Calls no function."""
        from rowlift.io.rejects import pack

        decoded = chunk.decode(False)
        # A port was owed whatever it refused, so what a replay had left to do no longer matters.
        ledger = Ledger(plan, len(decoded.records), {})
        ledger.fan_outs = fan_outs or ledger.fan_outs
        emits = {op.port: index for index, op in enumerate(plan.ops) if isinstance(op, Emit)}
        ledger.failures = [Failure(lineage, emits[port], (it,)) for port, lineage, it in refused]
        rejects = [it for origin, it in rejects_of(ledger, decoded) if origin is not None]
        return pack(rejects, plan.spellings), reasons_of(plan, rejects)

    def _compiled(self, plan: Plan, mark: Mark) -> _Program:
        program = self._served.pop(plan.run, None) if plan.served else self._program
        if program is None or not (plan.served or program.plan == plan):
            functions = self._load(plan, mark)
            functions.compare(plan)
            program = _Program(plan, functions.loaded)
        if not plan.served:
            self._program = program
            return program
        self._served[plan.run] = program
        if len(self._served) > _MOST_SERVED:
            del self._served[next(iter(self._served))]
        return program

    def sources(self, plan: Plan, mark: Mark) -> list[str]:
        """The files of the user's own modules that loading the plan has imported."""
        self._load(plan, mark)
        return user_files()

    def warm(self, plan: Plan, mark: Mark) -> None:
        """Import the column lane while the supervisor is still looking at the input."""
        import rowlift.engine.column_lane  # noqa: F401

    def call(self, plan: Plan | None, mark: Mark, function: Any, *arguments: Any) -> Any:
        return function(*arguments)

    def _load(self, plan: Plan, mark: Mark) -> Functions:
        if self._functions is None or self._functions.run != plan.run:
            self._functions = Functions(plan, mark)
        return self._functions


class _Program:
    def __init__(self, plan: Plan, loaded: list[list[Loaded]]) -> None:
        self.plan, self.loaded = plan, loaded
        self.checks = {
            index: _compile(op, loaded[index], plan.endless)
            for index, op in enumerate(plan.ops)
            if isinstance(op, Check)
        }
        self.rows = RowLane(plan, loaded, self.checks)
        self.kernels: Kernels | None = None
        self.decoded: tuple[bytes, Decoded] | None = None
        """The last chunk that a remainder needed for its rejects, since the next may too."""
        self.first_on_messages = plan.first_on_messages
        last = len(plan.ops) - 1
        self.ends_as_records = self.first_on_messages is None or (
            self.first_on_messages == last
            and not (plan.messages or plan.splits(last) or plan.trace)
        )
        """Whether no operation before the last needs messages."""
        self.ledger, self.messages = Ledger, self.rows
        if self.first_on_messages is not None:
            from rowlift.engine.message_lane import MessageLane
            from rowlift.engine.message_ledger import MessageLedger

            self.ledger, self.messages = MessageLedger, MessageLane(plan, loaded, self.checks)


def _compile(op: Check, loaded: list[Loaded], endless: bool) -> Checks:
    from rowlift.steps.schema import compile_schema

    written = [pair[0] for pair in op.rules + op.nested]

    def load(function: Function) -> Loaded:
        return loaded[written.index(function)]

    blame = partial(problems_of, field=None)
    return compile_schema(op.schema, op.spellings, load, blame, flat=op.flat, slips=endless)


class _Trip:
    """One chunk's way through a program."""

    def __init__(
        self,
        program: _Program,
        mark: Mark,
        chunk: Chunk | Paused | Remainder,
        time: int,
        divisible: bool,
    ) -> None:
        self._program, self._plan, self._mark = program, program.plan, mark
        self._records: Any
        self._numbers: Any
        self._lifting: dict[int, Lifting] = {}
        self._observed = -1
        """The last operation that has observed these records."""
        self._first: Decoded | None = None
        if isinstance(chunk, Paused):
            self._chunk, self._columnar, self._lifting, state = pickle.loads(chunk.state)
            self._ledger, self._index, self._records, self._numbers, self._share = state
            self._observed = self._index
        elif isinstance(chunk, Remainder):
            self._chunk, self._columnar = pickle.loads(chunk.chunk), chunk.columnar
            self._ledger, self._index, rows, self._numbers, self._share = pickle.loads(chunk.state)
            self._records, self._observed = pickle.loads(rows), chunk.observed
        else:
            self._start(chunk, time)
            self._ledger.divisible = divisible and not (self._plan.messages or self._plan.trace)
        self._ledger.plan = self._plan

    def _decoded(self) -> Decoded:
        if self._first is not None:
            return self._first
        program, key = self._program, pickle.dumps(self._chunk, 5)
        if not (program.decoded and program.decoded[0] == key):
            program.decoded = None
            program.decoded = key, self._chunk.decode(self._columnar)
        return program.decoded[1]

    def _start(self, chunk: Chunk, time: int) -> None:
        program = self._program
        columnar = self._plan.lift and not self._plan.trace and program.first_on_messages != 0
        columnar = columnar and chunk.size >= self._plan.columnar_bytes
        self._chunk, self._columnar, self._index = chunk, columnar, 0
        self._first = decoded = chunk.decode(columnar)
        self._records, self._share = decoded.records, whole(decoded, chunk.size)
        self._numbers = range(len(self._records))
        self._ledger = program.ledger(self._plan, len(self._records), decoded.replays, time)
        if self._plan.messages:
            self._numbers = self._ledger.admit(self._records)
            self._records = [None] * len(self._numbers)
        elif self._plan.trace:
            for number, row in enumerate(self._records):
                self._ledger.note(number, INPUT_OP, row)
        if self._ledger.stranded and not self._plan.messages:
            self._numbers = [it for it in self._numbers if it not in self._ledger.stranded]
            self._records = [self._records[it] for it in self._numbers]

    def run(self, found: Collection[Need]) -> Result | Paused:
        ops, traits = self._plan.ops, self._plan.traits
        for position, need in enumerate(self._plan.named if found else ()):
            self._ledger.found[position] |= need in found
        ahead = range(max(self._index, self._observed + 1), len(ops))
        pause = next((index for index in ahead if traits[index].observes), None)
        # What reaches a last, plain Emit needs no copy, since nothing follows that could change it.
        direct = bool(ops) and isinstance(ops[-1], Emit) and not ops[-1].function
        direct &= not self._ledger.replays and self._program.ends_as_records
        try:
            self._advance(len(ops) - direct if pause is None else pause, pause is not None)
        except Halt as halt:
            (original,) = (decoded := self._decoded()).originals([halt.origin])
            if isinstance(decoded, GatheredRows):
                original = decoded.placed(original)
            place = Place(original.source or "", original.line + (not original.source))
            raise RunError(halt.error.cause, halt.error.fix, halt.error.place or place) from None
        rest: list[Remainder] = []
        if self._ledger.deferred:
            task = Remainder(pickle.dumps(self._chunk, 5), self._columnar, self._observed)
            self._share, rest = divide(self._ledger, self._share, task, self._decoded)
        if pause is not None:
            return self._paused(pause, rest)
        self._ledger.deliver_all()
        if direct and len(self._records):
            self._ledger.deliver(len(ops) - 1, self._records, self._numbers)
        return self._result(rest)

    def _advance(self, stop: int, observe: bool) -> None:
        program, first = self._program, self._program.first_on_messages
        if first is None or (first >= stop and (first > 0 or program.ends_as_records)):
            return self._as_records(stop, observe)
        if self._index < first:
            self._as_records(first, False)
        if self._plan.lift:
            for index in range(first, stop):
                self._lifting[index] = Lifting(0, 0, _ON_MESSAGES)
        return self._loop(program.messages, stop, observe)

    def _as_records(self, stop: int, observe: bool) -> None:
        program = self._program
        if not isinstance(self._records, list):
            from rowlift.engine.column_lane import ColumnLane
            from rowlift.engine.kernels import Kernels

            program.kernels = program.kernels or Kernels(self._plan, program.loaded, program.checks)
            lane = ColumnLane(self._plan, program.kernels, program.rows, self._ledger, self._mark)
            self._index, self._records, self._numbers = lane.run(self._records, stop)
            self._lifting = lane.lifting
        if self._index < stop or observe:
            self._loop(program.rows, stop, observe)

    def _loop(self, lane: RowLane, stop: int, observe: bool) -> None:
        if not isinstance(self._records, list):
            self._records, self._numbers = self._records.rows(), self._numbers.to_list()
        self._records, self._numbers = lane.run(
            range(self._index, stop),
            self._records,
            self._numbers,
            self._ledger,
            self._mark,
            observe=observe,
            all_left=True,
        )
        self._index = stop

    def _paused(self, index: int, rest: list[Remainder]) -> Paused:
        state = self._ledger, index, self._records, self._numbers, self._share
        try:
            held = pickle.dumps((self._chunk, self._columnar, self._lifting, state), 5)
            return Paused(pickle.PickleBuffer(held), rest)
        except Exception as error:
            raise RunError(
                f'step "{self._plan.ops[index].step}" cannot hold a record on disk: {error}',
                "have the steps before it return plain values",
            ) from None

    def _result(self, rest: list[Remainder]) -> Result:
        ledger, share = self._ledger, self._share
        dropped = dropped_by(ledger) if self._plan.served else []
        placed = []
        if (ledger.failures or share.unreadable) and not self._plan.served:
            placed = rejects_of(ledger, self._decoded(), share.unreadable)
        rejects = [reject for _, reject in placed]
        packed = trace = None
        if rejects:
            from rowlift.io.rejects import pack

            packed = pack(rejects, self._plan.spellings)
        if self._plan.trace:
            lines = [original.line for original in self._decoded().originals(share.origins)]
            failed = ledger.failures
            places = {
                (it.lineage, step_of(self._plan, it.op)): it.place for it in failed if it.place
            }
            trails = portable(ledger.trails)
            trace = Trace(lines, trails, placed, places, ledger.arrays, ledger.unrouted)
        found, missed = self._look_for_needs()
        may_refuse = any(port.origins for port in self._plan.ports)
        return Result(
            parts=self._parts(),
            tallies=tallies_of(ledger, len(share.unreadable)),
            read=len(share.origins) + len(share.unreadable),
            skipped=share.skipped,
            line_count=share.line_count,
            size=share.size,
            rejected=len(rejects) + len(dropped),
            rejects=packed,
            reasons=reasons_of(self._plan, rejects),
            lifting=self._lifting,
            found=frozenset(found),
            missed=missed,
            lacking=lacking_in(ledger),
            trace=trace,
            dropped=dropped,
            filtered=filtered_by(ledger),
            replayed={origin: it.key for origin, it in ledger.replays.items() if it.key},
            fan_outs=ledger.fan_outs if ledger.fan_outs and may_refuse else None,
            rest=rest,
            last=share.last,
        )

    def _parts(self) -> dict[int, Part]:
        parts: dict[int, Part] = self._ledger.parts
        if not (nulls := self._share.json_nulls):
            return parts
        return {port: replace(part, json_nulls=nulls) for port, part in parts.items()}

    def _look_for_needs(self) -> tuple[set[Need], dict[Need, frozenset[str]]]:
        """The needs that are met by now, and those that this chunk lacks, with what it has."""
        plan, ledger, found, missed = self._plan, self._ledger, set(), {}
        # Of a divided chunk, only the first task looks at the records as they were read.
        rows: Sequence[Row] | None = () if plan.endless or self._share.origins.start else None
        for position, need in enumerate(plan.named):
            if need not in plan.needs:
                continue
            if ledger.found[position]:
                found.add(need)
                continue
            rows = self._as_read() if rows is None else rows
            lacked = ledger.lacking[position]
            # Records that an earlier step removed count too, unless a step may have renamed it.
            reshaped = any(traits.reshapes for traits in plan.traits[: need.op])
            if not (reshaped and lacked) and any(has_field(it, need.path) for it in rows):
                found.add(need)
            elif lacked:
                paths = (path for row in rows[:_ROWS_FOR_SUGGESTIONS] for path in paths_in(row))
                missed[need] = frozenset(paths).union(ledger.others.get(position, ())) - {need.name}
        return found, missed

    def _as_read(self) -> list[Row]:
        records: Any = self._chunk.decode(False).records
        if not self._plan.messages:
            return records if isinstance(records, list) else records.rows()
        from rowlift.io.formats.messages import record_of

        rows = []
        for message in records:
            with suppress(Invalid):
                rows.append(record_of(message, self._plan.limits.nesting))
        return rows

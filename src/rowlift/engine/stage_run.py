"""Takes one batch of records through one stage: decode, operate, encode."""

from __future__ import annotations

import pickle
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from msgspec.structs import replace

from rowlift.engine.gathered import GatheredRows
from rowlift.engine.ledger import INPUT_OP, Halt
from rowlift.engine.plan import Need
from rowlift.engine.program import Program
from rowlift.engine.remainders import Batch, divide, whole
from rowlift.engine.result import (
    Lifting,
    RecordTrace,
    Result,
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
from rowlift.engine.user_modules import names_user_module
from rowlift.engine.watch import Mark
from rowlift.model.errors import Invalid, Place, RunError
from rowlift.model.flow import Chunk, Decoded, Part
from rowlift.model.paths import has_field, paths_in
from rowlift.model.projection import NO_HINTS, projected
from rowlift.model.types import Row

if TYPE_CHECKING:
    from rowlift.engine.column_lane import ColumnLane
    from rowlift.engine.path_lane import PathLane

_ROWS_FOR_SUGGESTIONS = 50
_ON_MESSAGES = "records are messages here, and those go one at a time"


class StageRun:
    """Runs one stage on one batch."""

    def __init__(
        self,
        program: Program,
        mark: Mark,
        work: Chunk | Batch,
        time: int,
        divisible: bool,
    ) -> None:
        self._program, self._plan, self._mark = program, program.plan, mark
        self._work, self._time = work, time
        self._records: Any
        self._numbers: Any
        self._lifting: dict[int, Lifting] = {}
        self._first: Decoded | None = None
        if isinstance(work, Batch) and work.progress:
            self._chunk, self._columnar = pickle.loads(work.chunk), work.columnar
            self._ledger, self._index, self._numbers, self._share = pickle.loads(work.progress)
            self._records, self._lifting = pickle.loads(work.records), dict(work.lifting)
        else:
            if isinstance(work, Batch):
                work, time = pickle.loads(work.chunk), work.time
            self._start(cast(Chunk, work), time)
            self._ledger.divisible = divisible and not (
                self._plan.messages or self._plan.policy.trace
            )
        self._ledger.plan = self._plan

    def _decoded(self) -> Decoded:
        if self._first is not None:
            return self._first
        program, key = self._program, pickle.dumps(self._chunk, 5)
        if not (program.decoded and program.decoded[0] == key):
            program.decoded = None
            with projected(program.projection):
                program.decoded = key, self._chunk.decode(self._columnar)
        return program.decoded[1]

    def _start(self, chunk: Chunk, time: int) -> None:
        program = self._program
        columnar = (
            self._plan.policy.lift
            and not self._plan.policy.trace
            and program.first_on_messages != 0
        )
        columnar = columnar and chunk.size >= self._plan.columnar_bytes
        self._chunk, self._columnar, self._index = chunk, columnar, self._plan.start
        plain = columnar and program.first_on_messages is None and not self._index
        hints = self._path_lane().hints(chunk.size) if plain else NO_HINTS
        with projected(program.projection, replace(hints, columns=program.columns_read)):
            self._first = decoded = chunk.decode(columnar)
        self._records, self._share = decoded.records, whole(decoded, chunk.size)
        self._numbers = range(len(self._records))
        self._ledger = program.ledger(self._plan, len(self._records), decoded.replays, time)
        if program.first_on_messages is not None and hasattr(decoded, "devices"):
            self._ledger.come_from(decoded.devices or ())
        if self._index and program.first_on_messages is not None:
            from rowlift.engine.window_messages import stamp_windows

            stamp_windows(self._ledger, self._index, self._records)
        self._ledger.fan_outs.may_hold_raw = not program.projection.everything
        if self._plan.messages:
            self._numbers = self._ledger.admit(self._records)
            self._records = [None] * len(self._numbers)
            if self._index:
                from rowlift.engine.window_messages import as_records

                self._records = as_records(self._ledger, self._numbers)
        elif self._plan.policy.trace:
            for number, row in enumerate(self._records):
                self._ledger.note(number, INPUT_OP, row)
        if self._ledger.stranded and not self._plan.messages:
            self._numbers = [it for it in self._numbers if it not in self._ledger.stranded]
            self._records = [self._records[it] for it in self._numbers]

    def run(self, number: int, found: Collection[Need]) -> Result | Batch:
        ops, (stage, *later) = self._plan.ops, self._plan.stages[number:]
        for position, need in enumerate(self._plan.named if found else ()):
            self._ledger.found[position] |= need in found
        # What reaches a last, plain Emit needs no copy, since nothing follows that could change it.
        direct = bool(ops) and ops[-1].emits and not ops[-1].functions and not later
        direct &= stage.stop == len(ops)
        direct &= not self._ledger.replays and self._program.ends_as_records
        try:
            advance = self._step_by_step if self._was_made() else self._advance
            advance(stage.stop - direct, bool(later) and later[0].waits)
        except Halt as halt:
            (original,) = (decoded := self._decoded()).originals([halt.origin])
            if isinstance(decoded, GatheredRows):
                original = decoded.placed(original)
            place = Place(original.source or "", original.line + (not original.source))
            raise RunError(halt.error.cause, halt.error.fix, halt.error.place or place) from None
        rest: list[Batch] = []
        if self._ledger.deferred:
            task = Batch(pickle.dumps(self._chunk, 5), self._columnar)
            self._share, rest = divide(self._ledger, self._share, task, self._decoded)
        if later:
            return self._hand_over(number, found, rest)
        if stage.stop < len(ops):
            self._ledger.collected[stage.stop] = self._records, self._numbers
        self._ledger.deliver_all()
        if direct and len(self._records):
            self._ledger.deliver(len(ops) - 1, self._records, self._numbers)
        return self._result(rest)

    def _was_made(self) -> bool:
        """Whether the records came out of a merge, and so have no originals in the input."""
        start = self._plan.start
        return hasattr(self._chunk, "after") and any(op.merges for op in self._plan.ops[:start])

    def _step_by_step(self, stop: int, observe: bool) -> None:
        from rowlift.engine.received import Received, step_ends

        for end in step_ends(self._plan, self._index, stop):
            received = Received(self._ledger, self._index, self._records, self._numbers)
            self._advance(end, observe and end == stop)
            received.note_failures()

    def _advance(self, stop: int, observe: bool) -> None:
        program, first = self._program, self._program.first_on_messages
        if first is None or (first >= stop and (first > 0 or program.ends_as_records)):
            return self._as_records(stop, observe)
        if self._index < first:
            self._as_records(first, False)
        if self._plan.policy.lift:
            for index in range(first, stop):
                self._lifting[index] = Lifting(0, 0, _ON_MESSAGES)
        return self._loop(program.messages, stop, observe)

    def _as_records(self, stop: int, observe: bool) -> None:
        program = self._program
        unshared = getattr(self._first, "unshared", False)
        if hasattr(self._records, "finished"):
            self._in_blocks(stop)
        elif unshared and self._columnar and not self._index:
            self._on_paths(stop)
        if not isinstance(self._records, list):
            lane = self._column_lane()
            self._index, self._records, self._numbers = lane.run(
                self._records, self._numbers, self._index, stop
            )
        if self._index < stop or observe:
            self._loop(program.json_rows if unshared else program.rows, stop, observe)

    def _in_blocks(self, stop: int) -> None:
        from rowlift.engine.in_blocks import run_in_blocks

        lane, pending, ledger = self._program.json_rows, self._records, self._ledger
        run = partial(lane.run, range(stop), ledger=ledger, mark=self._mark, all_left=True)
        try:
            self._records, self._numbers = run_in_blocks(pending.blocks, run, ledger, stop)
        finally:
            self._first = decoded = pending.finished()
        self._index, self._share = stop, whole(decoded, self._chunk.size)

    def _column_lane(self) -> ColumnLane:
        from rowlift.engine.column_lane import ColumnLane
        from rowlift.engine.kernels import Kernels

        program = self._program
        program.kernels = program.kernels or Kernels(self._plan, program.loaded, program.checks)
        lane = ColumnLane(self._plan, program.kernels, program.rows, self._ledger, self._mark)
        lane.lifting = self._lifting
        return lane

    def _path_lane(self) -> PathLane:
        from rowlift.engine.path_lane import PathLane

        self._program.paths = self._program.paths or PathLane(self._plan)
        return self._program.paths

    def _on_paths(self, stop: int) -> None:
        lane, records = self._path_lane(), self._records
        python = partial(self._program.json_rows.run, ledger=self._ledger, mark=self._mark)
        done: tuple[int, Any, Any]
        if isinstance(records, list):
            done = lane.run(records, stop, self._chunk.size, python, self._column_lane)
        elif hasattr(records, "lines"):
            done = lane.on_text(records, python, self._column_lane())
        else:
            done = lane.on_uneven(records, self._column_lane())
        self._index, self._records, self._numbers = done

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

    def _hand_over(self, number: int, found: Collection[Need], rest: list[Batch]) -> Result | Batch:
        """Pass the batch to the next stage, unless one of its records cannot be pickled."""
        following = self._plan.stages[number + 1]
        try:
            records = pickle.dumps(self._records, 5)
            progress = pickle.dumps((self._ledger, self._index, self._numbers, self._share), 5)
        except Exception as error:
            if following.waits:
                step = self._plan.ops[following.start].step
                cause = f'step "{step}" cannot hold a record on disk: {error}'
                raise RunError(cause, "have the steps before it return plain values") from None
        else:
            # Only the pinned worker is sure to have loaded all of the user's classes.
            if following.pinned or not names_user_module(records, progress):
                chunk = pickle.dumps(self._chunk, 5)
                return Batch(chunk, self._columnar, progress, records, 0, self._lifting, rest)
        if not following.pinned:
            self._ledger.divisible = False
            return replace(self.run(number + 1, found), rest=rest)
        # The pinned worker has to run this stage again for itself.
        if isinstance(self._work, Batch):
            return self._work
        return Batch(pickle.dumps(self._chunk, 5), time=self._time)

    def _result(self, rest: list[Batch]) -> Result:
        ledger, share = self._ledger, self._share
        pieces, sorted_lines = {}, None
        if self._plan.all_stages:
            from rowlift.engine.collecting import collected, lines_of

            pieces, sorted_lines = collected(ledger, self._decoded), lines_of(ledger, self._decoded)
        dropped = dropped_by(ledger) if self._plan.policy.served else []
        rejects = []
        if (ledger.failures or share.unreadable) and not self._plan.policy.served:
            rejects = rejects_of(ledger, self._decoded(), share.unreadable)
        packed = trace = None
        if rejects:
            from rowlift.io.rejects import pack

            packed = pack(rejects, self._plan.spellings)
        if self._plan.policy.trace:
            lines = [original.line for original in self._decoded().originals(share.origins)]
            failed = ledger.failures
            places = {
                (it.lineage, step_of(self._plan, it.op)): it.place for it in failed if it.place
            }
            trails = portable(ledger.trails)
            trace = RecordTrace(
                lines, trails, rejects, places, ledger.arrays, ledger.unrouted, ledger.uncalled
            )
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
            calls=ledger.calls if ledger.calls.made or ledger.calls.cached else None,
            trace=trace,
            dropped=dropped,
            filtered=filtered_by(ledger),
            replayed={origin: it.key for origin, it in ledger.replays.items() if it.key},
            fan_outs=ledger.fan_outs if ledger.fan_outs and may_refuse else None,
            pieces=pieces,
            lines=sorted_lines,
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

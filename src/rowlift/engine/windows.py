"""Runs a plan whose windows stay open from one chunk to the next.

No record goes past a `Windowed` operation. The windows that a chunk closes are a chunk of their
own, which the same task takes through the later operations. Its result follows the chunk's, in
the same epoch or transaction, so a window is saved as closed only with its delivery.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

from msgspec import Struct
from msgspec.structs import replace

from rowlift.engine.ledger import Failure
from rowlift.engine.message_ledger import MessageLedger
from rowlift.engine.operations import Collect, Windowed
from rowlift.engine.plan import Need, Plan
from rowlift.engine.received import replay_mark, start_after
from rowlift.engine.remainders import Batch, whole
from rowlift.engine.result import Result
from rowlift.engine.stage_run import StageRun
from rowlift.engine.stages import staged
from rowlift.engine.window_messages import as_records, messages_of, stamp_windows
from rowlift.io.formats.messages import original_of
from rowlift.io.rejects.typed import AFTER, typed_original
from rowlift.model.current import CURRENT
from rowlift.model.errors import Invalid, Problem
from rowlift.model.flow import Chunk, Original, Replay
from rowlift.model.functions import MESSAGE_FIELDS
from rowlift.model.messages import Message
from rowlift.model.paths import has_field, split_path
from rowlift.model.progress import Progress
from rowlift.model.sets import AggregateStep
from rowlift.model.types import Row
from rowlift.steps.sets.fields import is_typed_text
from rowlift.steps.windows.open_windows import OpenWindows
from rowlift.steps.windows.totals import Measures


def kept_open(plan: Plan, *, shared: bool, endless: bool) -> Plan:
    """A prepared plan, changed for an input that later chunks or later runs go on with."""
    ops, traits, named = list(plan.ops), list(plan.traits), list(plan.named)
    for index, op in enumerate(ops):
        if isinstance(op, Collect) and isinstance(op.spec, AggregateStep) and op.spec.window:
            ops[index] = Windowed(op.step, op.spec)
            identity = OpenWindows(op.spec, 0).state.identity
            # A worker that the server shares would have to read the open windows for each batch.
            traits[index] = replace(traits[index], states=(identity,), shareable=False)
            named += _needs(index, op.spec, endless)
    needs = tuple(it for it in named if not it.optional)
    plan = replace(plan, ops=tuple(ops), traits=tuple(traits), named=tuple(named), needs=needs)
    return staged(plan, shared=shared, may_exchange=bool(plan.exchanges))


def _needs(index: int, step: AggregateStep, endless: bool) -> Iterator[Need]:
    """One of a run's files may well lack a field, but then it should have no use for the time."""
    for name, field in {it.name: it for it in step.fields}.items():
        if name not in MESSAGE_FIELDS and step.window:
            optional = not endless and name != step.window.time.name
            yield Need(index, name, split_path(name), field.place, optional=optional)


class ClosedWindows(Struct, frozen=True):
    """A chunk of closed windows, and its own `Decoded`."""

    step: str
    after: str
    """Where a replay of its records starts."""
    rows: bytes
    messages: list[Message] | None
    """Each window as a message, if the plan's records are messages."""
    progress: Progress | None = None
    records: list[Any] = []
    size = skipped = line_count = 0
    unreadable: Sequence[tuple[Original, Problem]] = ()
    replays: Mapping[int, Replay] = {}

    def decode(self, columnar: bool) -> ClosedWindows:
        return replace(self, records=pickle.loads(self.rows))

    def originals(self, origins: Sequence[int]) -> list[Original]:
        source = f'step "{self.step}"'
        if self.messages:
            return [original_of(self.messages[at], at + 1, source) for at in origins]
        rows = pickle.loads(self.rows)
        found = (typed_original(rows[at], at + 1, source) for at in origins)
        return [replace(it, context=(it.context or {}) | {AFTER: self.after}) for it in found]


class WindowRun(StageRun):
    """Runs the stage that holds the windows."""

    _first_op = 0
    """The operation at which the records come in, if they are windows."""

    def _start(self, chunk: Chunk, time: int) -> None:
        messages: Any = getattr(chunk, "messages", None)
        closed = isinstance(chunk, ClosedWindows)
        if not (closed or (self._plan.policy.served and messages and messages[0].after)):
            return super()._start(chunk, time)
        plan, self._chunk, self._columnar = self._plan, chunk, False
        after = chunk.after if isinstance(chunk, ClosedWindows) else messages[0].after
        self._index = self._first_op = start_after(plan, after)
        self._first = decoded = chunk.decode(False)
        rows: Any = decoded.records
        self._share = whole(decoded, 0)
        self._ledger = ledger = self._program.ledger(plan, len(rows), decoded.replays, time)
        self._numbers = [at for at in range(len(rows)) if at not in ledger.stranded]
        if plan.messages:
            cast(MessageLedger, ledger).messages.update(enumerate(messages))
            self._records = as_records(ledger, self._numbers, rows if closed else None)
            return None
        self._records = [rows[at] for at in self._numbers]
        if self._program.first_on_messages is not None:
            stamp_windows(ledger, self._index, rows)
        return None

    @property
    def _progress(self) -> Progress | None:
        return getattr(self._chunk, "progress", None)

    def _was_made(self) -> bool:
        return super()._was_made() or bool(self._first_op and not self._plan.messages)

    def _look_for_needs(self) -> tuple[set[Need], dict[Need, frozenset[str]]]:
        if not self._first_op:
            return super()._look_for_needs()
        return self._found(), {}

    def _found(self) -> set[Need]:
        met = zip(self._plan.named, self._ledger.found, strict=True)
        return {need for need, found in met if found and need in self._plan.needs}

    def _result(self, rest: list[Batch]) -> Result:
        plan, stop = self._plan, self._plan.stages[-1].stop
        ahead = [it for it in self._program.windows if max(self._first_op, plan.start) <= it < stop]
        if not ahead:
            return super()._result(rest)
        index, (windows,) = ahead[0], self._program.loaded[ahead[0]][0].extra
        merged, closed = self._fill(index, windows)
        result = super()._result(rest)
        later = [op.port for op in plan.ops[index:] if op.port is not None]
        for port in later:
            result.tallies[port].merged += len(merged)
        if result.replayed:
            keys = (result.replayed.get(self._ledger.lineage(it)[0]) for it in merged)
            taken = list(filter(None, keys))
            result = replace(result, merged=dict.fromkeys(later, taken))
        following: list[tuple[Any, Result]] = []
        count = windows.count
        if closed or ahead[1:]:
            chunk, own = self._run_closed(index, closed)
            for port in later:
                own.tallies[port].added += len(closed)
            following = [(chunk, replace(own, read=0, following=())), *own.following]
            count += own.open_windows or 0
            result = replace(result, found=result.found | own.found)
        following = [(its, replace(it, last=False, open_windows=None)) for its, it in following]
        if following:
            following[-1] = following[-1][0], replace(following[-1][1], last=result.last)
        last = result.last and not following
        return replace(result, following=following, last=last, open_windows=count)

    def _fill(self, index: int, windows: OpenWindows) -> tuple[list[int], list[Any]]:
        """Give the windows their records. Returns the numbers they took, and what has closed."""
        plan, ledger = self._plan, cast(MessageLedger, self._ledger)
        op: Any = plan.ops[index]
        rows, numbers = ledger.collected.pop(index, ((), ()))
        self._count_fields(index, rows)
        typed = (it.name for it in op.spec.fields if is_typed_text(op.shape.types, it.name))
        windows.begin(Measures(op.spec, frozenset(typed), plan.endless), self._progress)
        merged, add, message = list[int](), windows.add, None
        messages = ledger.messages if plan.messages else None
        ports = [it.port for it in plan.ops[index:] if it.port is not None]
        for row, number in zip(rows, numbers, strict=True):
            # A record that only an earlier destination missed is in its windows already.
            if ledger.replays and not any(ledger.is_owed(number, it) for it in ports):
                ledger.filtered[index] += 1
                continue
            if messages:
                CURRENT.message = message = messages[number]
            try:
                add(row, message)
                merged.append(number)
            except Invalid as invalid:
                ledger.failures.append(Failure(ledger.lineage(number), index, invalid.problems))
        return merged, windows.end(getattr(self._chunk, "messages", None) or ())

    def _count_fields(self, index: int, rows: Sequence[Row]) -> None:
        for at, need in enumerate(self._plan.named):
            if need.op == index and rows:
                others = [row for row in rows if need.name not in row]
                lacking = sum(not has_field(row, need.path) for row in others)
                self._ledger.lacking[at] += lacking
                self._ledger.found[at] |= lacking < len(rows)

    def _run_closed(self, index: int, closed: list[Any]) -> tuple[ClosedWindows, Result]:
        plan, rows = self._plan, [row for row, _ in closed]
        messages = messages_of(plan, index, rows) if plan.messages else None
        step, after = plan.ops[index].step, replay_mark(plan, index)
        progress = self._progress and Progress(self._progress.caught_up)
        chunk = ClosedWindows(step, after, pickle.dumps(rows, 5), messages, progress)
        run = WindowRun(self._program, self._mark, chunk, 0, False)
        if failed := {at: problems for at, (_, problems) in enumerate(closed) if problems}:
            run._ledger.failures += [Failure((at, ()), index, it) for at, it in failed.items()]
            run._numbers = [at for at in run._numbers if at not in failed]
            run._records = [run._records[at] for at in run._numbers]
        result = run.run(len(plan.stages) - 1, self._found())
        assert isinstance(result, Result)
        return chunk, result

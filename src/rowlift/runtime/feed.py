"""Keeps a pool busy with a source's chunks, and gives back their results in input order."""

from __future__ import annotations

import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, cast

from msgspec.structs import replace

from rowlift.engine.bind import Binder, missing_field
from rowlift.engine.gathered import Gathered
from rowlift.engine.plan import Need, Plan
from rowlift.engine.remainders import Batch
from rowlift.engine.result import Result
from rowlift.engine.stages import staged
from rowlift.io.files.spool import Spool
from rowlift.io.files.tasks import SECONDS_BETWEEN_SIGNAL_CHECKS, result_of
from rowlift.model.errors import PipelineError
from rowlift.model.flow import Chunk, Sample, Sink, Source
from rowlift.model.messages import Clock
from rowlift.runtime.chunking import for_input
from rowlift.runtime.gathering import Opened, gathered, opened_as, small_bytes
from rowlift.runtime.joining import Joined
from rowlift.runtime.opening import open_batch, opened_batch
from rowlift.runtime.unseen import UnseenFields
from rowlift.runtime.workers.pool import Pool

if TYPE_CHECKING:
    from rowlift.runtime.state_exchange import StateExchange, Turn

_CHUNKS_AHEAD_PER_WORKER = 2
_ROWS_TO_SHOW_FIELDS = 4


Event = tuple[Opened | Result, Chunk | None]
"""A result comes with its chunk if a sink may refuse records, whose originals are there."""
_Items = Iterator[tuple[Opened | Chunk | Batch | Result, Any]]
_Entry = tuple[Any, Any]
"""An input and the needs that it is known to meet, or a future and its chunk."""


class Feed:
    def __init__(
        self, plan: Plan, source: Source, pool: Pool, binder: Binder | None = None
    ) -> None:
        """Opens the first input. `plan` is surveyed but not bound."""
        self._binder = binder or Binder()
        wanted = self._binder.wanted_by(plan)
        if plan.gathered_bytes and plan.needs:
            wanted = replace(wanted, sample_rows=max(wanted.sample_rows, _ROWS_TO_SHOW_FIELDS))
        sample, self._wanted = source.probe(wanted), wanted
        # Unless a broker has a backlog of them, records that arrive a few at a time gain nothing
        # from changing workers.
        if sample.endless and not (plan.exchanges or plan.saved_state):
            plan = staged(plan, shared=False)
        self._exchange = _exchange_for(plan, pool)
        self._turns: dict[Future[Any], Turn] = {}
        self._plan, self._source, self._pool = for_input(plan, sample), source, pool
        self._shapes: dict[tuple[int, tuple[str, ...]], Any] = {}
        self._clock = Clock()
        # Dividing chunks gains nothing if the input is in memory already, or in a dry run.
        self._divisible = not (sample.at_hand or plan.policy.partial)
        self.first = self._open(sample)
        self.on_idle: Callable[[], None] = lambda: None
        """Called between events, every so often, while the source gives nothing."""

    def _open(self, sample: Sample) -> Opened:
        for op, traits in zip(self._plan.ops, self._plan.traits, strict=True):
            if sample.endless and traits.observes:
                raise PipelineError(
                    f'step "{op.step}" must see every record first, and {sample.source} never ends',
                    "remove the step, or have it decide on each record as it comes",
                )
        return opened_as(self._binder.bind(self._plan, sample, self._reshape), sample)

    def _read(self) -> Iterator[Opened | Chunk]:
        """Each input and its chunks, with small inputs gathered."""
        plan, source, pool = self._plan, self._source, self._pool
        # A plan with state would give the tasks to its busiest worker. On a cluster, only a file
        # that was opened here is proved to be the same there.
        shared = pool.size > 1 and not (plan.stateful or plan.policy.partial or pool.scratch)
        divide = getattr(source, "divide", None) if shared and plan.gathered_bytes else None
        batches = divide(self._wanted, plan.gathered_bytes, small_bytes(plan)) if divide else []
        rest = (self._open(it) if isinstance(it, Sample) else it for it in source.chunks())
        yield from gathered(chain([self.first], rest))
        tasks = (
            (pool.submit("lend", plan, open_batch, it, os.getcwd()) if it.portable else None, it)
            for it in batches
        )
        with closing(_in_turn(tasks, pool.size + 1, None)) as entries:
            for task, batch in entries:
                yield from opened_batch(batch, task, self._open)

    def _reshape(self, index: int, columns: tuple[str, ...]) -> Any:
        if (index, columns) not in self._shapes:
            future = self._pool.submit("reshape", self._plan, index, columns)
            self._shapes[index, columns] = future.result()
        return self._shapes[index, columns]

    def events(self, sinks: Sequence[Sink], by_reference: bool) -> Generator[Event, None, None]:
        """Yield the events. Irreversible writes are held until every needed field has been seen."""
        given = [(sink.encoder, sink.refuses) for sink in sinks]
        traceable = any(traced for _, traced in given)

        bound = encoding = self._plan

        def with_encoders(opened: Opened) -> Opened:
            nonlocal bound, encoding
            if opened.plan is not bound:
                ports = tuple(
                    replace(port, encoder=encoder, origins=port.origins or traced)
                    for port, (encoder, traced) in zip(opened.plan.ports, given, strict=True)
                )
                bound = opened.plan
                encoding = replace(bound, ports=ports, by_reference=by_reference)
            return replace(opened, plan=encoding)

        read = (with_encoders(it) if isinstance(it, Opened) else it for it in self._read())
        work = (Joined(it.inputs, it.size) if isinstance(it, Gathered) else it for it in read)
        items: Any = ((it, it if traceable and not isinstance(it, Opened) else None) for it in work)
        for number, stage in enumerate(self._plan.stages):
            items = self._through(number, _after_all(items) if stage.waits else items)
        if self._plan.policy.partial:
            return cast(Generator[Event, None, None], items)
        if self.first.sample.endless:
            return _with_warnings(items, self.first.plan)
        careful = self.first.sample.incremental or any(sink.immediate for sink in sinks)
        return _with_fields_confirmed(items, careful)

    def _through(self, stage: int, items: _Items) -> Iterator[Any]:
        """What one stage makes of each item, in input order."""
        # Only the last stage is awaited on the thread that writes.
        idle = self.on_idle if stage == len(self._plan.stages) - 1 else None
        lead = _in_turn if self.first.sample.at_hand else partial(_on_a_thread, idle=idle)
        stopped, most = threading.Event(), self._pool.size * _CHUNKS_AHEAD_PER_WORKER
        # Each chunk of gathered inputs comes with an announcement, which takes a place too.
        most *= 2 if self._plan.gathered_bytes else 1
        entries = lead(self._submitted(stage, items, stopped), most, stopped)
        plan, found = self._plan, set[Need]()
        with closing(entries):
            for head, tail in entries:
                if isinstance(head, Future):
                    yield from self._outcomes(stage, head, tail, plan, found)
                else:
                    plan, found = head.plan, tail
                    yield head, None

    def _outcomes(
        self, stage: int, future: Future[Any], chunk: Chunk | None, plan: Plan, found: set[Need]
    ) -> Iterator[Any]:
        """A task's result, and those of the tasks into which it divided the rest of its chunk."""
        result = result_of(future)
        if turn := self._turns.pop(future, None):
            result = turn.finished(result)
        found.update(getattr(result, "found", ()))
        if following := getattr(result, "following", ()):
            result = replace(result, following=())
        yield replace(result, rest=()) if result.rest else result, chunk
        yield from ((it, chunk and windows) for windows, it in following)
        if result.rest and not plan.stages[stage].pinned:
            tasks = ((self._submit(stage, plan, it, found, 0), chunk) for it in result.rest)
            most = self._pool.size * _CHUNKS_AHEAD_PER_WORKER
            with closing(_in_turn(tasks, most, None)) as entries:
                for later, _ in entries:
                    yield from self._outcomes(stage, later, chunk, plan, found)

    def _submitted(self, stage: int, items: Any, stopped: threading.Event) -> Iterator[_Entry]:
        plan = self._plan
        found: set[Need] = set()
        with closing(items):
            for item, chunk in items:
                if stopped.is_set():
                    return
                if isinstance(item, Opened):
                    found = set() if item.alone else set(item.plan.needs)
                    # Comparing plans is quickest when like files share the very same one.
                    plan = plan if item.plan == plan else item.plan
                    yield replace(item, plan=plan), found
                elif isinstance(item, Result):
                    # The records could not be passed on, so the previous stage has already finished
                    # them.
                    (done := Future[Result]()).set_result(item)
                    yield done, chunk
                else:
                    time = 0 if plan.messages or stage else self._time_for(item)
                    yield from ((it, chunk) for it in self._tasks(stage, plan, item, found, time))

    def _tasks(
        self, stage: int, plan: Plan, item: Chunk | Batch, found: set[Need], time: int
    ) -> Iterator[Future[Any]]:
        own = plan.stages[stage]
        # A remainder has passed every operation that takes turns, and so has a later stage's batch.
        turn = self._exchange.turn() if self._exchange and not isinstance(item, Batch) else None
        future = self._submit(stage, plan, item, found, time, turn)
        if turn:
            self._turns[future] = turn
            future.add_done_callback(turn.end)
        yield future
        # Whether a record is rejected must not depend on how far the workers have got.
        if any(plan.awaits(need) and need not in found for need in plan.needs):
            found.update(result_of(future).found)
        # A function with state must have the rest of this chunk before the next one.
        if self._divisible and own.pinned and any(op.may_fan_out for op in plan.ops[: own.stop]):
            for remainder in result_of(future).rest:
                yield from self._tasks(stage, plan, remainder, found, time)

    def _submit(
        self,
        stage: int,
        plan: Plan,
        item: Chunk | Batch,
        found: set[Need],
        time: int,
        turn: Turn | None = None,
    ) -> Future[Any]:
        arguments = item, set(found), time, self._divisible, stage
        pinned = plan.stages[stage].pinned
        return self._pool.submit("execute", plan, *arguments, pinned=pinned, answer=turn)

    def _time_for(self, chunk: Chunk) -> int:
        full, stream = self._plan.limits.chunk_bytes, self.first.sample.stream
        return self._clock.take_for_chunk(chunk.size, full, stream=stream)


def _exchange_for(plan: Plan, pool: Pool) -> StateExchange | None:
    if not plan.exchanges:
        return None
    from rowlift.runtime.state_exchange import StateExchange

    return StateExchange(plan, pool.size)


def _in_turn(entries: Iterator[_Entry], most: int, _: object) -> Generator[_Entry, None, None]:
    ahead = deque(islice(entries, most))
    try:
        while ahead:
            yield ahead.popleft()
            ahead += islice(entries, 1)
    finally:
        _cancel(ahead)


def _on_a_thread(
    entries: Iterator[_Entry], most: int, stopped: threading.Event, idle: Callable[[], None] | None
) -> Generator[_Entry, None, None]:
    """Reads ahead, since a source may block while results wait to be delivered."""
    # Two entries outside the queue also take memory: one being delivered, one waiting for room.
    ahead: queue.Queue[Any] = queue.Queue(max(most - 2, 1))

    def read() -> None:
        try:
            for entry in entries:
                ahead.put(entry)
            ahead.put(None)
        except BaseException as error:
            ahead.put(error)

    threading.Thread(target=read, daemon=True).start()
    try:
        while (entry := _next_of(ahead, idle)) is not None:
            if isinstance(entry, BaseException):
                raise entry
            yield entry
    finally:
        stopped.set()
        while not ahead.empty():
            _cancel([ahead.get()])


def _cancel(entries: Iterable[object]) -> None:
    for entry in entries:
        if isinstance(entry, tuple) and isinstance(entry[0], Future):
            entry[0].cancel()


def _next_of(ahead: queue.Queue[Any], idle: Callable[[], None] | None) -> Any:
    while True:
        with suppress(queue.Empty):
            return ahead.get(timeout=SECONDS_BETWEEN_SIGNAL_CHECKS)
        if idle:
            idle()


def _after_all(events: Iterator[Any]) -> Iterator[Any]:
    spool = Spool[Any]()
    for event in events:
        spool.add(event)
    yield from spool.drain()


def _with_warnings(events: Any, plan: Plan) -> Generator[Event, None, None]:
    import logging

    unseen = UnseenFields()
    with closing(events):
        for event, chunk in events:
            if isinstance(event, Result):
                for text in unseen.note(plan, event.found, event.missed):
                    logging.getLogger("rowlift").warning(text)
            yield event, chunk


def _with_fields_confirmed(events: Any, careful: bool) -> Generator[Event, None, None]:
    """Fail if no record of an input has a needed field, since that is probably a typo."""
    opened: Opened | None = None
    found: set[Need] = set()
    missed: dict[Need, frozenset[str]] = {}
    held: Spool[Any] | None = None
    with closing(events):
        for event, chunk in chain(events, [(None, None)]):
            if isinstance(event, Result):
                found |= event.found
                if opened and opened.sample.continued:
                    # The start of the input has shown the fields, in an earlier run.
                    found.update(event.missed)
                missed = {
                    key: it for key, it in (event.missed | missed).items() if key not in found
                }
            elif opened and missed:
                need = min(missed, key=lambda it: it.op)
                cause = f'no record of {opened.sample.source} has the field "{need.name}"'
                raise missing_field(opened.plan, need, cause, sorted(missed[need]))
            else:
                opened, found = event, set()
            if careful and missed:
                held = held or Spool()
                held.add((event, chunk))
                continue
            if held:
                yield from held.drain()
                held = None
            if event is not None:
                yield event, chunk

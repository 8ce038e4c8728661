"""Keeps a pool busy with a source's chunks, and gives back their results in input order."""

from __future__ import annotations

import pickle
import queue
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from itertools import chain
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rowlift.engine.bind import bind, missing_field, wanted_by
from rowlift.engine.plan import Need, Plan
from rowlift.engine.result import Paused, Result
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.flow import Chunk, Sample, Sink, Source
from rowlift.runtime.outlets import refuses
from rowlift.runtime.pool import Pool

_CHUNKS_AHEAD_PER_WORKER = 2
_SECONDS_BETWEEN_SIGNAL_CHECKS = 0.2


class Opened(Struct, frozen=True):
    """The results that follow are from this input."""

    sample: Sample
    plan: Plan


Event = tuple[Opened | Result, Chunk | None]
"""A result comes with its chunk if a sink may refuse records, whose originals are there."""


class Feed:
    def __init__(self, plan: Plan, source: Source, pool: Pool) -> None:
        """Opens the first input. `plan` is surveyed but not bound."""
        self._plan, self._source, self._pool = plan, source, pool
        self._shapes: dict[tuple[int, tuple[str, ...]], Any] = {}
        self.first = self._open(source.probe(wanted_by(plan)))

    def _open(self, sample: Sample) -> Opened:
        for op, traits in zip(self._plan.ops, self._plan.traits, strict=True):
            if sample.endless and traits.observes:
                raise PipelineError(
                    f'step "{op.step}" must see every record first, and {sample.source} never ends',
                    "remove the step, or have it decide on each record as it comes",
                )
        return Opened(replace(sample, rows=()), bind(self._plan, sample, self._reshape))

    def _reshape(self, index: int, columns: tuple[str, ...]) -> Any:
        if (index, columns) not in self._shapes:
            future = self._pool.submit("reshape", self._plan, index, columns)
            self._shapes[index, columns] = future.result()
        return self._shapes[index, columns]

    def events(self, sinks: Sequence[Sink]) -> Iterator[Event]:
        """What a sink could not take back waits while a field of the pipeline has not been seen."""
        given = [(sink.encoder, refuses(sink)) for sink in sinks]
        traceable = any(traced for _, traced in given)

        def with_encoders(opened: Opened) -> Opened:
            ports = tuple(
                replace(port, encoder=encoder, origins=port.origins or traced)
                for port, (encoder, traced) in zip(opened.plan.ports, given, strict=True)
            )
            return Opened(opened.sample, replace(opened.plan, ports=ports))

        items: Iterator[Any] = (
            (with_encoders(self._open(item)), None)
            if isinstance(item, Sample)
            else (item, item if traceable else None)
            for item in self._source.chunks()
        )
        items = self._results(chain([(with_encoders(self.first), None)], items))
        for _ in range(sum(traits.observes for traits in self._plan.traits)):
            items = self._results(_after_all(items))
        if self._plan.partial or self.first.sample.endless:
            return items
        return _with_fields_confirmed(items, careful=any(sink.immediate for sink in sinks))

    def _results(self, items: Iterator[tuple[Opened | Chunk | Paused, Any]]) -> Iterator[Any]:
        """A thread reads ahead, since a source may block while results wait to be delivered."""
        ahead: queue.Queue[Any] = queue.Queue(self._pool.size * _CHUNKS_AHEAD_PER_WORKER)
        stopped = threading.Event()

        def submit() -> None:
            try:
                plan = self._plan
                found: set[Need] = set()
                for item, chunk in items:
                    if stopped.is_set():
                        return
                    if isinstance(item, Opened):
                        # Workers recompile for each new plan, so many like files share one.
                        plan, found = plan if item.plan == plan else item.plan, set()
                        ahead.put((Opened(item.sample, plan), found))
                    else:
                        ahead.put((self._pool.submit("execute", plan, item, set(found)), chunk))
                ahead.put(None)
            except BaseException as error:
                ahead.put(error)

        threading.Thread(target=submit, daemon=True).start()
        found: set[Need] = set()
        try:
            while (entry := _next_of(ahead)) is not None:
                if isinstance(entry, BaseException):
                    raise entry
                if isinstance(entry[0], Future):
                    event, chunk = entry[0].result(), entry[1]
                    found.update(getattr(event, "found", ()))
                else:
                    (event, found), chunk = entry, None
                yield event, chunk
        finally:
            stopped.set()
            while not ahead.empty():
                if future := _future_of(ahead.get()):
                    future.cancel()


def _future_of(entry: object) -> Future[Any] | None:
    return entry[0] if isinstance(entry, tuple) and isinstance(entry[0], Future) else None


def _next_of(ahead: queue.Queue[Any]) -> Any:
    """The next entry, once it is done if it is a future.

    A Ctrl-C that lands just before a wait, or on another thread, does not end it, so each is short.
    """
    while True:
        with suppress(queue.Empty):
            entry = ahead.get(timeout=_SECONDS_BETWEEN_SIGNAL_CHECKS)
            break
    future = _future_of(entry)
    while future and not future.done():
        wait([future], _SECONDS_BETWEEN_SIGNAL_CHECKS)
    return entry


class _Spool:
    """Events that wait on disk."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()
        self._count = 0

    def add(self, event: object) -> None:
        try:
            pickle.dump(event, self._file, 5)
            self._file.flush()
        except OSError as error:
            cause = f"cannot hold records in {tempfile.gettempdir()}: {error.strerror}"
            raise RunError(cause, "free some space, or set TMPDIR") from error
        self._count += 1

    def drain(self) -> Iterator[Any]:
        self._file.seek(0)
        with self._file:
            for _ in range(self._count):
                yield pickle.load(self._file)


def _after_all(events: Iterator[Any]) -> Iterator[Any]:
    spool = _Spool()
    for event in events:
        spool.add(event)
    yield from spool.drain()


def _with_fields_confirmed(events: Any, careful: bool) -> Iterator[Event]:
    """Fail on an input in which no record has a field, which a typo would otherwise leave as is."""
    opened: Opened | None = None
    found: set[Need] = set()
    missed: dict[Need, frozenset[str]] = {}
    held: _Spool | None = None
    with closing(events):
        for event, chunk in chain(events, [(None, None)]):
            if isinstance(event, Result):
                found |= event.found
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
                held = held or _Spool()
                held.add((event, chunk))
                continue
            if held:
                yield from held.drain()
                held = None
            if event is not None:
                yield event, chunk

"""Sets up a run that goes on from the last: its lock, its recovery and its source's position."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from rowlift.io.store.positions import Positioned
from rowlift.model.errors import PipelineError, Place, RowliftError
from rowlift.model.flow import LostPosition, Resumable, Shape, Sink, Source, Wanted
from rowlift.model.rejects import RejectSink
from rowlift.model.secrets import redact
from rowlift.model.specs import Endpoint, is_address
from rowlift.runtime.delivery.deadline import RetryDeadline
from rowlift.runtime.dispatch import Dispatch
from rowlift.runtime.report import Report
from rowlift.runtime.resuming import recovery
from rowlift.runtime.resuming.checkpoints import Checkpoints, Identity
from rowlift.runtime.resuming.epochs import Epochs, Positions, Resumed
from rowlift.runtime.resuming.recovery import Destination
from rowlift.runtime.resuming.staging import StagedRejects
from rowlift.runtime.state_file import digest
from rowlift.runtime.tapped_source import Items, TappedSource


class Resumption:
    """One of `resume` and `follow` comes first. Their files stay open until `stack` closes."""

    def __init__(
        self,
        folder: str,
        identity: Identity,
        ports: Sequence[tuple[str, Endpoint]],
        open_sink: Callable[[Endpoint, Shape], Sink],
        rejects: str,
        report: Report,
        deadline: RetryDeadline,
        stack: ExitStack,
    ) -> None:
        self._folder, self._identity, self._open_sink = folder, identity, open_sink
        self._rejects_path, self._report = rejects, report
        self._deadline, self._stack = deadline, stack
        self._positions, self._shapes = Positions(), dict[str, Shape]()
        self._adds = True
        self.resumed: Resumed | None = None
        self.rejects: RejectSink | None = None
        """What takes the rejects file's place, if anything does."""
        self.destinations = []
        for at, ((name, endpoint), place) in enumerate(
            zip(ports, identity.destinations, strict=True)
        ):
            twins = identity.destinations[:at].count(place)
            key = digest(place, twins).hex()
            self.destinations.append(
                Destination(name, key, partial(self._open, endpoint, key, twins))
            )

    def _open(self, endpoint: Endpoint, key: str, twins: int, shape: Shape) -> Sink:
        # Two destinations in one place each need commits of their own.
        writer = digest(self._identity.name, twins).hex()[:16] if twins else ""
        self._shapes[key] = shape = replace(shape, epochs=self._adds, writer=writer)
        return self._open_sink(endpoint, shape)

    def resume(self, source: Resumable) -> bool:
        """Take an incremental input to where the last run stopped. False if nothing is new."""
        started = time.monotonic()
        checkpoints = self._checkpoints()
        recovery.refuse_edits(checkpoints)
        checkpoints.begin_run()
        self._stack.push(lambda _, error, __: self._end_run(checkpoints, started, error))
        # Opening the destinations takes a while, which the workers can use if it comes later.
        if checkpoints.pending:
            self._recover_once()
        if source.resume(checkpoints.entries(), self._positions.reached):
            return True
        self._recover_once()
        if position := self._positions.take(None):
            checkpoints.move(position)
        self._report.seconds = time.monotonic() - started
        return False

    def _end_run(
        self, checkpoints: Checkpoints, started: float, error: BaseException | None
    ) -> None:
        told = redact(str(error)) if isinstance(error, RowliftError) else error and "interrupted"
        # The run's own outcome matters more than a failure to note it.
        with suppress(RowliftError):
            if isinstance(error, LostPosition):
                checkpoints.move(error.position)
            checkpoints.end_run(time.monotonic() - started, told or None)

    def _recover_once(self) -> None:
        if self.resumed and not self.rejects:
            committing = recovery.those_with_commits(self.destinations, endless=False)
            self._recover(self.resumed.checkpoints, committing, endless=False)

    def counted(self, source: Source) -> Source:
        """The source to run, once `resume` has found something new."""
        self._recover_once()
        return TappedSource(source, self._positions.counting, incremental=True)

    def follow(self, source: Source, keyed: bool) -> Source:
        """Give a broker positions, if the steps' state or the sinks' commits need any."""
        from rowlift.runtime.resuming.brokers import SeenRecords, saved_on_arrival

        self._adds = endless = source.probe(Wanted()).endless
        committing = recovery.those_with_commits(self.destinations, True) if endless else []
        if not (keyed or committing):
            return source
        checkpoints, positions = self._checkpoints(), self._positions
        if committing:
            self._recover(checkpoints, committing, endless=True)
        tap: Callable[[Items], Items] = self._after_each
        if isinstance(source, Positioned):
            source.alone = keyed
            seen = SeenRecords(source, checkpoints.entries(), positions.reached)
            self._stack.callback(lambda: checkpoints.move(seen.outdated()))
            tap = seen.tap
        elif committing:
            tap = partial(saved_on_arrival, source, checkpoints, positions.reached)
        acknowledges = isinstance(source, Positioned) or not committing
        return TappedSource(
            source, lambda it: positions.counting(tap(it)), acknowledges=acknowledges
        )

    def dispatch(self, source: Source, sinks: list[Sink], *rest: Any) -> Dispatch:
        """A broker that is read to its end, into a file or a transaction, is a plain run."""
        if not self.resumed or not (self._adds or all(it.immediate for it in sinks)):
            return Dispatch(source, sinks, *rest)
        epochs = Epochs(self.resumed, source, sinks, *rest)
        self._stack.callback(epochs.close)
        return epochs

    def _after_each(self, items: Items) -> Items:
        for item in items:
            yield item
            self._positions.reached({})

    def _checkpoints(self) -> Checkpoints:
        checkpoints = Checkpoints(self._folder, self._identity)
        self._stack.callback(checkpoints.close)
        self.resumed = Resumed(checkpoints, self.destinations, self._positions, self._shapes)
        return checkpoints

    def _recover(
        self, checkpoints: Checkpoints, committing: Sequence[Destination], endless: bool
    ) -> None:
        if is_address(self._rejects_path):
            cause = "this run adds to its rejects file, which an object does not allow"
            raise PipelineError(cause, "name a file on this machine", Place(self._rejects_path))
        self.rejects = StagedRejects(self._rejects_path, checkpoints.beside("uncommitted.jsonl"))
        notes = recovery.recover(checkpoints, committing, endless, self.rejects, self._deadline)
        self._report.notes += notes

"""The parts of a server, put together, started and stopped."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress

from rowlift.catalog import Catalog
from rowlift.io.store import rejects
from rowlift.io.store.database import Database, StoreError
from rowlift.io.store.reject_summaries import RejectSelection
from rowlift.io.store.rejects import RejectPage
from rowlift.model.errors import Place, RunError
from rowlift.model.messages import Message
from rowlift.model.specs import PipelineSpec
from rowlift.server.hub.committer import Committer
from rowlift.server.hub.errors import Abandoned
from rowlift.server.hub.intake import Answer, Intake
from rowlift.server.hub.lock import locked
from rowlift.server.hub.outbox_senders import OutboxSenders
from rowlift.server.hub.pipelines import Pipelines
from rowlift.server.hub.placing import Choice, Target
from rowlift.server.hub.project import ServedProject, catalog_for
from rowlift.server.hub.recent import RECENT_SECONDS
from rowlift.server.hub.replay import Replayer
from rowlift.server.hub.reporting import described, log
from rowlift.server.hub.retention import Retention
from rowlift.server.hub.router import Router
from rowlift.server.hub.settings import Settings
from rowlift.server.hub.shared_workers import SharedWorkers
from rowlift.server.hub.state_sizes import measure_states
from rowlift.server.hub.status import PipelineStatus, Status

_DRAIN_SECONDS = 3.0
_SEND_SECONDS = 5.0
"""How long a stop waits for a delivery in progress. A longer one is repeated after a restart."""


class Hub:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._stop = threading.Event()
        self._running = ExitStack()

    def start(self) -> None:
        """Start the hub, once only. Returns when every pipeline has loaded or been found broken."""
        with ExitStack() as stack:
            self.database = Database(self.settings.folder)
            stack.callback(self.database.close)
            stack.enter_context(locked(self.database.folder))
            self._committer = committer = Committer(self.database)
            stack.callback(committer.close)
            catalog = catalog_for(self.settings)
            self._senders = senders = OutboxSenders(catalog, committer)
            stack.callback(lambda: senders.stop(time.monotonic() + _SEND_SECONDS))
            self._shared = shared = SharedWorkers()
            stack.callback(shared.close)
            self._retention = Retention(committer, self.settings.retention, self._stop)
            self._router = router = Router(self.settings, senders)
            self._pipelines = pipelines = Pipelines(router, senders, committer)
            stack.callback(lambda: pipelines.stop(time.monotonic() + 1))
            self._project = project = ServedProject(
                self.settings, pipelines, router, senders, committer, shared
            )
            stack.callback(self._drain)
            stack.callback(project.schedules.follow, {})
            stack.callback(lambda: project.unsubscribe(time.monotonic() + _DRAIN_SECONDS))
            self._intake = Intake(catalog.project.id, router, committer)
            self._replayer = Replayer(pipelines, router, committer)
            try:
                project.refresh()
            except OSError as error:
                cause, place = f"cannot read: {error.strerror}", Place(str(error.filename))
                raise RunError(cause, "check the folder's permissions", place) from None
            senders.release()
            for chore in project.refresh, self._sweep:
                thread = threading.Thread(target=self._repeat, args=(chore,), daemon=True)
                thread.start()
                stack.callback(thread.join)
            stack.callback(project.cancel)
            self._running = stack.pop_all()

    def stop(self) -> None:
        """Stop, allowing a few seconds for work in progress. The rest waits for the next start."""
        self._stop.set()
        self._running.close()

    @property
    def catalog(self) -> Catalog:
        """The project's catalogue, which is replaced at each reload."""
        return self._project.catalog

    async def accept(self, message: Message, idempotency_key: str | None = None) -> str:
        """The event's id, once the message is synced.

        The caller gives the payload, content type, device and path. The hub stamps the time, the
        id and the project. Raises Backlogged, Conflict or StoreError.
        """
        return await self._intake.accept(message, idempotency_key)

    def offer(self, message: Message, idempotency_key: str | None, answer: Answer) -> None:
        """Like `accept`, without a task: the loop later calls `answer` with the id or error."""
        self._intake.offer(message, idempotency_key, answer)

    def rejects(
        self, cursor: int | None, limit: int, pipeline: str | None = None, device: str | None = None
    ) -> RejectPage:
        """A page of rejects, oldest first. This call blocks."""
        with self.database.read() as connection:
            return rejects.page(connection, cursor or 0, limit, pipeline, device)

    def replay(
        self,
        ids: Sequence[int] | None = None,
        pipeline: str | None = None,
        device: str | None = None,
        up_to: int | None = None,
        choice: Choice = Choice(),  # noqa: B008
    ) -> int:
        """Queue those rejects again, and say how many had somewhere to go. Blocks."""
        count = self._replayer.replay(RejectSelection(ids, pipeline, device, up_to), choice)
        log(logging.INFO, "rejects replayed", count=count)
        return count

    def missing(self, selection: RejectSelection) -> dict[Target, int]:
        """The pipelines and destinations that those rejects wait for, with their counts. Blocks."""
        return self._replayer.missing(selection)

    def discard(self, selection: RejectSelection) -> int:
        """Delete those rejects for good, and say how many there were. Blocks."""
        count = self._replayer.discard(selection)
        log(logging.INFO, "rejects discarded", count=count)
        return count

    def destination_names(self, pipeline: str) -> list[str] | None:
        """The names of a running pipeline's destinations, or None if it is not running."""
        found = self._pipelines.get(pipeline)
        return version.names if found and found.wanted and (version := found.version) else None

    def abandon(self, destination: str) -> bool:
        """Turn the backlog of the destination with this id into rejects. False if there is none."""
        if sender := self._senders.get(destination):
            sender.abandon()
        return sender is not None

    def recent(self, subscriber: str | None) -> list[Message]:
        """The recent messages from the pipeline `subscriber`'s broker or, if None, devices."""
        pipelines = self._pipelines.all()
        chosen = (it for it in pipelines if (it.name == subscriber if subscriber else it.route))
        return [message for it in chosen for message in it.inboxes[False].recent.messages()]

    def specs(self) -> dict[str, PipelineSpec]:
        """The last good version of each file, by the pipeline's name."""
        return self._project.specs

    def outcome_of(self, file: str) -> PipelineStatus | None:
        """The status of a project's file, or None until its present content has been read."""
        return self._project.outcome_of(file)

    def status(self) -> Status:
        pipelines = list(self._of_pipelines())
        current = self._project.destinations()
        destinations = [each for it in self._pipelines.all() for each in it.embedded()]
        destinations += [it.status(it.destination.id in current) for it in self._senders.all()]
        destinations.sort(key=lambda it: (it.pipeline, not it.current))
        store_error = self._committer.error
        troubles = [it.error for it in pipelines] + [it.state == "paused" for it in destinations]
        return Status(
            healthy=not (store_error or any(troubles)),
            accepted=self._intake.accepted + self._router.from_brokers,
            unmatched=self._router.unmatched,
            store_error=store_error,
            pipelines=pipelines,
            destinations=destinations,
        )

    def _of_pipelines(self) -> Iterator[PipelineStatus]:
        left = {it.name: it for it in self._pipelines.all()}
        for about, has_name in self._project.reports:
            if has_name and (pipeline := left.pop(about.name, None)):
                yield pipeline.status(about, self._project.input_fault(about.name))
            else:
                yield self._project.schedules.status(about)
        for name, pipeline in left.items():
            if pipeline.count:
                gone = PipelineStatus(name=name, file="", running=False, note="its file is gone")
                yield pipeline.status(gone, None)

    def _repeat(self, chore: Callable[[], None]) -> None:
        last = None
        with suppress(Abandoned):
            while not self._stop.wait(self.settings.reload_seconds):
                try:
                    chore()
                    last = None
                except Exception as error:
                    if last != (last := described(error)):
                        log(logging.ERROR, "upkeep failed", error=last)

    def _sweep(self) -> None:
        seconds = min(self.settings.retention or RECENT_SECONDS, RECENT_SECONDS)
        for pipeline in self._pipelines.all():
            pipeline.inboxes[False].recent.expire(seconds)
        self._shared.close_idle()
        # The committer reports the store's failures.
        with suppress(StoreError):
            measure_states(self._pipelines.all(), self._committer.database)
            self._retention.sweep(self._pipelines.state_in_use(self._project.specs))

    def _drain(self) -> None:
        deadline = time.monotonic() + _DRAIN_SECONDS
        while time.monotonic() < deadline and not self._committer.error:
            busy = [it.count for it in self._pipelines.all() if it.version and not it.faults]
            if not any(busy + [it.count for it in self._senders.all() if it.is_flowing]):
                return
            time.sleep(0.01)

"""Every pipeline that a file asks for or that a message waits for, with its consumers."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection
from contextlib import suppress

from msgspec.structs import replace

from rowlift.engine.plan import SavedState
from rowlift.io.store import inbox, pipelines
from rowlift.io.store.database import StoreError
from rowlift.io.store.pipelines import KnownPipeline
from rowlift.io.store.queues import last_id
from rowlift.server.hub.committer import Committer
from rowlift.server.hub.identifying import destination_ids
from rowlift.server.hub.inbox_consumer import InboxConsumer
from rowlift.server.hub.outbox_senders import OutboxSenders
from rowlift.server.hub.pipeline import ServedPipeline
from rowlift.server.hub.results import Results
from rowlift.server.hub.router import Router
from rowlift.server.hub.version import Version


class Pipelines:
    """The hub's pipelines. None is ever dropped, so a message routed to a departing one is kept."""

    def __init__(self, router: Router, senders: OutboxSenders, committer: Committer) -> None:
        self._router, self._senders, self._committer = router, senders, committer
        self._by_name: dict[str, ServedPipeline] = {}
        self._consumers: list[InboxConsumer] = []
        with committer.database.read() as connection:
            self._ids = itertools.count(last_id(connection, "inbox") + 1)
            totals = inbox.totals(connection)
            self._remembered = pipelines.read(connection)
        self.known = dict(self._remembered)
        names = {it.queue: name for name, it in self.known.items()}
        for (queue, quarantine), total in totals.items():
            pipeline = self.named(names.get(queue, queue))
            pipeline.inboxes[quarantine].restore(*total)
            if quarantine:
                pipeline.quarantined.update(it.device for it in pipeline.inboxes[True].waiting())

    def all(self) -> list[ServedPipeline]:
        return list(self._by_name.values())

    def get(self, name: str) -> ServedPipeline | None:
        return self._by_name.get(name)

    def named(self, name: str) -> ServedPipeline:
        """Get or create a pipeline.

        A new one holds its messages until it has a version or is unwanted.
        """
        if name not in self._by_name:
            queue, taken = name, {it.queue for it in self.known.values()}
            while queue in taken:
                queue += "+"
            queue = self.known.setdefault(name, KnownPipeline(queue)).queue
            pipeline = ServedPipeline(name, queue, self._committer.database, self._ids)
            results = Results(pipeline, self._router, self._senders)
            self._consumers += [
                InboxConsumer(pipeline, it, results, self._committer) for it in (False, True)
            ]
            self._by_name[name] = pipeline
        return self._by_name[name]

    def rename(self, old: str, new: str) -> None:
        """Rename a pipeline with its inbox, backlogs and rejects.

        The new name must have no backlog.
        """
        pipeline = self.named(old)
        self._by_name[new], self.known[new] = self._by_name.pop(old), self.known.pop(old)
        pipeline.name = new
        for sender in self._senders.all():
            if sender.destination.pipeline == old:
                self._senders.start(replace(sender.destination, pipeline=new))

    def identify(self, version: Version) -> None:
        """Give each destination of a new version the id that it had in the last version."""
        known = self.known[version.spec.name]
        served = {it.destination.id: it.destination for it in self._senders.all()}
        ids = destination_ids(version, known.destinations, served)
        version.identify(ids, SavedState(self._committer.database.path, known.queue))
        self.known[version.spec.name] = replace(known, destinations=version.identities)
        for destination in version.destinations.values():
            self._senders.start(destination)

    def state_in_use(self, files: Collection[str]) -> Callable[[str], bool]:
        """Tells whether a step still owns saved state. `files` names the pipelines that have one.

        A pipeline that is broken or turned off keeps all of its state, since its steps are unknown.
        """
        owners: set[str] = set()
        prefixes = []
        for name, known in list(self.known.items()):
            pipeline = self.get(name)
            if version := pipeline and pipeline.version:
                owners.update(version.state_owners)
            elif name in files or (pipeline and pipeline.wanted):
                prefixes.append(f"{known.queue}/")
        return lambda owner: owner in owners or owner.startswith(tuple(prefixes))

    def remember(self) -> None:
        if (known := dict(self.known)) != self._remembered:
            # If the write fails, the next call tries again.
            with suppress(StoreError):
                self._committer.submit(lambda it: pipelines.write(it.connection, known)).result()
                self._remembered = known

    def stop(self, deadline: float) -> None:
        """Stop every pipeline.

        A batch that outlasts the deadline is run again after the next start.
        """
        for consumer in self._consumers:
            consumer.stop()
        for pipeline in self.all():
            if pipeline.version:
                pipeline.version.runner.retire(deadline)
        for consumer in self._consumers:
            consumer.join()

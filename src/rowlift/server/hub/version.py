"""One version of a pipeline, loaded, with its workers and with what each port leads to."""

from __future__ import annotations

import logging
import math
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.catalog.declaration import KINDS
from rowlift.catalog.paths import path_from
from rowlift.catalog.plugins import SPEC_NAMES
from rowlift.catalog.values import Path
from rowlift.engine.concealment import told
from rowlift.engine.destinations import identities
from rowlift.engine.lower import lower
from rowlift.engine.plan import BATCH, Plan
from rowlift.io.store.embedded import STORES, Store
from rowlift.io.store.outbox import Destination
from rowlift.model import secrets
from rowlift.model.errors import Diverged, Problem
from rowlift.model.flow import Replay
from rowlift.model.functions import Entry, Named
from rowlift.model.identities import Identity
from rowlift.model.messages import Message
from rowlift.model.specs import Endpoint, PipelineSpec
from rowlift.runtime.delivery.writers import open_writer
from rowlift.runtime.required_secrets import require_secrets, secrets_of
from rowlift.runtime.routing import Flow, Routed
from rowlift.runtime.unseen import UnseenFields
from rowlift.server.hub.reporting import Mask, log
from rowlift.server.hub.workers import Workers


class Embedded(NamedTuple):
    type: str
    store: Store
    config: Any


class Version:
    def __init__(self, spec: PipelineSpec, catalog: Catalog, timeout: float) -> None:
        """Checks all that it can without running code. Raises PipelineError."""
        self.spec, self.timeout, self._catalog = spec, timeout, catalog
        self._plan = lower(spec, catalog, output=False)
        self._workers = Workers(), Workers()
        self._flows: list[Flow | None] = [None, None]
        self._busy = threading.Lock(), threading.Lock()
        self.names: list[str] = []
        self.endpoints: list[Endpoint] = []
        self.identities: tuple[Identity, ...] = ()
        """They have their ids, and `destinations` is filled, once it is identified."""
        self.stores: dict[int, Embedded] = {}
        self.destinations: dict[int, Destination] = {}
        """All by port. A port that is neither here nor in `stores` splits batches."""
        self.stateful = False
        self.unseen = UnseenFields()
        endpoints = [port.endpoint for port in self._plan.ports if port.endpoint]
        endpoints += [it for it in (spec.input, spec.output) if it]
        require_secrets(self._plan, endpoints)
        self.parameters = [it for it, _ in secrets_of(self._plan, endpoints)]
        self.mask = Mask(self.parameters)
        self._loaded_files = set(_files_loaded(self._plan, catalog))
        self.files = self._loaded_files | set(_schema_files(self._plan))
        """Those, besides its own, whose change calls for a new version."""

    def load(self, validation_worker: Workers | None) -> None:
        """Run its top-level code, in the validation worker if another could do the same later."""
        workers = self._workers[0]
        workers.validation_worker = None if self._rests_on_others() else validation_worker
        self._flows[0] = flow = Flow(self.spec, self._catalog, workers.pool, timeout=self.timeout)
        self.stateful = flow.plan.stateful
        modules = workers.pool.submit("sources", flow.plan).result()
        self.files.update(modules)
        scouted, workers.validation_worker = workers.validation_worker, None
        if modules and scouted:
            workers.pool.submit("sources", flow.plan).result()
        for port, (name, endpoint) in enumerate(flow.ports):
            self._connect(port, name, endpoint)
        self.identities = identities(flow.plan)

    def _rests_on_others(self) -> bool:
        functions = [function for op in self._plan.ops for function, _ in op.functions]
        return bool(self._loaded_files) or any(
            isinstance(it.origin, Named) or secrets.names(it.parameters) for it in functions
        )

    def _connect(self, port: int, name: str, endpoint: Endpoint) -> None:
        self.names.append(name)
        self.endpoints.append(endpoint)
        if endpoint.type in STORES:
            entry = self._catalog.find("destination", endpoint.type, endpoint.version, None)
            with entry.blamed(endpoint.place):
                config = entry.configure("destination", endpoint.parameters, endpoint.folder)
            self.stores[port] = Embedded(endpoint.type, STORES[endpoint.type], config)
        elif endpoint.type != BATCH:
            # One that can never work is better refused now than once messages wait for it.
            open_writer(self._catalog, endpoint, self.spec.limits).close()

    def identify(self, ids: Sequence[str]) -> None:
        """Give each port its lasting id, before the version takes messages."""
        pairs = zip(self.identities, ids, strict=True)
        self.identities = among = tuple(replace(it, id=id) for it, id in pairs)
        spec = self.spec
        self.destinations = {
            port: Destination(
                it.id, spec.name, it.name, Destination.portable(endpoint), spec.limits, among
            )
            for port, (it, endpoint) in enumerate(zip(among, self.endpoints, strict=True))
            if port not in self.stores and endpoint.type != BATCH
        }

    @property
    def splits(self) -> bool:
        return len(self.names) > len(self.stores) + len(self.destinations)

    @property
    def only_splits(self) -> bool:
        return self.splits and self.spec.output is None and self._plan.only_splits

    def resolves_alike(self, catalog: Catalog) -> bool:
        """Whether its steps name the same functions in another catalogue. Raises PipelineError."""
        return lower(self.spec, catalog, output=False).ops == self._plan.ops

    def run(
        self,
        aside: bool,
        messages: Sequence[Message],
        replays: Mapping[int, Replay],
        seconds: float,
    ) -> Routed:
        """Raises Overdue after that many seconds, and Abandoned once the version is retired."""
        aside = aside and not self.stateful
        try:
            return self._run(aside, messages, replays, seconds)
        # Each load makes other top-level values, so from now on one worker takes every message.
        except Diverged:
            self.stateful, self._flows[aside] = True, None
            return self._run(False, messages, replays, seconds)

    def _run(
        self,
        aside: bool,
        messages: Sequence[Message],
        replays: Mapping[int, Replay],
        seconds: float,
    ) -> Routed:
        workers = self._workers[aside]
        with self._busy[aside]:
            workers.deadline = math.inf
            if (flow := self._flows[aside]) is None:
                flow = Flow(self.spec, self._catalog, workers.pool, timeout=self.timeout)
                self._flows[aside] = flow
                if aside and (main := self._flows[0]) and flow.plan.traits != main.plan.traits:
                    raise Diverged("the two workers have loaded different values")
            workers.deadline = time.monotonic() + seconds
            routed = flow.run(messages, replays, self.unseen.seen)
        for warning in self.unseen.note(self._plan, routed.found, routed.missed):
            log(logging.WARNING, "field never seen", pipeline=self.spec.name, warning=warning)
        return routed

    def told(self, step: str, problem: Problem) -> str:
        """A reject's message for the log, without any value that a later step conceals."""
        flow = self._flows[0]
        return told(flow.plan, step, problem) if flow else problem.code

    def rest_quarantine(self) -> None:
        self._workers[True].rest()

    def retire(self, deadline: float) -> None:
        """End its workers, once their batches have ended or at the deadline."""
        for workers, busy in zip(self._workers, self._busy, strict=True):
            idle = busy.acquire(timeout=max(deadline - time.monotonic(), 0))
            workers.close()
            if idle:
                busy.release()


def _schema_files(plan: Plan) -> Iterator[str]:
    places = (op.schema.root.place for op in plan.ops if op.schema)
    return (place.file for place in places if place)


def _files_loaded(plan: Plan, catalog: Catalog) -> Iterator[str]:
    """Plugins, and the files that parameters name, such as a look-up table."""
    for function, role in (it for op in plan.ops for it in op.functions):
        if isinstance(origin := function.origin, Entry):
            entry = catalog.find(KINDS[role].space, origin.key, origin.version, function.place)
            if entry.is_plugin:
                yield entry.location
                folder = os.path.dirname(entry.location)
                yield from (os.path.join(folder, it) for it in SPEC_NAMES)
            given = secrets.resolve(function.parameters or {})
            for parameter in entry.parameters:
                if parameter.annotation is Path and given.get(parameter.name):
                    yield path_from(function.folder, str(given[parameter.name]))

"""One version of a pipeline, loaded, with its workers and with what each port leads to."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.catalog.declaration import KINDS
from rowlift.catalog.paths import path_from
from rowlift.catalog.plugins import SPEC_NAMES
from rowlift.catalog.values import Path
from rowlift.engine.concealment import gets_concealed, told
from rowlift.engine.destinations import identities
from rowlift.engine.lower import lower
from rowlift.engine.plan import BATCH, Plan, SavedState
from rowlift.engine.program import state_owners
from rowlift.engine.result import Result
from rowlift.engine.sharing import loads_cleanly
from rowlift.engine.sources import sources_of
from rowlift.io.formats.messages import MessageChunk
from rowlift.io.store.embedded import STORES, Store
from rowlift.io.store.outbox import Destination
from rowlift.model import secrets
from rowlift.model.errors import Problem
from rowlift.model.flow import Replay
from rowlift.model.functions import Entry, Named
from rowlift.model.identities import Identity
from rowlift.model.messages import Message
from rowlift.model.progress import Progress
from rowlift.model.specs import Endpoint, PipelineSpec
from rowlift.runtime.delivery.writers import open_writer
from rowlift.runtime.required_secrets import require_secrets, secrets_of
from rowlift.runtime.routing import prepare_served
from rowlift.runtime.unseen import UnseenFields
from rowlift.runtime.workers.pool import Pool
from rowlift.server.hub.reporting import Redactor, log
from rowlift.server.hub.runner import Runner
from rowlift.server.hub.shared_workers import SharedWorkers


class Embedded(NamedTuple):
    type: str
    store: Store
    config: Any


class Version:
    def __init__(
        self, spec: PipelineSpec, catalog: Catalog, timeout: float, shared: SharedWorkers
    ) -> None:
        """Checks all that can be checked without running code. Raises PipelineError."""
        self.spec, self.timeout, self._catalog = spec, timeout, catalog
        self._plan = lower(spec, catalog, output=False)
        self.has_windows = any(op.has_window for op in self._plan.ops)
        self._sources = sources_of(self._plan)
        prepare = partial(prepare_served, spec, catalog, timeout=timeout, sources=self._sources)
        self.runner = Runner(prepare, shared)
        self.names: list[str] = []
        self.endpoints: list[Endpoint] = []
        self.identities: tuple[Identity, ...] = ()
        """The identities get their ids, and `destinations` is filled, when `identify` is called."""
        self.stores: dict[int, Embedded] = {}
        self.destinations: dict[int, Destination] = {}
        """The destinations by port. A port that is neither here nor in `stores` splits batches."""
        self.state_owners: list[str] = []
        """What the store calls the saved state of each step that has any."""
        self.unseen = UnseenFields()
        endpoints = [port.endpoint for port in self._plan.ports if port.endpoint]
        endpoints += [it for it in (spec.input, spec.output) if it]
        require_secrets(self._plan, endpoints)
        self.parameters = [it for it, _ in secrets_of(self._plan, endpoints)]
        self.mask = Redactor(self.parameters)
        self._loaded_files = set(_files_loaded(self._plan, catalog))
        self.files = self._loaded_files | set(_schema_files(self._plan))
        """The files, besides the pipeline's own, whose change calls for a new version."""

    def load(self, validation_worker: Pool | None) -> None:
        """Run the pipeline's top-level code. Raises PipelineError."""
        functions = [function for op in self._plan.ops for function, _ in op.functions]
        named = {name for it in functions for name in secrets.names(it.parameters)}
        # A worker that starts later might find these files changed, or gone.
        reads_files = bool(self._loaded_files or named & secrets.files().keys())
        self.files.update(code.file for code in self._sources.values())
        if not reads_files and loads_cleanly(self._plan, self._sources):
            self.runner.load_shared()
        else:
            at_once = reads_files or any(isinstance(it.origin, Named) for it in functions)
            self.files.update(self.runner.load_own(None if at_once else validation_worker))
        for port, it in enumerate(self.runner.plan.ports):
            assert it.endpoint
            self._connect(port, it.name, it.endpoint)
        self.identities = identities(self.runner.plan)

    def _connect(self, port: int, name: str, endpoint: Endpoint) -> None:
        self.names.append(name)
        self.endpoints.append(endpoint)
        if endpoint.type in STORES:
            entry = self._catalog.find("destination", endpoint.type, endpoint.version, None)
            with entry.blamed(endpoint.place):
                config = entry.configure("destination", endpoint.parameters, endpoint.folder)
            self.stores[port] = Embedded(endpoint.type, STORES[endpoint.type], config)
        elif endpoint.type != BATCH:
            # Open the sink once, to refuse one that can never work before messages wait for it.
            open_writer(self._catalog, endpoint, self.spec.limits).close()

    def identify(self, ids: Sequence[str], saved_state: SavedState) -> None:
        """Give each port and each state its lasting id, before the version takes messages."""
        self.state_owners = list(state_owners(self.runner.plan, saved_state).values())
        self.runner.saved_state = saved_state if self.state_owners else None
        pairs = zip(self.identities, ids, strict=True)
        self.identities = among = tuple(replace(it, id=id) for it, id in pairs)
        spec = self.spec
        self.destinations = {
            port: Destination(
                it.id,
                spec.name,
                it.name,
                Destination.portable(endpoint),
                spec.limits,
                among,
                gets_concealed(self.runner.plan, port),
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
        quarantine: bool,
        messages: list[Message],
        replays: dict[int, Replay],
        seconds: float,
        progress: Progress | None = None,
    ) -> Result:
        """Run a batch of messages. Raises what `Runner.run` does."""
        chunk = MessageChunk(messages, replays, progress)
        result = self.runner.run(quarantine, chunk, self.unseen.seen, seconds)
        for warning in self.unseen.note(self._plan, result.found, result.missed):
            log(logging.WARNING, "field never seen", pipeline=self.spec.name, warning=warning)
        return result

    def told(self, step: str, problem: Problem) -> str:
        """A reject's message for the log, without any value that a later step conceals."""
        return told(self.runner.plan, step, problem)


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

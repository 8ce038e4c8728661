"""Keeps what runs in step with the project's files. One thread at a time calls `refresh`."""

from __future__ import annotations

import logging
import os
import time
from contextlib import suppress

from rowlift.catalog import Catalog
from rowlift.io.files.stamps import stamp_if_present
from rowlift.io.store import routes
from rowlift.io.store.database import StoreError
from rowlift.io.store.routes import Claim
from rowlift.model import secrets
from rowlift.model.errors import PipelineError, RowliftError
from rowlift.model.specs import PipelineSpec
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.workers.pool import Pool
from rowlift.server.hub import watching
from rowlift.server.hub.committer import Committer
from rowlift.server.hub.errors import Abandoned
from rowlift.server.hub.identifying import renamed
from rowlift.server.hub.outbox_senders import OutboxSenders
from rowlift.server.hub.pipeline import ServedPipeline
from rowlift.server.hub.pipeline_file import PipelineFile
from rowlift.server.hub.pipelines import Pipelines
from rowlift.server.hub.reporting import log
from rowlift.server.hub.router import Router
from rowlift.server.hub.schedules import Schedules
from rowlift.server.hub.settings import PIPELINES, Settings
from rowlift.server.hub.shared_workers import SharedWorkers, new_worker
from rowlift.server.hub.status import PipelineStatus
from rowlift.server.hub.subscriber import Subscriber
from rowlift.server.hub.version import Version
from rowlift.server.hub.watching import Stamp

_FEW_FILES = 4
"""When more files than this load at once, one validation worker checks those that cannot share."""
_GRACE_SECONDS = 2.0
"""How long an old version gets to finish the batch that it is running."""
_DRAIN_SECONDS = 3.0
"""How long a removed pipeline gets to finish its inbox."""


def catalog_for(settings: Settings) -> Catalog:
    folder = os.path.abspath(settings.folder)
    return StandardCatalog.of_project(settings.plugins, folder, settings.project_id)


class ServedProject:
    def __init__(
        self,
        settings: Settings,
        pipelines: Pipelines,
        router: Router,
        senders: OutboxSenders,
        committer: Committer,
        shared: SharedWorkers,
    ) -> None:
        self._shared = shared
        self._settings, self._pipelines, self._router = settings, pipelines, router
        self._senders, self._committer = senders, committer
        self.catalog = catalog_for(settings)
        self._folder = os.path.join(self.catalog.project.folder, PIPELINES)
        self._own_plugins = os.path.join(self.catalog.project.folder, "plugins")
        self._files: dict[str, PipelineFile] = {}
        self.specs: dict[str, PipelineSpec] = {}
        self.reports: list[tuple[PipelineStatus, bool]] = []
        """Each file's status, and whether it owns its name.

        Both change only after the routes have.
        """
        self._outcomes: dict[str, tuple[Stamp, PipelineStatus]] = {}
        with committer.database.read() as connection:
            self._remembered = routes.read(connection)
        self._tree: dict[str, Stamp] | None = None
        self._applied: dict[str, Stamp] = {}
        self._missing: set[str] = set()
        self._leaving: dict[ServedPipeline, float] = {}
        self._subscribers: dict[str, tuple[object, Subscriber]] = {}
        self._validation_worker: Pool | None = None
        self._cancelled = False
        self.schedules = Schedules(settings)

    def refresh(self) -> None:
        """Load everything on the first call, and later whatever has changed and settled."""
        starting, before = self._tree is None, self._tree
        roots = self._folder, self._own_plugins, *self.catalog.folders
        paths = [*watching.source_files(roots), *secrets.files().values()]
        self._tree = tree = watching.stamps(paths)
        if not starting:
            watching.drop_bytecode(it for it in tree if tree[it] != self._applied.get(it))
        if settled := starting or (tree == before and tree != self._applied):
            self._applied, self.catalog = tree, catalog_for(self._settings)
        self._list_files()
        due = [it for it in self._files.values() if self._is_due(it, settled) or starting]
        # A name stays with the file that had it.
        due.sort(key=lambda it: it.claim is None)
        self._validation_worker = new_worker() if len(due) > _FEW_FILES else None
        try:
            for file in due:
                self._load(file)
                # Which file a pipeline has moved to can be told only once all have loaded.
                if not (starting or self._departed()):
                    self._apply()
        finally:
            if self._validation_worker:
                self._validation_worker.close()
        self._apply()
        if settled and not starting:
            for sender in self._senders.all():
                sender.reconsider()
        self._remember()

    def _list_files(self) -> None:
        names = watching.pipeline_files(self._folder)
        # An editor may remove a file just before it writes it again.
        absent = self._files.keys() - names
        for name in absent & self._missing:
            log(logging.INFO, "pipeline removed", file=self._files[name].shown)
        kept = {name: it for name, it in self._files.items() if name not in absent & self._missing}
        self._missing = absent - self._missing
        for name in names:
            if name not in kept:
                path, claim = os.path.join(self._folder, name), self._remembered.get(name)
                kept[name] = PipelineFile(path, self._settings, self._shared, claim)
        self._files = dict(sorted(kept.items()))

    def _is_due(self, file: PipelineFile, settled: bool) -> bool:
        # A new file may be the missing one renamed, and must not run beside its old self.
        if file.is_unread and self._missing:
            return False
        if file.has_changed():
            return True
        if os.path.basename(file.path) in self._missing:
            return False
        if file.error:
            return settled or time.monotonic() > file.retry_at
        try:
            return bool(settled and file.version and not file.version.resolves_alike(self.catalog))
        except PipelineError:
            return True

    def _load(self, file: PipelineFile) -> None:
        if self._cancelled:
            raise Abandoned
        others = (it for it in self._files.values() if it is not file)
        taken = {it.spec.name: it.shown for it in others if it.spec}
        file.load(self.catalog, taken, self._validation_worker)

    def _apply(self) -> None:
        # Of two files with one name, the one that has loaded comes last and wins.
        files = sorted(self._files.values(), key=lambda it: it.version is not None)
        wanted = {it.claim.name: it for it in files if it.claim and it.is_wanted}
        # A file that has yet to be read may be where a pipeline has moved to.
        unread = any(it.is_unread for it in files)
        self._follow_renames([it for it in wanted.values() if it.version])
        retired: list[Version | None] = []
        for name, file in wanted.items():
            assert file.claim
            pipeline = self._pipelines.named(name)
            pipeline.wanted, pipeline.route = True, file.claim.route
            if file.version and file.version is not pipeline.version:
                self._pipelines.identify(file.version)
                retired.append(pipeline.version)
                pipeline.version = file.version
                pipeline.wake()
        for pipeline in self._pipelines.all():
            if pipeline.name not in wanted and not unread:
                retired.append(self._wind_down(pipeline))
        self._pipelines.remember()
        self._router.replace((it.route, it) for it in self._pipelines.all() if it.route)
        self._subscribe({name: it.version for name, it in wanted.items() if it.version})
        shown = [it for it in self._files.values() if not (it.is_schema or it.is_unread)]
        self.reports = [(it.status(), it.claim is not None) for it in shown]
        self._outcomes = {it.path: (it.stamp_read, it.status()) for it in self._files.values()}
        self.specs = {it.spec.name: it.spec for it in shown if it.spec}
        timed = {it.path: it.spec for it in shown if it.spec and it.spec.enabled and it.spec.every}
        self.schedules.follow(timed)
        for version in filter(None, retired):
            version.runner.retire(time.monotonic() + _GRACE_SECONDS)
        self._senders.stop_all_but(self.destinations())

    def _departed(self) -> list[Claim]:
        """The pipelines that the files had at the last look, and that none has now."""
        names = {it.name for file in self._files.values() for it in (file.claim, file.spec) if it}
        known = self._pipelines.known
        return [it for it in self._remembered.values() if it.name in known.keys() - names]

    def _follow_renames(self, loaded: list[PipelineFile]) -> None:
        if not (departed := self._departed()):
            return
        earlier = {it.name for it in self._remembered.values()}
        earlier |= {it.name for it in self._pipelines.all() if it.wanted or it.version or it.count}
        gone = [(it, self._pipelines.known[it.name].destinations) for it in departed]
        new = [
            (it.claim, it.version.identities)
            for it in loaded
            if it.claim and it.version and it.claim.name not in earlier
        ]
        for old, name in renamed(gone, new).items():
            log(logging.INFO, "pipeline renamed", pipeline=name, was=old)
            self._pipelines.rename(old, name)

    def _wind_down(self, pipeline: ServedPipeline) -> Version | None:
        """Return a removed pipeline's version once it has had its time to drain the inbox."""
        if pipeline.wanted:
            self._leaving[pipeline] = time.monotonic() + _DRAIN_SECONDS
            pipeline.wanted, pipeline.route = False, None
            pipeline.wake()
        if not pipeline.version or time.monotonic() < self._leaving[pipeline]:
            return None
        version, pipeline.version = pipeline.version, None
        pipeline.wake()
        return version

    def destinations(self) -> set[str]:
        """The ids of the destinations that a running version names."""
        versions = filter(None, [it.version for it in self._pipelines.all()])
        return {it.id for version in versions for it in version.destinations.values()}

    def _subscribe(self, versions: dict[str, Version]) -> None:
        inputs = {name: _input_of(it) for name, it in versions.items() if it.spec.input}
        for name, (known, subscriber) in list(self._subscribers.items()):
            # None stands for a secret that has gone missing, which changes nothing that runs.
            if name not in inputs or inputs[name] not in (known, None):
                subscriber.stop()
                subscriber.join(time.monotonic() + _GRACE_SECONDS)
                del self._subscribers[name]
        for name in inputs.keys() - self._subscribers.keys():
            pipeline, spec = self._pipelines.named(name), versions[name].spec
            alone, timed = bool(versions[name].state_owners), versions[name].has_windows
            subscriber = Subscriber(
                pipeline, spec, self.catalog, self._router, self._committer, alone, timed
            )
            self._subscribers[name] = inputs[name], subscriber

    def outcome_of(self, file: str) -> PipelineStatus | None:
        """The status of a project's file, or None until its present content has been read."""
        folder, name = os.path.split(file)
        if folder != PIPELINES or name not in watching.pipeline_files(self._folder):
            note = f"it is not one of the pipelines directly in {PIPELINES}/"
            return PipelineStatus(name=name, file=file, running=False, note=note)
        path = os.path.join(self._folder, name)
        stamp, status = self._outcomes.get(path, (None, None))
        return status if stamp == stamp_if_present(path) else None

    def input_fault(self, name: str) -> str | None:
        entry = self._subscribers.get(name)
        return entry[1].fault if entry else None

    def _remember(self) -> None:
        claims = {name: it.claim for name, it in self._files.items() if it.claim}
        # A file that has yet to be read may be where a pipeline has moved to.
        if claims != self._remembered and not any(it.is_unread for it in self._files.values()):
            # If the write fails, the next call tries again.
            with suppress(StoreError):
                self._committer.submit(lambda it: routes.write(it.connection, claims)).result()
                self._remembered = claims

    def cancel(self) -> None:
        """Make a `refresh` that is loading code raise Abandoned. Call this from another thread."""
        self._cancelled = True
        for version in filter(None, [it.loading for it in self._files.values()]):
            version.runner.retire(0)

    def unsubscribe(self, deadline: float) -> None:
        for _, subscriber in self._subscribers.values():
            subscriber.stop()
        for _, subscriber in self._subscribers.values():
            subscriber.join(deadline)


def _input_of(version: Version) -> object:
    endpoint = version.spec.input
    assert endpoint
    with suppress(RowliftError):
        parameters = secrets.resolve(endpoint.parameters)
        return (
            endpoint.type,
            parameters,
            version.spec.limits,
            bool(version.state_owners),
            version.has_windows,
        )
    return None

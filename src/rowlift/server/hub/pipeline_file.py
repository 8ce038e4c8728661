"""One file of pipelines/: its last good version, and what it asks for even while it is broken."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from rowlift.catalog import Catalog, document
from rowlift.config import load_pipeline
from rowlift.engine.lower import lower
from rowlift.io.files.stamps import stamp_if_present
from rowlift.io.store.routes import Claim
from rowlift.model import secrets
from rowlift.model.errors import PipelineError, Place, RowliftError
from rowlift.model.messages import Route
from rowlift.model.specs import Limits, PipelineSpec, RecordStep
from rowlift.runtime.workers.pool import Pool
from rowlift.server.hub.reporting import Redactor, log, log_fault
from rowlift.server.hub.settings import PIPELINES, Settings
from rowlift.server.hub.shared_workers import SharedWorkers
from rowlift.server.hub.status import PipelineStatus
from rowlift.server.hub.version import Version
from rowlift.server.hub.watching import Stamp, stamps

_RETRY_SECONDS = 10.0
"""How often a broken file is retried, since its fix may be unwatched, like a new package."""
_EDITED = (0, 0, 0, 0)


class PipelineFile:
    def __init__(
        self, path: str, settings: Settings, shared: SharedWorkers, claim: Claim | None
    ) -> None:
        self.path, self._settings, self._shared = path, settings, shared
        self.shown = os.path.join(PIPELINES, os.path.basename(path))
        self.claim = claim
        """The pipeline's name and route: those of its version, or else the best that is known."""
        self.spec: PipelineSpec | None = None
        self.version: Version | None = None
        self.loading: Version | None = None
        self.error: str | None = None
        self.note: str | None = None
        self.is_unread, self.is_schema = True, False
        self.retry_at = 0.0
        self._loaded: dict[str, Stamp] = {path: _EDITED}
        self._seen: dict[str, Stamp] = {}

    @property
    def is_wanted(self) -> bool:
        """Whether the file has a version, or may have one once it is fixed."""
        return bool(self.claim and (self.version or (self.error and not self.spec)))

    @property
    def stamp_read(self) -> Stamp:
        """The file's stamp when it was last read."""
        return self._loaded[self.path]

    def status(self) -> PipelineStatus:
        named, spec = self.claim or self.spec, self.spec
        return PipelineStatus(
            name=named.name if named else os.path.splitext(os.path.basename(self.path))[0],
            file=self.shown,
            input=spec.input.type if spec and spec.input else None,
            running=self.version is not None,
            error=self.error,
            note=self.note,
        )

    def has_changed(self) -> bool:
        """Whether the files have changed and then stayed the same, so that none is half written."""
        before, self._seen = self._seen, stamps(self._loaded)
        return self._seen != self._loaded and self._seen == before

    def load(
        self, catalog: Catalog, taken: Mapping[str, str], validation_worker: Pool | None
    ) -> None:
        """Load the file. A failure changes nothing that runs. `taken` has each used name's file."""
        began, before = time.time_ns(), stamps(self._loaded)
        files, mask, spec = {self.path}, Redactor(), None
        try:
            if (spec := self._read()) is None:
                self.claim = self.spec = self.version = None
            elif spec.name in taken:
                cause = f'{taken[spec.name]} is also named "{spec.name}"'
                raise PipelineError(cause, 'give one another "name"', Place(self.path))
            elif note := _why_idle(spec, catalog):
                self.claim, self.spec, self.version, self.note = None, spec, None, note
            else:
                self.loading = version = Version(
                    spec, catalog, self._settings.timeout, self._shared
                )
                mask, named = version.mask, secrets.names(version.parameters)
                version.load(validation_worker)
                files |= version.files | {
                    path for it, path in secrets.files().items() if it in named
                }
                self.claim, self.spec, self.version, self.note = _claim(spec), spec, version, None
        except Exception as error:
            if not isinstance(error, RowliftError):
                log_fault(error, file=self.shown)
            elif error.place:
                files.add(error.place.file)
            files |= self._loaded.keys()
            self._fail(mask.error(error), spec, taken)
            self.retry_at = time.monotonic() + _RETRY_SECONDS + (time.time_ns() - began) / 1e8
        else:
            self.error = None
            if spec:
                log(logging.INFO, "pipeline loaded", pipeline=spec.name, file=self.shown)
        finally:
            if self.loading and self.loading is not self.version:
                self.loading.runner.retire(0)
            self.loading = None
        self.is_unread = False
        self._loaded = {it: before[it] if it in before else _as_read(it, began) for it in files}

    def _read(self) -> PipelineSpec | None:
        """Read the pipeline, or give None for a schema file, which may stand beside pipelines."""
        try:
            spec = load_pipeline(self.path)
        except PipelineError:
            self.is_schema = not self.claim and _is_schema(self.path)
            if self.is_schema:
                return None
            raise
        self.is_schema = False
        if spec.limits.message_bytes != Limits().message_bytes:
            return spec
        most = max(spec.limits.message_bytes, self._settings.message_bytes)
        return replace(spec, limits=replace(spec.limits, message_bytes=most))

    def _fail(self, error: str, spec: PipelineSpec | None, taken: Mapping[str, str]) -> None:
        if not (self.version or self.spec):
            claim = self._guess(spec)
            self.claim = None if claim and claim.name in taken else claim
        if not self.spec and not self.claim and spec and _is_for_files(spec):
            self.error, self.note = None, "it has no destination, so it takes no messages"
            return
        if error != self.error:
            log(logging.ERROR, "pipeline broken", file=self.shown, error=error)
        self.error, self.note = error, None

    def _guess(self, spec: PipelineSpec | None) -> Claim | None:
        """Guess the name and route of a file that has not loaded, to keep its messages."""
        if spec and not _is_for_files(spec):
            return _claim(spec)
        if not self.claim:
            with suppress(RowliftError):
                head = load_pipeline(self.path, ["steps=[]"])
                # With no filter, the file would hold every message for a pipeline that may never be
                # served.
                if head.enabled and head.route != Route():
                    return _claim(head)
        return self.claim


def _claim(spec: PipelineSpec) -> Claim:
    return Claim(spec.name, None if spec.input else spec.route)


def _why_idle(spec: PipelineSpec, catalog: Catalog) -> str | None:
    if not spec.enabled:
        return "it is turned off"
    if spec.input and not catalog.deals_in_messages(spec.input, "source"):
        lower(spec, catalog)
        if spec.every:
            return "it runs on a schedule"
        return "its input is no broker, so it is for rowlift run"
    return None


def _is_for_files(spec: PipelineSpec) -> bool:
    """Whether the pipeline leaves both its input and its output to the command line."""
    sends = any(isinstance(step, RecordStep) and step.destination for step in spec.steps)
    return not (sends or spec.input or spec.output) and spec.route == Route()


def _is_schema(path: str) -> bool:
    root = document.read(path)
    return bool(root.get("fields") or root.get("entities")) and not root.get("steps")


def _as_read(path: str, began: int) -> Stamp:
    """A file's stamp, or `_EDITED` if it changed during the load and may have been read before."""
    found = stamp_if_present(path)
    return _EDITED if found and began <= found[-1] <= time.time_ns() else found

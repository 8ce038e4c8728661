"""Runs on a whole file, whose output and rejects become downloads."""

from __future__ import annotations

import logging
import os
import shutil
import threading
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.formats.registry import FORMATS
from rowlift.lastmile.job import Job
from rowlift.model.errors import RowliftError, RunError
from rowlift.model.specs import MIB, Endpoint, PipelineSpec, RecordStep
from rowlift.runtime.endpoints import redirected
from rowlift.runtime.options import Options
from rowlift.runtime.pool import WorkerPool
from rowlift.runtime.process import usable_cores
from rowlift.runtime.verdicts import Tolerance
from rowlift.server.errors import ApiError

Format = Literal["csv", "jsonl", "json", "xlsx", "parquet"]
State = Literal["running", "done", "failed", "cancelled"]

_MOST_AT_ONCE = 2
_MOST_KEPT = 4
_SECONDS_TO_STOP = 5
_CHUNK_BYTES = 2 * MIB
"""Progress moves a chunk at a time."""

log = logging.getLogger(__name__)


class Run:
    def __init__(
        self, folder: Path, spec: PipelineSpec, catalog: Catalog, format: Format, *, deliver: bool
    ) -> None:
        self.id, self.folder, self.name = folder.name, folder, spec.name
        self.files = {"output": folder / f"output.{format}", "rejects": folder / "rejects.jsonl"}
        self.state: State = "running"
        self.error: RowliftError | None = None
        self.waiting: str | None = None
        """Why a destination keeps the run waiting."""
        steps = [it for it in spec.steps if deliver or not _delivers(it)]
        output = _download(spec.output, str(self.files["output"]), format)
        options = Options(rejects=str(self.files["rejects"]), tolerance=Tolerance(everything=True))
        limits = replace(spec.limits, chunk_bytes=min(spec.limits.chunk_bytes, _CHUNK_BYTES))
        spec = replace(spec, steps=tuple(steps), output=output, limits=limits)
        self.job = Job(spec, catalog, options)
        self.job.on_wait = self._note
        self._pool = WorkerPool(usable_cores(), "production")
        self._cancelled = False
        self.thread = threading.Thread(target=self._run, daemon=True)

    def _run(self) -> None:
        try:
            with self._pool:
                self.job.run(self._pool, lambda *_: self._note(None))
            self.state = "done"
        except BaseException as error:
            if self._cancelled:
                self.state = "cancelled"
                return
            if not isinstance(error, RowliftError):
                log.exception("a run failed")
                error = RunError("rowlift has a fault", "the server's log has the details")
            self.error, self.state = error, "failed"

    def _note(self, waiting: str | None) -> None:
        if self._cancelled:
            raise RunError("the run was cancelled")
        self.waiting = waiting

    def cancel(self) -> None:
        self._cancelled = True
        self._pool.close()


def _delivers(step: object) -> bool:
    return isinstance(step, RecordStep) and step.destination is not None


def _download(own: Endpoint | None, path: str, format: Format) -> Endpoint:
    """With those options of the pipeline's output that this format takes."""
    written = own.parameters if own and own.type == "file" else {}
    options = {key: it for key, it in written.items() if key in FORMATS[format].options}
    if format == "csv":
        options["spreadsheet"] = True
    return redirected(Endpoint(parameters=options), path, format)


class Runs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._runs: dict[str, Run] = {}

    def start(self, spec: PipelineSpec, catalog: Catalog, format: Format, *, deliver: bool) -> Run:
        with self._lock:
            ended = [run for run in self._runs.values() if run.state != "running"]
            if len(self._runs) - len(ended) >= _MOST_AT_ONCE:
                cause = f"{_MOST_AT_ONCE} runs are going already"
                raise ApiError(429, "busy", cause, "wait for one, or cancel it")
            for old in ended[:-_MOST_KEPT]:
                shutil.rmtree(self._runs.pop(old.id).folder, ignore_errors=True)
            run = Run(self._folder / os.urandom(8).hex(), spec, catalog, format, deliver=deliver)
            run.folder.mkdir(parents=True)
            self._runs[run.id] = run
            run.thread.start()
        return run

    def find(self, id: str) -> Run:
        if run := self._runs.get(id):
            return run
        raise ApiError(404, "not_found", "that run is no longer kept", "run the pipeline again")

    def close(self) -> None:
        for run in list(self._runs.values()):
            run.cancel()
            run.thread.join(_SECONDS_TO_STOP)

"""Runs on a whole file, whose output and rejects become downloads."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.engine.plan import BATCH
from rowlift.io.formats.registry import FORMATS
from rowlift.model.errors import PipelineError, RowliftError, RunError
from rowlift.model.specs import MIB, Endpoint, PipelineSpec, RecordStep, Step
from rowlift.runtime.endpoints import output_path, redirected
from rowlift.runtime.job import Job
from rowlift.runtime.options import Options
from rowlift.runtime.verdicts import Tolerance
from rowlift.runtime.workers.process import usable_cores
from rowlift.runtime.workers.supervisor import process_pool
from rowlift.server.designer.beginning import stamps
from rowlift.server.designer.kept import Kept
from rowlift.server.errors import ApiError

State = Literal["running", "done", "failed", "cancelled"]

_SAFE = "spreadsheet-"
_MOST_AT_ONCE = 2
_MOST_KEPT = 4
_SECONDS_TO_STOP = 5
_CHUNK_BYTES, _PROGRESS_STEPS = 2 * MIB, 25
"""The progress bar moves a chunk at a time, so chunks are small unless there are many."""

log = logging.getLogger(__name__)


class Download(Struct, frozen=True):
    """A choice under "Download as"."""

    title: str
    hint: str = ""


def _downloads() -> Iterator[tuple[str, Download]]:
    own = "The bytes that the pipeline would write to its output file."
    yield "own", Download("The pipeline's output", own)
    for name, format in FORMATS.items():
        if not (format.write and format.suffixes):
            continue
        if "spreadsheet" not in format.options:
            yield name, Download(format.title)
            continue
        raw = "Values are written as they are. A spreadsheet may run some as formulas."
        safe = (
            "Text that starts with = + - or @ gains an apostrophe, "
            "so that it is not run as a formula."
        )
        yield name, Download(format.title, raw)
        yield _SAFE + name, Download(f"{format.title}, safe to open in a spreadsheet", safe)


DOWNLOADS = dict(_downloads())
"""The choices by key. `own` is the pipeline's output, with its options and transformation."""


class Asked(Struct, frozen=True):
    """The pipeline, sample and format of a run, which identify its results."""

    path: str
    yaml: str
    sample: dict[str, str]
    label: str
    format: str
    """A key of `DOWNLOADS`."""
    deliver: bool


class Run:
    def __init__(
        self,
        folder: Path,
        spec: PipelineSpec,
        catalog: Catalog,
        asked: Asked,
        on_end: Callable[[Run], None],
    ) -> None:
        self.id, self.folder, self.name = folder.name, folder, spec.name
        self.asked, self.started, self._on_end = asked, time.time_ns(), on_end
        path, output = _download(spec.output, folder, asked.format)
        self.files = {"output": path, "rejects": folder / "rejects.jsonl"}
        self.state: State = "running"
        self.error: RowliftError | None = None
        self.waiting: str | None = None
        """Why a destination keeps the run waiting."""
        steps = [it for it in spec.steps if asked.deliver or not _delivers(it)]
        if any(map(_delivers, steps)) and spec.is_incremental:
            cause = "a run here reads the whole input, so it would deliver old records again"
            raise PipelineError(cause, "run it without delivering, or with rowlift run")
        options = Options(
            rejects=str(self.files["rejects"]), tolerance=Tolerance(everything=True), trial=True
        )
        spec = replace(spec, steps=tuple(steps), output=output)
        size = max((Job(spec, catalog, options).inputs.size or 0) // _PROGRESS_STEPS, _CHUNK_BYTES)
        limits = replace(spec.limits, chunk_bytes=min(spec.limits.chunk_bytes, size))
        self.job = Job(replace(spec, limits=limits), catalog, options)
        self._stamps = stamps(self.job.inputs)
        self.job.on_wait = self._note
        self._pool = process_pool(usable_cores(), "production")
        self._cancelled = False
        self.thread = threading.Thread(target=self._run, daemon=True)

    @property
    def input_changed(self) -> bool:
        """Whether the input has changed since the run.

        An upload never does, though it may be removed.
        """
        return self.asked.sample["kind"] != "upload" and stamps(self.job.inputs) != self._stamps

    def _run(self) -> None:
        self.state = self._outcome()
        self._on_end(self)

    def _outcome(self) -> State:
        try:
            with self._pool:
                self.job.run(self._pool, lambda *_: self._note(None))
        except BaseException as error:
            if self._cancelled:
                return "cancelled"
            if not isinstance(error, RowliftError):
                log.exception("a run failed")
                error = RunError("rowlift has a fault", "the server's log has the details")
            self.error = error
            return "failed"
        return "done"

    def _note(self, waiting: str | None) -> None:
        if self._cancelled:
            raise RunError("the run was cancelled")
        self.waiting = waiting

    def cancel(self) -> None:
        self._cancelled = True
        self._pool.close()


def splits(step: Step) -> bool:
    return isinstance(step, RecordStep) and getattr(step.destination, "type", None) == BATCH


def _delivers(step: Step) -> bool:
    """Whether a step delivers. `batch` does not: it only hands an array's elements to the steps."""
    return isinstance(step, RecordStep) and step.destination is not None and not splits(step)


def _download(own: Endpoint | None, folder: Path, format: str) -> tuple[Path, Endpoint]:
    """The download's path and endpoint, with those of the output's options that fit the format."""
    file = own if own and own.type == "file" else None
    if format == "own":
        return _as_written(file, folder)
    name = format.removeprefix(_SAFE)
    written = file.parameters if file else {}
    options = {key: it for key, it in written.items() if key in FORMATS[name].options}
    if format != name:
        options["spreadsheet"] = True
    path = folder / f"output{FORMATS[name].suffixes[0]}"
    return path, redirected(Endpoint(parameters=options), str(path), name)


def _as_written(file: Endpoint | None, folder: Path) -> tuple[Path, Endpoint]:
    if file is None or (written := output_path(file)) == "-":
        raise PipelineError("the pipeline's output is not a file", "choose a format")
    path = folder / f"output{''.join(Path(written).suffixes[-2:])}"
    output = redirected(file, str(path), None)
    if not (last := file.transformation):
        return path, output
    if last.enabled and last.output_path:
        path = folder / f"output{''.join(Path(last.output_path).suffixes[-2:])}"
    return path, replace(output, transformation=replace(last, output_path=str(path)))


class Runs:
    def __init__(self, folder: Path) -> None:
        self.ended = Kept[Run](folder, _MOST_KEPT)
        self._lock = threading.Lock()
        self._going: dict[str, Run] = {}

    def start(self, spec: PipelineSpec, catalog: Catalog, asked: Asked) -> Run:
        with self._lock:
            if sum(run.state == "running" for run in self._going.values()) >= _MOST_AT_ONCE:
                cause = f"{_MOST_AT_ONCE} runs are going already"
                raise ApiError(429, "busy", cause, "wait for one, or cancel it")
            run = Run(self.ended.new_folder(), spec, catalog, asked, self._keep)
            run.folder.mkdir()
            self._going[run.id] = run
            run.thread.start()
        return run

    def _keep(self, run: Run) -> None:
        with self._lock:
            self.ended.add(run.id, self._going.pop(run.id))

    def all(self) -> list[Run]:
        """Every run, newest first."""
        with self._lock:
            runs = [*self._going.values(), *self.ended.items()]
        return sorted(runs, key=lambda run: -run.started)

    def find(self, id: str) -> Run:
        if run := next((it for it in self.all() if it.id == id), None):
            return run
        raise ApiError(404, "not_found", "that run is no longer kept", "run the pipeline again")

    def remove(self, run: Run) -> None:
        run.cancel()
        run.thread.join(_SECONDS_TO_STOP)
        self.ended.remove(run.id)

    def close(self) -> None:
        for run in self.all():
            self.remove(run)

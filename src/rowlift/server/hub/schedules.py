"""Runs the incremental pipelines that have `every`, each as a `rowlift run` of its own."""

from __future__ import annotations

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from rowlift.io.store.folder import state_folder
from rowlift.model.durations import SECOND
from rowlift.model.errors import RowliftError
from rowlift.model.specs import PipelineSpec
from rowlift.runtime.resuming.checkpoints import PastRun, runs_named
from rowlift.server.hub.reporting import log
from rowlift.server.hub.settings import Settings
from rowlift.server.hub.status import PipelineStatus

_SHOWN_RUNS = 10
_LONGEST_ERROR = 4000
_STOP_SECONDS = 3.0
_DONE = (0, 3)


class Schedule:
    """Runs one pipeline at once, and then at each interval. Two of its runs never overlap."""

    def __init__(self, path: str, spec: PipelineSpec, settings: Settings) -> None:
        self.spec, self._path, self._settings = spec, path, settings
        self._changed = threading.Condition()
        self._process: subprocess.Popen[str] | None = None
        self._started: float | None = None
        self._wanted = True
        self._error: str | None = None
        self._runs: list[PastRun] = []
        self._thread = threading.Thread(target=self._serve, name="schedule", daemon=True)
        self._thread.start()

    def update(self, spec: PipelineSpec) -> None:
        """After an edit, the pipeline runs as soon as it can."""
        with self._changed:
            if spec is not self.spec:
                self.spec, self._started = spec, None
                self._changed.notify()

    def _wait(self) -> float:
        """The seconds until the next run."""
        every = (self.spec.every or 0) / SECOND
        return 0 if self._started is None else self._started + every - time.monotonic()

    def _serve(self) -> None:
        self._read_runs()
        while True:
            with self._changed:
                while self._wanted and (wait := self._wait()) > 0:
                    self._changed.wait(min(wait, threading.TIMEOUT_MAX))
                if not self._wanted:
                    return
                self._started = time.monotonic()
                try:
                    self._process = process = self._start()
                except OSError as error:
                    self._error = f"cannot start a run: {error.strerror}"
                    continue
            told = process.communicate()[1][-_LONGEST_ERROR:].strip()
            failure = None if process.returncode in _DONE else told or "the run was killed"
            if failure and self._wanted and failure != self._error:
                log(logging.ERROR, "run failed", pipeline=self.spec.name, error=failure)
            self._error = failure
            self._read_runs()
            self._process = None

    def _start(self) -> subprocess.Popen[str]:
        settings = self._settings
        plugins = [f"--plugins={os.path.abspath(it)}" for it in settings.plugins]
        options = "--quiet", f"--timeout={settings.timeout}", *plugins
        named = {"ROWLIFT_PROJECT_ID": settings.project_id} if settings.project_id else {}
        return subprocess.Popen(
            # -P keeps the project's own modules from shadowing rowlift's.
            [sys.executable, "-P", "-m", "rowlift", "run", self._path, *options],
            cwd=settings.folder,
            env=os.environ | named,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            errors="replace",
        )

    def _read_runs(self) -> None:
        # A state that cannot be read also fails the run, which says why.
        with suppress(RowliftError):
            self._runs = runs_named(state_folder(self.spec.folder), self.spec.name, _SHOWN_RUNS)

    def status(self, about: PipelineStatus) -> PipelineStatus:
        return replace(
            about,
            running=True,
            note=None,
            error=about.error or self._error,
            every=(self.spec.every or 0) / SECOND,
            next_run=None if self._process else time.time() + max(self._wait(), 0),
            runs=self._runs,
        )

    def stop(self) -> None:
        """Interrupt the run, if there is one. What it has not committed is read by the next."""
        with self._changed:
            self._wanted = False
            self._changed.notify()
            if process := self._process:
                process.terminate()
        self._thread.join(_STOP_SECONDS)
        if process:
            process.kill()


class Schedules:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._by_path: dict[str, Schedule] = {}

    def follow(self, specs: Mapping[str, PipelineSpec]) -> None:
        """Keep one schedule for each of these files."""
        for path in self._by_path.keys() - specs.keys():
            self._by_path.pop(path).stop()
        for path, spec in specs.items():
            if path in self._by_path:
                self._by_path[path].update(spec)
            else:
                self._by_path[path] = Schedule(path, spec, self._settings)

    def status(self, about: PipelineStatus) -> PipelineStatus:
        for path, schedule in list(self._by_path.items()):
            if os.path.basename(path) == os.path.basename(about.file):
                return schedule.status(about)
        return about

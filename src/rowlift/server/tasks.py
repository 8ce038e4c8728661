"""A project's task and plan files, read again when they change."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable
from functools import cache

from msgspec.structs import replace

from rowlift.catalog import document
from rowlift.catalog.document import Node, quoted, suggest
from rowlift.config.tasks import load_plan
from rowlift.config.tasks.lookup import yaml_files
from rowlift.config.tasks.reading import Reading
from rowlift.config.tasks.steps import read_step
from rowlift.io.formats.registry import FORMATS
from rowlift.model.errors import PipelineError, RowliftError
from rowlift.model.tasks import PlanSpec, StepSpec, TaskSpec
from rowlift.server.hub import Hub
from rowlift.server.hub.watching import Stamp, stamps

Found = tuple[PlanSpec, TaskSpec]


class TaskFiles:
    """The project's tasks and plans. A file that no longer loads keeps its last good version."""

    def __init__(self, project: str) -> None:
        self._tasks = os.path.normpath(os.path.join(project, "tasks"))
        self._plans = os.path.normpath(os.path.join(project, "plans"))
        self._lock = threading.Lock()
        self._seen: dict[str, Stamp] = {}
        self._loaded: dict[str, PlanSpec] = {}
        self._broken: dict[str, RowliftError] = {}

    def tasks(self) -> list[Found]:
        """Every task: those with files of their own first, then those written inside plans."""
        return [(plan, task) for plan in self._current().values() for task in plan.tasks]

    def plan(self, name: str) -> PlanSpec:
        """Find a plan by its name, or else by its file's."""
        files = {at: it for at, it in self._current().items() if at.startswith(self._plans)}
        by_stem = {os.path.splitext(os.path.basename(at))[0]: it for at, it in files.items()}
        plans = by_stem | {plan.name: plan for plan in reversed(files.values())}
        if name not in plans:
            raise self._unknown("plan", name, plans)
        return plans[name]

    def task(self, name: str, plan: PlanSpec | None = None) -> Found:
        known = [(plan, task) for task in plan.tasks] if plan else self.tasks()
        for found in known:
            if found[1].name == name:
                return found
        raise self._unknown("task", name, (task.name for _, task in known))

    def step(self, name: str, within: Found | None = None) -> tuple[PlanSpec, StepSpec]:
        """Find the first step of that name."""
        tasks = [within] if within else self.tasks()
        known = [(plan, step) for plan, task in tasks for step in task.steps]
        for found in known:
            if found[1].name == name:
                return found
        raise self._unknown("step", name, (step.name for _, step in known))

    def _unknown(self, kind: str, name: str, known: Iterable[str]) -> PipelineError:
        names = list(dict.fromkeys(known))
        cause = f"there is no {kind} {quoted(name)}"
        if names:
            cause += f"; the {kind}s are {', '.join(names)}"
        for error in self._broken.values():
            cause += f". It may be in a file that does not load: {error.cause}"
            return PipelineError(cause, error.fix, error.place)
        folder = "plans" if kind == "plan" else "tasks"
        return PipelineError(cause, suggest(name, names) if names else f"put its file in {folder}/")

    def _current(self) -> dict[str, PlanSpec]:
        with self._lock:
            found = stamps((*yaml_files(self._tasks), *yaml_files(self._plans)))
            seen: dict[str, Stamp] = {file: it for file, it in found.items() if it}
            # A plan holds its tasks, so a change to any file may change another.
            if seen != self._seen:
                self._seen = seen
                self._load(seen)
            return self._loaded

    def _load(self, files: Iterable[str]) -> None:
        loaded, broken = {}, {}
        for file in files:
            try:
                loaded[file] = load_plan(file, tasks=self._tasks, for_samples=True)
            except RowliftError as error:
                broken[file] = error
                if file in self._loaded:
                    loaded[file] = self._loaded[file]
        self._loaded, self._broken = loaded, broken


def sample_step_of(fields: str, format: str) -> StepSpec:
    """A step with only fields, given as JSON. It can have no code, and can name no file."""
    from rowlift.generate.location import STEP_FORMATS

    listed = document.parse(fields, "fields")
    node = replace(
        listed,
        content={"name": Node("schema", listed.place), "fields": replace(listed, key="fields")},
    )
    step = read_step(node, {}, "", "", Reading(lenient=False))
    if (own := STEP_FORMATS.get(format.lower())) is None or not FORMATS[own].suffixes:
        raise PipelineError(f"there is no format {quoted(format)}", "use json, csv, parquet or orc")
    return replace(step, type=format, options={"header": True} if FORMATS[own].has_header else {})


@cache
def task_files(hub: Hub) -> TaskFiles:
    return TaskFiles(hub.settings.folder)

"""Tells a task, a plan and a unified file apart, and reads each into a plan."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from msgspec.structs import replace

from rowlift.catalog import document
from rowlift.catalog.document import Node, quoted, suggest
from rowlift.config.overrides import apply_overrides
from rowlift.config.tasks.keys import read_foreign_key
from rowlift.config.tasks.lookup import with_tasks
from rowlift.config.tasks.reading import Entries, Reading, is_enabled, listed, options_in, text
from rowlift.config.tasks.steps import read_step, transformation_in
from rowlift.io.formats.registry import format_of
from rowlift.model.errors import PipelineError, Place
from rowlift.model.tasks import PlanSpec, StepSpec, TaskSpec

_PLAN_KEYS = (
    *("name", "description", "version", "sinkOptions", "foreignKeys"),
    *("config", "configuration", "flags"),
)
_TASK_KEYS = ("name", "description", "enabled", "steps", "transformation")
_IDLE = ("validations", "runId", "testType", "loadPattern")
_IDLE_CONFIG = ("generation", "folders", "metadata", "validation", "alert", "runtime", "sink")
_IDLE_CONNECTION = ("url", "driver", "user", "password")
_FLAGS = ("enableFailOnError", "enableGenerateData")
_ALWAYS_ON = (
    *("enableCount", "enableUniqueCheck", "enableUniqueCheckOnlyInBatch"),
    *("enableFastGeneration", "enableGeneratePlanAndTasks"),
)
"""Flags for behaviour that rowlift always has."""


def load_plan(
    path: str | os.PathLike[str], overrides: Sequence[str] = (), tasks: str | None = None
) -> PlanSpec:
    """Load a task, plan or unified file. `tasks` is the folder of a plan's task files."""
    file = os.fspath(path)
    root = document.read(file)
    if not any(map(root.get, ("dataSources", "tasks", "steps"))):
        fix = 'such a file has "steps:", "tasks:" or "dataSources:" at its top'
        raise PipelineError("this is no task, plan or unified file", fix, Place(file))
    if root.get("tasks") and not root.get("dataSources"):
        # Inline the task files first, so that an override can reach into them.
        root = with_tasks(root, file, tasks, overrides)
    root = apply_overrides(root, overrides)
    reading = Reading(lenient=bool(root.get("dataSources")))
    stem = os.path.splitext(os.path.basename(file))[0]
    if sources := root.get("dataSources"):
        entries = reading.entries(root, (*_PLAN_KEYS, "dataSources"), _IDLE)
        found = [_data_source(node, file, reading) for node in listed(sources)]
    elif named := root.get("tasks"):
        entries = reading.entries(root, (*_PLAN_KEYS, "tasks", "connections"), _IDLE)
        shared = {it.require("name").text(): it for it in listed(entries.get("connections"))}
        found = [_planned(node, shared, file, reading) for node in listed(named)]
    else:
        entries = reading.entries(root, (*_PLAN_KEYS, *_TASK_KEYS), _IDLE)
        found = [_task(text(entries, "name", stem), entries, file, reading)]
    sink = reading.entries(entries.get("sinkOptions"), ("seed", "locale", "foreignKeys"))
    keys = [*listed(entries.get("foreignKeys")), *listed(sink.get("foreignKeys"))]
    flags = _flags(entries, reading)
    found = _with_folders_apart(found, reading)
    if not is_enabled(flags, "enableGenerateData"):
        found = [replace(task, enabled=False) for task in found]
    return PlanSpec(
        name=text(entries, "name", stem),
        tasks=tuple(found),
        foreign_keys=tuple(read_foreign_key(node, reading) for node in keys),
        seed=_seed(sink["seed"]) if "seed" in sink else None,
        locale=text(sink, "locale", "") or None,
        fail_on_error=is_enabled(flags, "enableFailOnError"),
        warnings=tuple(reading.warnings),
        place=Place(file),
    )


def _seed(node: Node) -> int:
    if not re.fullmatch("-?[0-9]{1,40}", node.text()):
        raise node.expected("a whole number")
    return int(node.text())


def _flags(top: Entries, reading: Reading) -> Entries:
    """The flags of `configuration`, `config` and the top of the file. The later ones win."""
    configs = (top.get("configuration"), top.get("config"))
    holders = [*(reading.entries(it, ("flags",), _IDLE_CONFIG) for it in configs), top]
    written = (entry for it in holders for entry in options_in(it.get("flags")).items())
    flags = {key: it for key, it in written if not it.is_null}
    for key, flag in flags.items():
        if key not in (*_FLAGS, *_ALWAYS_ON) and flag.flag():
            reading.warn(flag, f"the flag {quoted(key)} is not supported, and takes no effect")
    return flags


def _task(name: str, entries: Entries, file: str, reading: Reading) -> TaskSpec:
    connection = reading.entries(
        entries.get("connection"), ("name", "type", "options"), _IDLE_CONNECTION
    )
    steps = listed(entries.get("steps"))
    source = text(entries, "dataSourceName", "") or text(connection, "name", "")
    return TaskSpec(
        name=name,
        steps=tuple(read_step(node, connection, source, file, reading) for node in steps),
        data_source=source or name,
        enabled=is_enabled(entries),
        transformation=transformation_in(entries, file),
        place=entries["name"].place if "name" in entries else Place(file),
    )


def _planned(node: Node, connections: Entries, file: str, reading: Reading) -> TaskSpec:
    entries = reading.entries(node, (*_TASK_KEYS, "dataSourceName", "connection"), _IDLE)
    named = entries.get("connection") or entries.get("dataSourceName")
    if named and not named.is_mapping:
        if named.text() in connections:
            entries["connection"] = connections[named.text()]
        elif "connection" in entries:
            fix = suggest(named.text(), connections) if connections else 'add it to "connections"'
            raise named.error(f"there is no connection {quoted(named.text())}", fix)
    own_file = entries["steps"].heading.file if "steps" in entries else file
    return _task(node.require("name").text(), entries, own_file, reading)


def _data_source(node: Node, file: str, reading: Reading) -> TaskSpec:
    entries = reading.entries(node, (*_TASK_KEYS, "connection"), _IDLE)
    name = node.require("name").text()
    return replace(_task(f"{name}_task", entries, file, reading), data_source=name)


def _with_folders_apart(tasks: list[TaskSpec], reading: Reading) -> list[TaskSpec]:
    """Steps that inherit one folder, and do not just add to it, get a subfolder each."""
    heirs: dict[Place | None, list[StepSpec]] = {}
    for step in (step for task in tasks for step in task.steps if step.options.get("path")):
        heirs.setdefault(step.place_of("path"), []).append(step)

    def apart(step: StepSpec) -> StepSpec:
        path, place = str(step.options.get("path")), step.place_of("path")
        modes = [str(it.options.get("saveMode") or "append").lower() for it in heirs.get(place, ())]
        if len(modes) < 2 or set(modes) == {"append"} or format_of(path) or path == "-":
            return step
        own = os.path.join(path, re.sub(r"[/=]|^\.", "_", step.name))
        reading.warnings.append(
            f"{place}: steps share this folder, so {quoted(step.name)} has {own}"
        )
        return replace(step, options=step.options | {"path": own})

    return [replace(task, steps=tuple(map(apart, task.steps))) for task in tasks]

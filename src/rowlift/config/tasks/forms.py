"""Tells a task, a plan, a unified file and a validation file apart, and reads each into a plan."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from rowlift.catalog import document
from rowlift.catalog.document import Node, quoted, suggest
from rowlift.config.overrides import apply_overrides
from rowlift.config.tasks.application import Application, application_for
from rowlift.config.tasks.keys import read_foreign_key
from rowlift.config.tasks.lookup import is_validation_file, validation_files, with_tasks
from rowlift.config.tasks.reading import Entries, Reading, is_enabled, listed, options_in, text
from rowlift.config.tasks.refusals import refuse_unsupported
from rowlift.config.tasks.steps import BESIDE_OPTIONS, read_step, transformation_in
from rowlift.config.tasks.validations import Validations
from rowlift.io.formats.registry import format_of
from rowlift.model.errors import PipelineError, Place
from rowlift.model.tasks import PlanSpec, StepSpec, Suite, TaskSpec

_PLAN_KEYS = (
    *("name", "description", "version", "sinkOptions", "foreignKeys"),
    *("config", "configuration", "flags", "connections", "validations"),
)
_TASK_KEYS = (
    *("name", "description", "enabled", "steps", "transformation"),
    *("dataSourceName", "connection", "validations"),
)
_IDLE = ("runId", "testType", "loadPattern")
_IDLE_CONFIG = ("generation", "metadata", "alert", "runtime", "sink")
_FLAGS = ("enableFailOnError", "enableGenerateData", "enableValidation")
_ALWAYS_ON = (
    *("enableCount", "enableUniqueCheck", "enableUniqueCheckOnlyInBatch"),
    *("enableFastGeneration", "enableGeneratePlanAndTasks"),
)
"""Flags for behaviour that rowlift always has."""


class _Written(Struct, frozen=True):
    """A task as it is written, with its connection found."""

    name: str
    source: str
    entries: Entries
    connection: Entries


def load_plan(
    path: str | os.PathLike[str],
    overrides: Sequence[str] = (),
    tasks: str | None = None,
    conf: str | None = None,
    *,
    for_samples: bool = False,
) -> PlanSpec:
    """Load a task, plan, unified or validation file.

    `tasks` is the folder of a plan's task files, and `conf` the path of `application.conf`. A plan
    that is only `for_samples` has no validations, and its steps may have any destination.
    """
    file = os.fspath(path)
    root = document.read(file)
    if not any(map(root.get, ("dataSources", "tasks", "steps"))):
        fix = 'such a file has "steps:", "tasks:" or "dataSources:" at its top'
        raise PipelineError("this is no task, plan or unified file", fix, Place(file))
    application = application_for(file, conf)

    def refuse(whole: Node) -> None:
        if not for_samples:
            refuse_unsupported(whole, application)

    if root.get("tasks") and not root.get("dataSources"):
        # Inline the task files first, so that an override can reach into them.
        try:
            root = with_tasks(root, file, tasks, overrides)
        except PipelineError:
            refuse(with_tasks(root, file, tasks, overrides, needed=False))
            raise
    refuse(root := apply_overrides(root, overrides))
    return _plan(root, file, application, validates=not for_samples)


def _plan(root: Node, file: str, application: Application, *, validates: bool) -> PlanSpec:
    reading = Reading(lenient=bool(root.get("dataSources")))
    form = next(filter(root.get, ("dataSources", "tasks", "steps")))
    known = (*_PLAN_KEYS, *(_TASK_KEYS if form == "steps" else (form,)))
    entries = reading.entries(root, known, _IDLE, is_open=True)
    name = text(entries, "name", os.path.splitext(os.path.basename(file))[0])
    own = {it.require("name").text(): it for it in listed(entries.get("connections"))}
    connections = application.connections | own
    written = (
        []
        if is_validation_file(root)
        else _written_tasks(form, name, entries, connections, reading)
    )
    found = _with_folders_apart([_task(it, file, reading) for it in written], reading)
    sink = reading.entries(
        entries.get("sinkOptions"), ("seed", "locale", "foreignKeys", "enableFastGeneration")
    )
    keys = [*listed(entries.get("foreignKeys")), *listed(sink.get("foreignKeys"))]
    config = _config(entries, reading)
    flags = _flags(config, entries, reading)
    # A validation file that is run by name is meant to run, whatever `application.conf` says.
    flags = flags if is_validation_file(root) else application.flags | flags
    suites = []
    if validates:
        known_sources = {key: it.mapping() for key, it in connections.items()}
        reader = Validations(found, known_sources | {it.source: it.connection for it in written})
        suites = _inline(written, found, reader) + _in_files(root, file, config, reader)
    if suites and not is_enabled(flags, "enableValidation"):
        reading.warn(
            flags["enableValidation"], '"enableValidation" is off, so nothing is validated'
        )
        suites = []
    if not is_enabled(flags, "enableGenerateData"):
        found = [replace(task, enabled=False) for task in found]
    shown = options_in(config.get("validation")).get("numSampleErrorRecords")
    return PlanSpec(
        name=name,
        tasks=tuple(found),
        foreign_keys=tuple(read_foreign_key(node, reading) for node in keys),
        seed=_seed(sink["seed"]) if "seed" in sink else None,
        locale=text(sink, "locale", "") or None,
        fail_on_error=is_enabled(flags, "enableFailOnError"),
        suites=tuple(suites),
        sample_failures=shown.count() if shown else PlanSpec(name="").sample_failures,
        warnings=tuple(reading.warnings),
        place=Place(file),
    )


def _inline(written: list[_Written], tasks: list[TaskSpec], reader: Validations) -> list[Suite]:
    suites: list[Suite] = []
    for one, task in zip(written, tasks, strict=True):
        nodes = listed(one.entries.get("steps"))
        for node, step in zip(nodes, task.steps, strict=True):
            if task.enabled and step.enabled:
                suites += reader.suites(node.get("validations"), one.source, step)
        if task.enabled:
            suites += reader.suites(one.entries.get("validations"), one.source)
    return suites


def _in_files(root: Node, file: str, config: Entries, reader: Validations) -> list[Suite]:
    if is_validation_file(root):
        return list(reader.in_file(root))
    folder = text(options_in(config.get("folders")), "validationFolderPath", "")
    named = [it for it in listed(root.get("validations")) if _is_name(it, root)]
    return [it for one in validation_files(named, file, folder) for it in reader.in_file(one)]


def _is_name(item: Node, root: Node) -> bool:
    """At the top of a task file, `validations` may also have the task's own."""
    return not (item.is_mapping and root.get("steps"))


def _seed(node: Node) -> int:
    if not re.fullmatch("-?[0-9]{1,40}", node.text()):
        raise node.expected("a whole number")
    return int(node.text())


def _config(top: Entries, reading: Reading) -> Entries:
    config: Entries = {}
    for node in top.get("configuration"), top.get("config"):
        found = reading.entries(
            node, ("flags", "folders", "validation"), _IDLE_CONFIG, is_open=True
        )
        for key, it in found.items():
            if key in config and it.is_mapping:
                found[key] = replace(it, content=config[key].mapping() | it.mapping())
        config |= found
    reading.entries(
        config.get("validation"), ("numSampleErrorRecords",), _all(config, "validation")
    )
    reading.entries(config.get("folders"), ("validationFolderPath",), _all(config, "folders"))
    return config


def _all(entries: Entries, key: str) -> list[str]:
    return list(options_in(entries.get(key)))


def _flags(config: Entries, top: Entries, reading: Reading) -> Entries:
    """The flags of `config` and of the top of the file, which win."""
    given = options_in(config.get("flags")) | options_in(top.get("flags"))
    flags = {key: it for key, it in given.items() if not it.is_null}
    for key, flag in flags.items():
        if key not in (*_FLAGS, *_ALWAYS_ON) and flag.flag():
            hint = "; use --report FILE.html" * (key == "enableSaveReports")
            reading.warn(
                flag, f"the flag {quoted(key)} is not supported, and takes no effect{hint}"
            )
    return flags


def _written_tasks(
    form: str, name: str, top: Entries, connections: Entries, reading: Reading
) -> list[_Written]:
    def connected(name: str, source: str, entries: Entries) -> _Written:
        node = entries.get("connection") or connections.get(source)
        if node and not node.is_mapping:
            if (named := node.text()) not in connections:
                fix = suggest(named, connections) if connections else 'add it to "connections"'
                raise node.error(f"there is no connection {quoted(named)}", fix)
            node, source = connections[named], source or named
        known = ("name", "type", "options", *BESIDE_OPTIONS)
        connection = reading.entries(node, known)
        return _Written(name, source or text(connection, "name", name), entries, connection)

    if form == "steps":
        own = dict(top)
        if node := own.get("validations"):
            own["validations"] = replace(node, content=[it for it in listed(node) if it.is_mapping])
        return [connected(name, text(top, "dataSourceName", ""), own)]
    found = []
    for node in listed(top.get(form)):
        entries = reading.entries(node, _TASK_KEYS, _IDLE)
        own_name = node.require("name").text()
        if form == "tasks":
            found.append(connected(own_name, text(entries, "dataSourceName", ""), entries))
        else:
            found.append(connected(f"{own_name}_task", own_name, entries))
    return found


def _task(written: _Written, file: str, reading: Reading) -> TaskSpec:
    entries, steps = written.entries, written.entries.get("steps")
    # A plan's task is in a file of its own, and the paths in it start there.
    file = steps.heading.file if steps and os.path.isfile(steps.heading.file) else file
    named = written.source if written.source != written.name or "dataSourceName" in entries else ""
    return TaskSpec(
        name=written.name,
        steps=tuple(
            read_step(it, written.connection, named, file, reading) for it in listed(steps)
        ),
        data_source=written.source,
        enabled=is_enabled(entries),
        transformation=transformation_in(entries, file),
        place=entries["name"].place if "name" in entries else Place(file),
    )


def _with_folders_apart(tasks: list[TaskSpec], reading: Reading) -> list[TaskSpec]:
    """Steps that inherit one folder, and do not just add to it, get a subfolder each."""
    heirs: dict[tuple[Place | None, str], list[StepSpec]] = {}
    for step in (step for task in tasks for step in task.steps if step.options.get("path")):
        heirs.setdefault((step.place_of("path"), str(step.options["path"])), []).append(step)

    def apart(step: StepSpec) -> StepSpec:
        path, place = str(step.options.get("path")), step.place_of("path")
        modes = [
            str(it.options.get("saveMode") or "append").lower()
            for it in heirs.get((place, path), ())
        ]
        if (
            step.type == "iceberg"
            or len(modes) < 2
            or set(modes) == {"append"}
            or format_of(path)
            or path == "-"
        ):
            return step
        own = os.path.join(path, re.sub(r"[/=]|^\.", "_", step.name))
        reading.warnings.append(
            f"{place}: steps share this folder, so {quoted(step.name)} has {own}"
        )
        return replace(step, options=step.options | {"path": own})

    return [replace(task, steps=tuple(map(apart, task.steps))) for task in tasks]

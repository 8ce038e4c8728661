"""rowlift's own form of pipeline file."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from rowlift.catalog.document import Node, keys_of, quoted, within
from rowlift.config.endpoints import read_endpoint
from rowlift.config.functions import STATE_KEYS, folder_of, read_function, read_model
from rowlift.config.limits import read_limits
from rowlift.config.routes import read_route
from rowlift.config.schemas import names_model, read_schema
from rowlift.config.sets import READERS, read_matching
from rowlift.model.errors import PipelineError
from rowlift.model.specs import (
    FieldRule,
    FieldsStep,
    FilterStep,
    JoinStep,
    Limits,
    PipelineSpec,
    ReadOptions,
    RecordStep,
    SchemaStep,
    Step,
    WriteOptions,
)
from rowlift.model.types import PYTHON_CLASSES

StepReader = Callable[[Node, str, str, Limits], Iterable[Step]]
"""Reads a step, given its node, its name, the pipeline's folder and its limits."""

_ACTIONS = ("schema", "filter", "fields", "transformer", "destination", "join", *READERS)
_RULE_KEYS = ("when", "new", "optional", "nulls", "returns")


def read_pipeline(root: Node, file: str) -> PipelineSpec:
    keys = [key for key in keys_of(PipelineSpec) if key != "route"]
    entries = root.mapping((*keys, "filter", "description", "version"))
    for key in "description", "version":
        if key in entries and not entries[key].is_null:
            entries[key].text()
    route = read_route(entries.get("filter"))
    enabled = entries["enabled"].flag() if "enabled" in entries else True
    spec = replace(assemble(root, file, entries.get("steps"), _step), route=route, enabled=enabled)
    every = entries.get("every")
    return replace(spec, every=_every(every, spec)) if every and not every.is_null else spec


def _every(node: Node, spec: PipelineSpec) -> int | None:
    if spec.input and spec.input.parameters.get("incremental") is False:
        # `--set input.incremental=false` asks for one full run.
        return None
    if not spec.is_incremental:
        cause = (
            "a pipeline on a schedule needs an incremental input, or it would repeat its records"
        )
        raise node.error(cause, "set input.incremental to true, or give a database a cursor")
    if not (spec.output or any(isinstance(it, RecordStep) and it.destination for it in spec.steps)):
        raise node.error("a pipeline on a schedule needs somewhere to write", "give it an output")
    return node.duration()


def assemble(root: Node, file: str, steps: Node | None, read_step: StepReader) -> PipelineSpec:
    """What all families share: a name, the endpoints, limits and a list of named steps."""
    folder, limits = folder_of(file), read_limits(root.get("limits"))
    source, sink = root.get("input"), root.get("output")
    source_endpoint = read_endpoint(source, ReadOptions, folder) if source else None
    sink_endpoint = read_endpoint(sink, WriteOptions, folder) if sink else None
    lowered = _steps(steps, read_step, folder, limits)
    name = _name(root) or os.path.splitext(os.path.basename(file))[0]
    return PipelineSpec(name, lowered, source_endpoint, sink_endpoint, limits)


def _steps(
    steps: Node | None, read_step: StepReader, folder: str, limits: Limits
) -> tuple[Step, ...]:
    lowered: list[Step] = []
    taken = {"input", "output"}
    for number, node in enumerate(steps.sequence() if steps and not steps.is_null else (), 1):
        given = _name(node)
        name = given or f"step {number}"
        # Counts and rejects are kept by the step's name, so no two may share one.
        while name in taken:
            name = f"{name} (step {number})"
        taken.add(name)
        with within(f"step {quoted(given) if given else number}"):
            lowered += read_step(node, name, folder, limits)
    return tuple(lowered)


def _name(node: Node) -> str | None:
    name = node.get("name")
    return name.text() if name and not name.is_null else None


def _step(node: Node, name: str, folder: str, limits: Limits) -> list[Step]:
    fix = f"give it one of {', '.join(_ACTIONS)}"
    if not node.is_mapping:
        raise node.expected("a mapping", fix)
    for key, entry in node.mapping().items():
        if key in _ACTIONS and entry.is_blank:
            raise entry.expected("a mapping", f"indent its lines further than {entry.label}")
    entries = node.mapping(("name", *_ACTIONS))
    actions = [key for key in entries if key != "name"]
    if not actions:
        raise node.error("it does nothing", fix)
    if len(actions) > 1 and set(actions) != {"transformer", "destination"}:
        raise PipelineError(
            f'"{actions[-1]}" cannot share a step with "{actions[0]}"',
            'start a new step by putting "- " before it',
            entries[actions[-1]].heading,
        )

    if "join" in entries:
        return [_join(entries["join"], name, folder, limits)]
    if actions[0] in READERS:
        return [READERS[actions[0]](entries[actions[0]], name, folder)]
    if "schema" in entries and names_model(entries["schema"]):
        return [RecordStep(name, read_model(entries["schema"], folder))]
    if "schema" in entries:
        return [SchemaStep(name, read_schema(entries["schema"], folder, limits))]
    if "filter" in entries:
        return [FilterStep(name, read_function(entries["filter"], folder, STATE_KEYS))]
    if "fields" in entries:
        fields = entries["fields"].mapping()
        return [FieldsStep(name, tuple(_rule(key, item, folder) for key, item in fields.items()))]
    transformer, destination = entries.get("transformer"), entries.get("destination")
    return [
        RecordStep(
            name,
            read_function(transformer, folder, STATE_KEYS) if transformer else None,
            read_endpoint(destination, WriteOptions, folder) if destination else None,
        )
    ]


def _join(node: Node, name: str, folder: str, limits: Limits) -> JoinStep:
    matching, other, steps = read_matching(node, name), node.require("with"), None
    if other.get("input") or other.get("steps"):
        other, steps = other.require("input"), other.mapping(("input", "steps")).get("steps")
    source = read_endpoint(other, ReadOptions, folder)
    if source.type == "file" and not source.parameters.get("path"):
        raise other.error("the join names no other input", "give it the path of a file")
    for key in "incremental", "cursor":
        if source.parameters.get(key):
            raise other.error("a join reads all of its other input in each run", f'remove "{key}"')
    return JoinStep(name, matching, source, _steps(steps, _step, folder, limits))


def _rule(name: str, node: Node, folder: str) -> FieldRule:
    function = read_function(node, folder, (*_RULE_KEYS, *STATE_KEYS))
    when, new, optional, nulls, returns = map(node.get, _RULE_KEYS)
    return FieldRule(
        name,
        function,
        when=read_function(when, folder) if when else None,
        new=new.flag() if new else False,
        optional=optional.flag() if optional else False,
        skip_nulls=nulls.choice(("skip", "pass")) == "skip" if nulls else False,
        returns=returns.choice([*PYTHON_CLASSES, "any"]) if returns else None,
        place=node.heading,
    )

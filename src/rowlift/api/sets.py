"""The builder's steps over many records, read as their YAML would be."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from rowlift.api.arguments import node_of
from rowlift.api.functions import Use
from rowlift.api.memory import MemorySource, held
from rowlift.config import sets
from rowlift.model.errors import PipelineError, Place
from rowlift.model.functions import Function
from rowlift.model.sets import AggregateStep
from rowlift.model.specs import Endpoint, JoinStep, Limits

Names = str | Sequence[str]


def step_of(kind: str, given: Any, name: str, place: Place) -> Any:
    return sets.READERS[kind](node_of(given, place, kind), name, ".")


def aggregate_of(
    by: Names,
    fields: Any,
    window: Any,
    name: str,
    place: Place,
    function: Callable[[Any], Function],
) -> AggregateStep:
    given = fields.items() if isinstance(fields, Mapping) else ()
    own = {key: function(it) for key, it in given if callable(it) or isinstance(it, Use)}
    keys = {"by": by, "fields": {} if fields is None else fields}
    node = node_of(keys if window is None else keys | {"window": window}, place, "aggregate")
    return sets.read_aggregate(node, name, ".", own)


def join_of(
    other: Any,
    keys: dict[str, Any],
    options: Mapping[str, Any],
    name: str,
    place: Place,
    source: Callable[[Any], Endpoint],
) -> JoinStep:
    """`source` takes the `options` for a file. Data in memory has none."""
    matching = sets.read_matching(node_of(keys, place, "join"), name)
    listed = other if isinstance(other, list | tuple) and other else [other]
    if all(isinstance(it, str | os.PathLike | Use) for it in listed):
        return JoinStep(name, matching, source(other))
    refuse_options(options, place)
    data = list(other) if hasattr(other, "__next__") else other
    held(data)
    return JoinStep(name, matching, Endpoint("memory"), open_source=partial(_in_memory, data))


def refuse_options(options: Mapping[str, Any], place: Place) -> None:
    for key in options:
        fix = "use one of on, take, missing, many, name; only a path takes the options of an input"
        raise PipelineError(f'unknown key "{key}"', fix, place)


def _in_memory(data: Any, limits: Limits) -> MemorySource:
    return MemorySource(held(data, to_file=True), limits)

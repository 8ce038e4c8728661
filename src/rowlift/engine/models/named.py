"""A class that a pipeline file names. Only a worker imports it, and tells what it declares."""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from rowlift.catalog import modules
from rowlift.engine.adapters import IDLE_FUNCTIONS
from rowlift.engine.models.classes import is_model, lowered, steps_of
from rowlift.engine.operations import Check, Map, Op
from rowlift.model.entity import Rule
from rowlift.model.errors import PipelineError, Place
from rowlift.model.functions import Function, Loaded, Named, Role
from rowlift.model.specs import SchemaStep


def _class_of(function: Function) -> tuple[Any, Place]:
    origin, place = function.origin, function.place
    assert isinstance(origin, Named) and place
    module = modules.import_named(origin.module, origin.folders, place)
    try:
        cls = attrgetter(origin.name)(module)
    except AttributeError:
        cls = None
    if not is_model(cls):
        cause = f'{origin.module} has no pydantic model, dataclass or TypedDict "{origin.name}"'
        raise PipelineError(cause, "check the name", place)
    return cls, place


def load_model(function: Function, role: Role) -> Loaded:
    """What validates the part of the class that its schema does not cover."""
    _, validator = lowered(*_class_of(function))
    if validator is None:
        return IDLE_FUNCTIONS[role]
    transformer, rule = validator.functions()
    return Loaded(transformer if role == "record" else rule)


def ops_of(name: str, function: Function) -> Iterator[Op]:
    """The operations that the builder would make of the class."""
    cls, place = _class_of(function)
    rest = replace(function, model="rest")
    for step in steps_of(
        cls, name, place, function.parallel, lambda _, __, options: replace(rest, **options)
    ):
        if isinstance(step, SchemaStep):
            # Even a rule that does nothing keeps the module among the files that are watched.
            rules = step.schema.root.rules or (Rule(rest, after_problems=True),)
            schema = replace(step.schema, root=replace(step.schema.root, rules=rules))
            yield Check(name, schema, tuple((it.function, it.function) for it in rules))
        else:
            assert step.transformer
            yield Map(name, step.transformer)

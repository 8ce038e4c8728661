"""Short ways to write and run a schema in a test."""

from functools import partial

import pytest

from rowlift.engine.blame import problems_of
from rowlift.model.entity import Entity, FieldDef, Rule, Schema
from rowlift.model.errors import Invalid
from rowlift.model.functions import Code, Function, Loaded
from rowlift.steps.schema import compile_schema, validate_schema


def entity(fields, **settings):
    return Entity(
        fields=tuple(FieldDef(name=name, **it) for name, it in fields.items()), **settings
    )


def schema(fields, entities=(), mode="both", **settings):
    return Schema(entity(fields, **settings), tuple(entities), mode)


def rule(expression, name=None):
    return Rule(Function(Code(f"lambda row: {expression}", "<rule>")), name)


def checks_of(declared, spellings=None):
    validate_schema(declared)
    return compile_schema(
        declared,
        spellings or {},
        lambda it: Loaded(eval(it.origin.source)),
        partial(problems_of, field=None),
    )


def converted(declared, row, spellings=None):
    checks_of(declared, spellings).record(row)
    return row


def problems(declared, row):
    with pytest.raises(Invalid) as raised:
        checks_of(declared).record(row)
    return raised.value.problems


def faults(declared, row):
    return [(problem.field, problem.code) for problem in problems(declared, row)]

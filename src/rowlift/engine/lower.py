"""From steps to operations, with every function and destination resolved."""

from __future__ import annotations

import os
from collections.abc import Iterator

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.engine.paths import path_of, split_path
from rowlift.engine.plan import (
    OUTPUT,
    Check,
    Emit,
    Keep,
    Map,
    Need,
    Op,
    Plan,
    Port,
    Set,
    functions_of,
)
from rowlift.model.entity import Rule
from rowlift.model.functions import Entry, Function
from rowlift.model.specs import FieldsStep, FilterStep, PipelineSpec, SchemaStep, Step


def lower(spec: PipelineSpec, catalog: Catalog, *, output: bool = True) -> Plan:
    """A plan that is not yet bound to an input. Runs no user code."""
    ports: list[Port] = []
    ops = [op for step in spec.steps for op in _ops(step, catalog, ports)]
    if output:
        ops.append(Emit(OUTPUT, len(ports)))
        ports.append(Port(OUTPUT))
    return Plan(
        run=os.urandom(8).hex(),
        ops=tuple(ops),
        ports=tuple(ports),
        needs=tuple(_needs(ops, catalog)),
    )


def _needs(ops: list[Op], catalog: Catalog) -> Iterator[Need]:
    for index, op in enumerate(ops):
        if isinstance(op, Set) and op.rule.optional:
            continue
        if isinstance(op, Set) and not op.rule.new:
            yield Need(index, op.rule.name, path_of(op.rule), op.rule.place, is_set=True)
        if isinstance(op, Keep) and op.field is not None:
            yield Need(index, op.field, (op.field,), op.function.place)
        for function, role in functions_of(op):
            for name in catalog.fields_read(function, role):
                yield Need(index, name, split_path(name), function.place)


def _ops(step: Step, catalog: Catalog, ports: list[Port]) -> Iterator[Op]:
    if isinstance(step, SchemaStep):
        yield _check(step, catalog)
    elif isinstance(step, FilterStep):
        function = catalog.resolve(step.function, "filter" if step.field is None else "condition")
        yield Keep(step.name, function, step.field)
    elif isinstance(step, FieldsStep):
        for rule in step.rules:
            function = catalog.resolve(rule.function, "field")
            when = catalog.resolve(rule.when, "condition") if rule.when else None
            yield Set(step.name, replace(rule, function=function, when=when))
    else:
        transformer = catalog.resolve(step.transformer, "record") if step.transformer else None
        if step.destination:
            taken = {OUTPUT, *(port.name for port in ports)}
            name = f"{step.name} ({len(ports) + 1})" if step.name in taken else step.name
            yield Emit(step.name, len(ports), transformer)
            ports.append(Port(name, catalog.resolve_endpoint(step.destination, "destination")))
        elif transformer:
            yield Map(step.name, transformer, step.when and catalog.resolve(step.when, "filter"))


def _check(step: SchemaStep, catalog: Catalog) -> Check:
    from rowlift.schema import nested_rules, rules_of

    def resolved(rules: tuple[Rule, ...]) -> tuple[tuple[Function, Function], ...]:
        return tuple((rule.function, catalog.resolve(rule.function, "filter")) for rule in rules)

    schema = step.schema
    rules = () if schema.mode == "convert" else rules_of(schema)
    return Check(step.name, schema, resolved(rules), resolved(nested_rules(schema)))


def versions_of(plan: Plan) -> list[str]:
    """The catalogue entries that the plan uses, each as `key@version`."""
    origins = [function.origin for op in plan.ops for function, _ in functions_of(op)]
    used = [f"{it.key}@{it.version}" for it in origins if isinstance(it, Entry)]
    used += [f"{it.endpoint.type}@{it.endpoint.version}" for it in plan.ports if it.endpoint]
    return list(dict.fromkeys(used))

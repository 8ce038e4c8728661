"""From steps to operations, with every function and destination resolved."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.engine.operations import Check, Emit, Join, Keep, Map, Op, Set, path_of
from rowlift.engine.plan import BATCH, OUTPUT, Need, Plan, Policy, Port
from rowlift.model.entity import Rule
from rowlift.model.errors import PipelineError
from rowlift.model.functions import MESSAGE_FIELDS, Entry, Function, Role
from rowlift.model.paths import EACH, split_path
from rowlift.model.specs import (
    Endpoint,
    FieldsStep,
    FilterStep,
    JoinStep,
    PipelineSpec,
    RecordStep,
    SchemaStep,
    Step,
)

_JOIN_CHUNK_BYTES = 2 << 20


def lower(
    spec: PipelineSpec,
    catalog: Catalog,
    policy: Policy = Policy(),  # noqa: B008
    *,
    output: Endpoint | bool = True,
) -> Plan:
    """A plan that is not yet prepared, nor bound to an input. Runs no user code.

    `output` says whether the records that leave the last step go anywhere and, if known, where.
    """
    ports: list[Port] = []
    ops: list[Op] = []
    for step in spec.steps:
        if isinstance(step, JoinStep):
            ops.append(_join(step, spec, catalog, policy))
        else:
            ops += _ops(step, catalog, ports)
    if spec.output and spec.output.type == BATCH:
        fix = 'write it as a step: "- destination: {type: batch}"'
        raise PipelineError("batch cannot be the output", fix, spec.output.place)
    if output:
        ops.append(Emit(OUTPUT, len(ports)))
        messages = output is not True and catalog.deals_in_messages(output, "destination")
        ports.append(Port(OUTPUT, messages=messages, encrypted=_encrypted(spec.output, catalog)))
    if policy.served:
        ports = [_served(port, spec, catalog) for port in ports]
    for op in ops:
        for function, role in op.functions:
            if function.calls:
                from rowlift.engine.waiting.checks import check_calls

                check_calls(op, function, role, catalog.entry_of(function, role))
    named = tuple(dict.fromkeys(_named(ops, catalog)))
    if not policy.call_out:
        ops = [replace(op, skipped=True) if op.calls_out else op for op in ops]
    return Plan(
        policy=policy,
        run=os.urandom(8).hex(),
        ops=tuple(ops),
        ports=tuple(ports),
        named=named,
        needs=tuple(it for it in named if not it.optional),
        name=spec.name,
        project=catalog.project.id,
        route=spec.route,
        concealed_key=(spec.input or Endpoint()).parameters.get("concealed_key", "reject"),
        limits=spec.limits,
    )


def _join(step: JoinStep, spec: PipelineSpec, catalog: Catalog, policy: Policy) -> Join:
    from rowlift.steps.sets.their_records import OtherSide

    limits = replace(spec.limits, chunk_bytes=min(spec.limits.chunk_bytes, _JOIN_CHUNK_BYTES))
    other = PipelineSpec(spec.name, step.steps, limits=limits, folder=spec.folder)
    own = Policy(timeout=policy.timeout, lift=policy.lift, call_out=policy.call_out)
    plan, opener = lower(other, catalog, own), step.open_source
    if len(plan.ports) > 1:
        cause = f'step "{step.name}": the steps under "with" cannot have a destination'
        raise PipelineError(cause, "remove it", step.matching.place)
    opener = opener or partial(catalog.open_source, catalog.resolve_endpoint(step.input, "source"))
    return Join(step.name, step.matching, OtherSide(plan, partial(opener, limits)))


def _served(port: Port, spec: PipelineSpec, catalog: Catalog) -> Port:
    endpoint = port.endpoint or catalog.resolve_endpoint(spec.output or Endpoint(), "destination")
    objects = not catalog.deals_in_messages(endpoint, "destination")
    return replace(port, endpoint=endpoint, origins=True, messages=True, objects=objects)


def has_output(spec: PipelineSpec) -> bool:
    """Whether the pipeline has an output. With no destination, it defaults to standard output."""
    delivers = any(isinstance(step, RecordStep) and step.destination for step in spec.steps)
    return spec.output is not None or not delivers


def _named(ops: list[Op], catalog: Catalog) -> Iterator[Need]:
    for index, op in enumerate(ops):
        optional = bool(op.rule and op.rule.optional)
        if op.rule:
            rule, path, conceals = op.rule, path_of(op.rule), op.rule.function.conceals
            if conceals or len(path) > 1 or not rule.new:
                yield Need(index, rule.name, path, rule.place, True, optional or rule.new, conceals)
        elif op.field is not None:
            yield Need(index, op.field, (op.field,), op.functions[0][0].place)
        for ours in op.matches_on:
            if ours.name not in MESSAGE_FIELDS:
                yield Need(index, ours.name, split_path(ours.name), ours.place)
        for name in op.key.fields if op.key else ():
            if name not in MESSAGE_FIELDS:
                yield Need(index, name, split_path(name), op.key.place if op.key else None)
        for function, role in op.functions:
            cache = function.calls and role != "payload" and function.calls.cache
            for name in cache.by or () if cache and not op.schema else ():
                if name not in MESSAGE_FIELDS:
                    yield Need(index, name, split_path(name), function.place, False, optional)
            if entry := catalog.entry_of(function, role):
                for name in catalog.fields_read(function, role):
                    path = split_path(name)
                    yield Need(index, name, path, function.place, False, optional or entry.optional)


def _encrypted(endpoint: Endpoint | None, catalog: Catalog) -> tuple[str, ...]:
    transformation = endpoint.transformation if endpoint else None
    if not (transformation and transformation.enabled):
        return ()
    entries = catalog.entries("transformation", transformation.class_name.rpartition(".")[2])
    concealing = (it for it in entries if it.conceals)
    return tuple(
        name for it in concealing for name in it.fields_named(it.use, transformation.options)
    )


def _ops(step: Step, catalog: Catalog, ports: list[Port]) -> Iterator[Op]:
    if isinstance(step, SchemaStep):
        yield _check(step, catalog)
    elif isinstance(step, FilterStep):
        function = catalog.resolve(step.function, "filter" if step.field is None else "condition")
        yield Keep(step.name, function, step.field)
    elif isinstance(step, FieldsStep):
        for rule in step.rules:
            function = catalog.resolve(rule.function, "field")
            entry = catalog.entry_of(function, "field")
            if entry and entry.edits and path_of(rule)[-1] is EACH:
                cause = f'step "{step.name}": {entry.key} works on a key, not on a list\'s elements'
                raise PipelineError(cause, f'write "{rule.name.rstrip("[]")}"', rule.place)
            when = catalog.resolve(rule.when, "condition") if rule.when else None
            yield Set(step.name, replace(rule, function=function, when=when))
    elif isinstance(step, RecordStep):
        yield from _record_ops(step, catalog, ports)
    elif not isinstance(step, JoinStep):
        from rowlift.engine.sets import lowered

        yield from lowered(step, catalog)


def _record_ops(step: RecordStep, catalog: Catalog, ports: list[Port]) -> Iterator[Op]:
    entry = catalog.payload_entry(step.transformer) if step.transformer and not step.when else None
    role: Role = "payload" if entry else "record"
    calls_out = bool(entry and entry.calls_out)
    transformer = catalog.resolve(step.transformer, role) if step.transformer else None
    if step.destination:
        endpoint = catalog.resolve_endpoint(step.destination, "destination")
        if endpoint.type == BATCH and transformer and not entry:
            cause = f'step "{step.name}": this transformer gives records, and batch splits arrays'
            fix = "remove batch: a function that returns a list fans out by itself"
            raise PipelineError(cause, fix, endpoint.place)
        taken = {OUTPUT, *(port.name for port in ports)}
        name = f"{step.name} ({len(ports) + 1})" if step.name in taken else step.name
        yield Emit(step.name, len(ports), transformer, role=role, calls_out=calls_out)
        messages = catalog.deals_in_messages(endpoint, "destination")
        ports.append(
            Port(name, endpoint, messages=messages, encrypted=_encrypted(endpoint, catalog))
        )
    elif transformer:
        when = step.when and catalog.resolve(step.when, "filter")
        keeps = _kept_by(transformer, role, catalog)
        yield Map(step.name, transformer, when, keeps, role=role, calls_out=calls_out)


def _kept_by(function: Function, role: Role, catalog: Catalog) -> tuple[str, ...] | None:
    entry, written = catalog.entry_of(function, role), function.parameters or {}
    if entry and entry.drops_others and entry.drops_others(written):
        return catalog.fields_read(function, role)
    return () if function.conceals else None


def _check(step: SchemaStep, catalog: Catalog) -> Check:
    from rowlift.steps.schema import nested_rules, rules_of

    def resolved(rules: tuple[Rule, ...]) -> tuple[tuple[Function, Function], ...]:
        return tuple((rule.function, catalog.resolve(rule.function, "filter")) for rule in rules)

    schema = step.schema
    rules = () if schema.mode == "convert" else rules_of(schema)
    return Check(step.name, schema, resolved(rules), resolved(nested_rules(schema)))


def versions_of(plan: Plan) -> list[str]:
    """The catalogue entries that the plan uses, each as `key@version`."""
    origins = [function.origin for op in plan.ops for function, _ in op.functions]
    used = [f"{it.key}@{it.version}" for it in origins if isinstance(it, Entry)]
    used += [f"{it.endpoint.type}@{it.endpoint.version}" for it in plan.ports if it.endpoint]
    return list(dict.fromkeys(used))

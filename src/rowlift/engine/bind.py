"""Fits a plan to one input: its header, its spellings and its types."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from rowlift.engine.paths import path_of, root_of, type_at
from rowlift.engine.plan import Check, Emit, Keep, Map, Op, Plan, Set, Traits
from rowlift.model.entity import Schema
from rowlift.model.errors import Place, RunError, nearest
from rowlift.model.flow import Sample, Shape, Wanted
from rowlift.model.functions import Entry, Loaded
from rowlift.model.specs import FieldRule
from rowlift.model.types import PYTHON_CLASSES, Type

if TYPE_CHECKING:
    from rowlift.schema import Checks

SPELLING_ROWS = 10_000

Reshape = Callable[[int, tuple[str, ...]], dict[str, str | None] | None]
"""Given an operation and its columns: each column after it, with the one that it was, if known."""


def wanted_by(plan: Plan) -> Wanted:
    names: list[str] = []
    positions: dict[int, str] = {}
    sample_rows = 0
    for op, traits in zip(plan.ops, plan.traits, strict=True):
        if isinstance(op, Check):
            from rowlift import schema

            names += schema.declared_types(op.schema)
            positions = schema.positions(op.schema) | positions
            sample_rows = SPELLING_ROWS if schema.needs_sample(op.schema) else sample_rows
        elif isinstance(op, Set):
            names += (op.rule.name, root_of(op.rule))
        elif isinstance(op, Keep) and op.field is not None:
            names.append(op.field)
        names += traits.names
    return Wanted(tuple(dict.fromkeys(names)), positions, sample_rows)


def bind(plan: Plan, sample: Sample, reshape: Reshape) -> Plan:
    """Raises RunError if the header lacks a field that the pipeline needs."""
    outline = _Outline(sample, reshape)
    ops: list[Op] = []
    ports = list(plan.ports)
    for index, (op, traits) in enumerate(zip(plan.ops, plan.traits, strict=True)):
        if isinstance(op, Emit):
            shape = outline.shape()
            if op.function:
                shape = replace(shape, fixed=False, computed=None)
            ports[op.port] = replace(ports[op.port], shape=shape)
        else:
            op = outline.follow(index, op, traits)
        ops.append(op)
    return replace(plan, ops=tuple(ops), ports=tuple(ports))


def missing_field(rule: FieldRule, cause: str, known: Iterable[str]) -> RunError:
    close = nearest(rule.name, known)
    fix = "add `new: true` to create it, or `optional: true` to let it be absent"
    return RunError(cause, f'did you mean "{close}"? If not, {fix}' if close else fix, rule.place)


class _Outline:
    """What is known of the records at one point in the pipeline."""

    def __init__(self, sample: Sample, reshape: Reshape) -> None:
        self.sample, self.reshape = sample, reshape
        self.columns = dict.fromkeys(sample.columns or ())
        self.fixed = sample.columns is not None
        self.types = dict(sample.types)
        self.written: set[str] = set()
        self.computed_anywhere = not sample.plain

    def shape(self) -> Shape:
        computed = None if self.computed_anywhere else frozenset(self.written)
        return Shape(tuple(self.columns), self.fixed, dict(self.types), computed)

    def follow(self, index: int, op: Set | Check | Keep | Map, traits: Traits) -> Op:
        if isinstance(op, Check):
            op = self._check(op)
        elif isinstance(op, Set):
            op = self._set(op)
        if traits.reshapes:
            self._reshape(index)
        return op

    def _check(self, op: Check) -> Check:
        from rowlift import schema

        declared = schema.declared_types(op.schema)
        for name in schema.required_names(op.schema) if op.schema.mode != "convert" else ():
            if self.fixed and name not in self.columns:
                raise self._missing_required(op, name)
        spellings = self.sample.spellings
        if spellings is None:
            rows = () if self.sample.stream else self.sample.rows
            spellings = schema.settle(op.schema, rows, self.written)
        checks = _checks_of(id(op.schema), _Unhashed(op.schema))
        if checks.extra_fields == "drop":
            self.columns = {name: None for name in self.columns if name in declared}
        for check in checks.fields:
            if check.fill_absent or self.sample.columns is None:
                self.columns.setdefault(check.name)
        for name, kind in declared.items():
            # A file's own type, such as a timestamp's unit, says more than the schema's word.
            if name not in self.types or not _refines(self.types[name], kind):
                self.types[name] = kind
        self.written.update(name for name, kind in declared.items() if kind.kind != "string")
        return replace(op, spellings=spellings)

    def _missing_required(self, op: Check, name: str) -> RunError:
        close = nearest(name, self.columns)
        header = ", ".join(list(self.columns)[:20])
        return RunError(
            f'step "{op.step}" requires the field "{name}", which the header lacks',
            f'did you mean "{close}"?' if close else f"use a name from the header: {header}",
            Place(self.sample.source),
        )

    def _set(self, op: Set) -> Set:
        rule = op.rule
        name = rule.name if rule.name in self.columns else root_of(rule)
        if self.fixed and name not in self.columns and not (rule.new or rule.optional):
            cause = f'step "{op.step}": {self.sample.source} has no field "{rule.name}"'
            raise missing_field(rule, cause, self.columns)
        if rule.new:
            # A path through a list creates nothing in a record that lacks the list.
            self.fixed &= name in self.columns or None not in path_of(rule)
            self.columns.setdefault(name)
        elif self.fixed and name == rule.name:
            # The header has vouched for it, so nothing is left to check as records arrive.
            op = replace(op, rule=replace(rule, optional=True))
        self.written.update((name, rule.name))
        declared = type_at(self.types, rule)
        expect = rule.returns or (declared.kind if declared else None)
        if rule.returns == "any":
            self.types.pop(rule.name, None)
        elif rule.returns and name == rule.name and (not declared or declared.kind != expect):
            self.types[name] = Type(rule.returns)
        exempt = isinstance(rule.function.origin, Entry) and not rule.returns
        return replace(op, expect=expect if expect in PYTHON_CLASSES and not exempt else None)

    def _reshape(self, index: int) -> None:
        after = self.reshape(index, tuple(self.columns | dict.fromkeys(self.types)))
        if after is None:
            self.fixed, self.computed_anywhere = False, True
            return
        real = {new: old for new, old in after.items() if old is None or old in self.columns}
        self.types = {new: self.types[old] for new, old in after.items() if old in self.types}
        self.written.update(new for new, old in after.items() if new != old)
        self.columns = dict.fromkeys(real)
        self.computed_anywhere |= self.sample.columns is None


def _refines(known: Type, declared: Type) -> bool:
    return known.kind == declared.kind and declared == Type(declared.kind)


class _Unhashed(Struct, frozen=True):
    """Keeps a schema alive in a cache whose key is its identity."""

    schema: Schema

    def __hash__(self) -> int:
        return 0


@lru_cache(maxsize=32)
def _checks_of(identity: int, held: _Unhashed) -> Checks:
    """Compiling takes longer than a small input does, so many such inputs share the work."""
    from rowlift.schema import compile_schema

    return compile_schema(held.schema, {}, _not_loaded)


def _not_loaded(function: object) -> Loaded:
    """Stands in for the rules of nested records, since user code loads only in workers."""
    return Loaded(bool)

"""Fits a plan to one input: its header, its spellings and its types."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from rowlift.engine.operations import Check, Collect, Emit, Join, Op, Set, Windowed, path_of
from rowlift.engine.plan import Need, Plan, Traits
from rowlift.model.entity import FieldDef
from rowlift.model.errors import Place, RunError, nearest
from rowlift.model.flow import Sample, Shape, Wanted
from rowlift.model.functions import Entry
from rowlift.model.names import slip_for
from rowlift.model.paths import EACH, Path, first_keys, root_of, split_path
from rowlift.model.specs import FieldRule
from rowlift.model.types import PYTHON_CLASSES, Row, Type

SPELLING_ROWS = 10_000
_NAME_ROWS = 1000
_SAFE_IN_JSON = {"string", "char", "byte", "short", "int", "long", "big_integer", "boolean", "date"}

_Answer = TypeVar("_Answer")
Reshape = Callable[[int, tuple[str, ...]], dict[str, str | None] | None]
"""Maps each column after an operation to the column that it came from, where that is known."""
_Settle = Callable[[Sequence[Row]], dict[str, str]]
_Reading = tuple[Callable[[Sequence[Row]], Any], Any]
"""A question that was put to a sample's rows, and the answer."""


def wanted_by(plan: Plan) -> Wanted:
    names: list[str] = []
    fields: list[FieldDef] = []
    types: dict[str, Type] = {}
    positions: dict[int, str] = {}
    sample_rows = 0
    for op, traits in zip(plan.ops, plan.traits, strict=True):
        if isinstance(op, Check):
            from rowlift.steps import schema

            declared = schema.declared_types(op.schema)
            names += (it for name in declared for it in (name, root_of(name)))
            types = declared | types
            for field in schema.fields_of(op.schema):
                fields += [field, *(replace(field, name=it) for it in field.aliases)]
                names += field.aliases
                types = dict.fromkeys(field.aliases, declared[field.name]) | types
            positions = schema.positions(op.schema) | positions
            sample_rows = SPELLING_ROWS if schema.needs_sample(op.schema) else sample_rows
        elif isinstance(op, Set):
            names += (op.rule.name, _root_of(op.rule))
            sample_rows = max(sample_rows, _NAME_ROWS * _may_be_a_typo(op.rule))
        names += traits.names
    names += (name for need in plan.named for name in (need.name, need.path[0]) if name)
    distinct = tuple(dict.fromkeys(names))
    return Wanted(distinct, positions, sample_rows, tuple(fields), tuple(types.items()))


def bind(plan: Plan, sample: Sample, reshape: Reshape) -> Plan:
    """Fit the plan to an input. Raises RunError if the header lacks a field that it needs."""
    return _bind(plan, sample, reshape)[0]


class Binder:
    """Binds a plan to each input, and cheaply reuses its last work for inputs that are alike.

    A caller that runs one plan many times keeps its binder from run to run.
    """

    def __init__(self) -> None:
        self._wanted: tuple[Plan, Wanted] | None = None
        self._last: tuple[tuple[Plan, Sample], Plan, list[_Reading]] | None = None

    def wanted_by(self, plan: Plan) -> Wanted:
        if not self._wanted or self._wanted[0] != plan:
            self._wanted = plan, wanted_by(plan)
        return self._wanted[1]

    def bind(self, plan: Plan, sample: Sample, reshape: Reshape) -> Plan:
        given = plan, replace(sample, source="", rows=(), first_line=1, skipped=0, size=None)
        if self._last:
            last, bound, readings = self._last
            if last == given and all(read(sample.rows) == found for read, found in readings):
                return bound
        bound, readings = _bind(plan, sample, reshape)
        self._last = given, bound, readings
        return bound


def _bind(plan: Plan, sample: Sample, reshape: Reshape) -> tuple[Plan, list[_Reading]]:
    _refuse_endless_wait(plan, sample)
    plan = replace(plan, messages=sample.messages, endless=sample.endless)
    if sample.messages:
        # Devices send what they have, so no sample proves a spelling.
        sample = replace(sample, stream=True, rows=(), plain=False)
    splits = any(map(plan.splits, range(len(plan.ops))))
    outline = _Outline(sample, reshape)
    outline.reshaped = plan.start > 0
    ops = list(plan.ops[: plan.start])
    ports = list(plan.ports)
    needs: list[Need] = []
    for index, (op, traits) in enumerate(zip(plan.ops, plan.traits, strict=True)):
        if index < plan.start:
            continue
        needs += [it for it in plan.needs if it.op == index and not outline.settles(plan, it)]
        if isinstance(op, Emit):
            shape = outline.shape()
            if op.on_payload:
                shape = Shape()
            elif op.function or splits:
                shape = replace(shape, fixed=False, computed=None, written=None)
            shape = replace(shape, most_columns=plan.limits.columns)
            ports[op.port] = replace(ports[op.port], shape=shape)
        else:
            op = outline.follow(index, op, traits)
        ops.append(op)
    return replace(plan, ops=tuple(ops), ports=tuple(ports), needs=tuple(needs)), outline.readings


def _refuse_endless_wait(plan: Plan, sample: Sample) -> None:
    if any(op.collects or op.keeps_open for op in plan.ops):
        from rowlift.engine.sets import refuse_endless

        refuse_endless(plan, sample)
    for index, (op, traits) in enumerate(zip(plan.ops, plan.traits, strict=True)):
        returning = any(map(plan.splits, range(index, len(plan.ops))))
        if traits.observes and (sample.endless or returning):
            why = "this input never ends" if sample.endless else "batch sends more after it"
            raise RunError(
                f'step "{op.step}" must see every record before it passes one, and {why}',
                "keep the first of each instead",
                op.functions[0][0].place,
            )


def missing_field(plan: Plan, need: Need, cause: str, known: Iterable[str]) -> RunError:
    close = nearest(need.name, known)
    fix = "check the name"
    if need.conceals:
        fix = "check the name, or add `optional: true` to let it be absent"
    elif need.is_set:
        fix = "add `new: true` to create it, or `optional: true` to let it be absent"
    fix = f'did you mean "{close}"? If not, {fix}' if close else fix
    return RunError(f'step "{plan.ops[need.op].step}": {cause}', fix, need.place)


class _Outline:
    """What is known of the records at one point in the pipeline."""

    def __init__(self, sample: Sample, reshape: Reshape) -> None:
        self.sample, self.reshape = sample, reshape
        self.columns = dict.fromkeys(sample.columns or ())
        self.fixed = sample.columns is not None
        self.types = dict(sample.types)
        self.certain = set(sample.types)
        """The fields whose type no function has had a chance to change."""
        self.merged_by: str | None = None
        """The last step that made new records of the input's."""
        self.written: set[str] = set()
        self.reshaped = False
        self.computed: set[str] | None = set() if sample.plain else None
        self.within: dict[str, frozenset[tuple[str, ...]]] = {}
        self.readings: list[_Reading] = []

    def _ask(self, question: Callable[[Sequence[Row]], _Answer]) -> _Answer:
        """Query the sample's rows. All reads go through here, so that `Binder` can repeat them."""
        answer = question(self.sample.rows)
        self.readings.append((question, answer))
        return answer

    def shape(self) -> Shape:
        computed = None if self.computed is None else frozenset(self.computed)
        shape = Shape(
            tuple(self.columns), self.fixed, dict(self.types), computed, dict(self.within)
        )
        return shape if self.reshaped else replace(shape, written=frozenset(self.written))

    def settles(self, plan: Plan, need: Need) -> bool:
        """Whether the header shows that every record has the field.

        Raises if it lacks the field.
        """
        if self.fixed and self.columns.keys().isdisjoint(first_keys(need.path)):
            made = self.merged_by and f'the result of "{self.merged_by}"'
            cause = f'{made or self.sample.source} has no field "{need.name}"'
            raise missing_field(plan, need, cause, self.columns)
        return self.fixed and need.name in self.columns

    def _wrote(self, name: str, kind: str | None, inner: Path = ()) -> None:
        """Note a write to a field: of the kind `kind`, if that is certain, at the path `inner`."""
        self.written.add(name)
        if self.computed is None or kind in _SAFE_IN_JSON:
            return
        parts = self.within.pop(name, None) if name in self.computed else frozenset()
        if parts is not None and inner and EACH not in inner:
            self.within[name] = parts | {cast(tuple[str, ...], inner)}
        self.computed.add(name)

    def follow(self, index: int, op: Op, traits: Traits) -> Op:
        if isinstance(op, Join):
            from rowlift.engine.sets import follow_join

            return follow_join(self, op)
        if isinstance(op, Collect | Windowed):
            from rowlift.engine.sets import follow

            return follow(self, op)
        if isinstance(op, Check):
            op = self._check(op)
        elif isinstance(op, Set):
            op = self._set(op)
            self.certain = {it for it in self.certain if root_of(it) != _root_of(op.rule)}
            self.certain.discard(op.rule.name)
        elif op.kind != "filter":
            self.certain = set()
        if op.on_payload:
            self.columns, self.types = {}, {}
            self.fixed, self.reshaped, self.computed = False, True, None
        elif traits.reshapes:
            self._reshape(index)
        return op

    def _check(self, op: Check) -> Check:
        from rowlift.steps import schema

        declared = schema.declared_types(op.schema)
        self._rename(schema.root_aliases(op.schema))
        for name in schema.required_names(op.schema):
            if self.fixed and not self._may_have(name):
                raise self._missing_required(op, name)
        spellings = self.sample.spellings
        if spellings is None:
            settle = partial(schema.settle, op.schema, exclude=frozenset(self.written))
            spellings = settle(()) if self.sample.stream else self._ask(_sparing(settle, op))
        paths = [name for name in declared if len(split_path(name)) > 1]
        flat = tuple(
            it for it in paths if it in self.columns or (self.fixed and not self._may_have(it))
        )
        keys = (name for name in declared if name not in paths)
        known = self.columns if self.sample.columns is not None else [*self.columns, *keys]
        columns = dict.fromkeys(schema.columns_after(op.schema, known, flat))
        nested = set(paths).difference(flat)
        absent = tuple(it for it in declared if self.fixed and not (it in columns or it in nested))
        for name in absent:
            self._refuse_misspelt(op, name, declared)
        self.columns = columns
        self.certain.update(declared)
        for name, kind in declared.items():
            # A file's own type, such as a timestamp's unit, says more than the schema's word.
            if name not in self.types or not _refines(self.types[name], kind):
                self.types[name] = kind
            if kind.kind != "string":
                self._wrote(name, kind.kind)
            for key in first_keys(split_path(name)) if name in nested else ():
                self._wrote(key, None)
        return replace(op, spellings=spellings, absent=absent, flat=flat)

    def _rename(self, aliases: dict[str, str]) -> None:
        from rowlift.steps.schema.aliases import renamed

        if aliases:
            self.columns, self.types = renamed(aliases, self.columns), renamed(aliases, self.types)
        for alias, name in aliases.items():
            if alias in self.written:
                self._wrote(name, None)

    def _may_have(self, name: str) -> bool:
        return not self.columns.keys().isdisjoint(first_keys(split_path(name)))

    def _refuse_misspelt(self, op: Check, name: str, declared: Collection[str]) -> None:
        """Raise if an optional field is absent but the header has a likely misspelling of it."""
        close = slip_for(name, (it for it in self.columns if it not in declared))
        if close:
            raise RunError(
                f'step "{op.step}" declares "{name}", which the header lacks, but not "{close}"',
                f'rename the field to "{close}" or, if they are different fields, declare both',
                Place(self.sample.source),
            )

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
        name = rule.name if rule.name in self.columns else _root_of(rule)
        if _may_be_a_typo(rule):
            self._refuse_near_miss(op)
        if rule.new:
            # A path through a list creates nothing in a record that lacks the list.
            self.fixed &= name in self.columns or None not in path_of(rule)
            self.columns.setdefault(name)
        declared = _type_at(self.types, rule)
        expect = rule.returns or (declared.kind if declared else None)
        if rule.returns == "any":
            self.types.pop(rule.name, None)
        elif rule.returns and name == rule.name and (not declared or declared.kind != expect):
            self.types[name] = Type(rule.returns)
        exempt = isinstance(rule.function.origin, Entry) and not rule.returns
        expect = expect if expect in PYTHON_CLASSES and not exempt else None
        self._wrote(rule.name, expect)
        if name != rule.name:
            self._wrote(name, expect, path_of(rule)[1:])
        return replace(op, expect=expect)

    def _refuse_near_miss(self, op: Set) -> None:
        known = self._ask(lambda rows: set[str]().union(*rows)).union(self.columns)
        if (name := op.rule.name) in known or not (close := slip_for(name, known - self.written)):
            return
        raise RunError(
            f'step "{op.step}": {self.sample.source} has no field "{name}", but has "{close}"',
            f'rename it to "{close}" or, to create it, use new-field in an earlier step',
            op.rule.place,
        )

    def _reshape(self, index: int) -> None:
        after = self.reshape(index, tuple(self.columns | dict.fromkeys(self.types)))
        self.reshaped, self.computed, self.certain = True, None, set()
        if after is None:
            self.fixed = False
            return
        real = {new: old for new, old in after.items() if old is None or old in self.columns}
        self.types = {new: self.types[old] for new, old in after.items() if old in self.types}
        self.written.update(new for new, old in after.items() if new != old)
        self.columns = dict.fromkeys(real)


def _sparing(settle: _Settle, op: Check) -> _Settle:
    """Wrap `settle` to skip parsing a sample whose raw text shows no spelling to settle."""
    from rowlift.io.formats.text_table import UnsplitRows
    from rowlift.steps import schema

    if not schema.needs_sample(op.schema) or (forms := schema.usual_forms(op.schema)) is None:
        return settle
    return lambda it: {} if isinstance(it, UnsplitRows) and it.surely_have(forms) else settle(it)


def _root_of(rule: FieldRule) -> str:
    return rule.name if rule.literal else root_of(rule.name)


def _type_at(types: dict[str, Type], rule: FieldRule) -> Type | None:
    if rule.name in types:
        return types[rule.name]
    found: Type | None = Type("record", fields=tuple(types.items()))
    for key in path_of(rule):
        if found is not None:
            found = found.item if key is EACH else dict(found.fields).get(key)
    return found


def _refines(known: Type, declared: Type) -> bool:
    return known.kind == declared.kind and declared == Type(declared.kind)


def _may_be_a_typo(rule: FieldRule) -> bool:
    """Whether a new field may be a typo. DataCater's code creates fields without declaring them."""
    origin = rule.function.origin
    return (
        rule.new and rule.literal and not (isinstance(origin, Entry) and origin.key == "new-field")
    )

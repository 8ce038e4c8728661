"""Compiles a schema into the check of a whole record, and a function for each of its fields."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import cached_property, partial
from typing import Any

from msgspec import Struct

from rowlift.model.entity import Entity, FieldDef, Rule, Schema
from rowlift.model.errors import Invalid, Problem, TwoReadings
from rowlift.model.functions import Function, Loaded, truth
from rowlift.model.lookalikes import Lookalikes
from rowlift.model.paths import (
    Path,
    Trail,
    find,
    first_keys,
    only,
    paths_in,
    root_of,
    spell,
    split_path,
)
from rowlift.model.spelling.faults import Ambiguous, Unfit
from rowlift.model.types import Row
from rowlift.steps.schema.aliases import aliases_of, rename
from rowlift.steps.schema.containers import as_array, as_record
from rowlift.steps.schema.entities import (
    Entities,
    ExtraFields,
    extra_fields_of,
    fills_absent,
    is_array,
    kind_of,
)
from rowlift.steps.schema.scalars import Scalar, unfit
from rowlift.steps.schema.shortcuts import shortcuts
from rowlift.steps.schema.source import Namespace, indented

Problems = tuple[Problem, ...]


class Contents(Struct, frozen=True):
    """What a record or an array is checked for, apart from being one."""

    minds_null: bool
    record: Callable[[], Checks | None] = lambda: None
    """Gives a record's checks. They are compiled on demand, since an entity may hold itself."""
    element: FieldCheck | None = None
    least: int | None = None
    most: int | None = None


class FieldCheck(Struct, frozen=True):
    name: str
    convert: Callable[[Any, Row], Any]
    """Gives the converted value, or raises where `Checks.record` would. Changes nothing."""
    fill_absent: bool
    """Whether an absent field is converted as a null, and stored."""
    contents: Contents | None = None


class Checks(Struct, frozen=True):
    record: Callable[[Row], None]
    """Converts and validates in place. Raises Invalid, or RunError for an ambiguous value."""
    fields: tuple[FieldCheck, ...]
    extra_fields: ExtraFields
    by_key: Callable[[Collection[str]], bool]
    """Whether `fields` do all that `record` would, for records with these keys."""
    aliases: dict[str, str]


Load = Callable[[Function], Loaded]
Blame = Callable[[Exception], Iterable[Problem]]


def compile_schema(
    schema: Schema,
    spellings: Mapping[str, str],
    load: Load,
    blame: Blame,
    *,
    flat: Collection[str] = (),
    slips: bool = False,
) -> Checks:
    """`spellings` come from `settle`. `load` gives the rules, and `blame` words their errors.

    `flat` names are no paths. With `slips`, a key that is nearly an absent field's is a problem.
    """
    compiler = Compiler(schema, spellings, load, blame, slips)
    return CompiledRecord(compiler, compiler.entities.root, "", flat).checks


class Compiler:
    def __init__(
        self,
        schema: Schema,
        spellings: Mapping[str, str],
        load: Load,
        blame: Blame,
        slips: bool = False,
    ) -> None:
        self.mode, self.spellings, self.load, self.blame = schema.mode, spellings, load, blame
        self.slips = slips
        self.converts, self.validates = schema.mode != "validate", schema.mode != "convert"
        self.entities = Entities(schema)
        self.names = Namespace()
        self._records: dict[tuple[int, str | None], CompiledRecord] = {}

    def nested(self, entity: Entity, prefix: str | None) -> CompiledRecord:
        """The check for a nested entity.

        Uses of it that have no settled spelling share one check.
        """
        if prefix is not None and not any(path.startswith(prefix) for path in self.spellings):
            prefix = None
        if (id(entity), prefix) not in self._records:
            self._records[id(entity), prefix] = CompiledRecord(self, entity, prefix)
        return self._records[id(entity), prefix]


class CompiledField:
    def __init__(
        self, compiler: Compiler, field: FieldDef, prefix: str | None, add_missing: bool = False
    ) -> None:
        self._compiler, self._field, self.name = compiler, field, field.name
        self._path = None if prefix is None else prefix + field.name
        self._step = field.name + ("[]" if is_array(field) else "")
        self._inner_prefix = None if prefix is None else f"{prefix}{self._step}."
        self.required = field.required and compiler.validates
        self._refuses_null_elements = not field.null_elements and compiler.validates
        self._default = field.default if compiler.converts else None
        self._minds_null = self.required or self._default is not None
        self.fill_absent = fills_absent(field, add_missing, compiler.mode)
        self._scalar: Scalar | None = None
        self._single: Callable[[Any], Any] = self._record
        if kind_of(field) != "record":
            spelling = None if self._path is None else compiler.spellings.get(self._path)
            self._scalar = Scalar(field, compiler.names, compiler.mode, spelling)
            self._single = self._scalar.check
        self._flat = None if is_array(field) else self._scalar
        self._whole = self._array if is_array(field) else self._single

    @cached_property
    def default(self) -> Any:
        written = self._default
        if self._scalar is None:
            return self._whole(written)
        if self._flat:
            return self._flat.setting(written)
        return self._array(list(map(self._scalar.setting, as_array(written, self._field) or ())))

    def convert(self, value: Any, row: Row | None = None) -> Any:
        if (value := self._whole(value)) is not None:
            return value
        if self._default is not None:
            return self.default if self._flat else deepcopy(self.default)
        if self.required:
            raise Invalid.because("required", f"{self.name} is required")
        return None

    def _record(self, value: Any) -> Row | None:
        try:
            record = as_record(value, self._field, self._compiler.converts)
        except Unfit as error:
            raise unfit(self.name, error, value) from None
        if record is not None and self._nested:
            record = dict(record)
            try:
                self._nested.check(record)
            except TwoReadings as error:
                raise error.within(self._step) from None
        return record

    @cached_property
    def _nested(self) -> CompiledRecord | None:
        """The nested record's check.

        It is compiled on first use, since an entity may hold itself.
        """
        entity = self._compiler.entities.of(self._field)
        return self._compiler.nested(entity, self._inner_prefix) if entity else None

    def _array(self, value: Any) -> list[Any] | None:
        try:
            elements = as_array(value, self._field, self._compiler.converts)
        except Unfit as error:
            raise unfit(self.name, error, value) from None
        if elements is None:
            return None
        converted, problems = [], self._count_problems(len(elements))
        for index, element in enumerate(elements):
            try:
                converted.append(self._element(element))
            except Invalid as invalid:
                problems += invalid.under(f"[{index}]")
        if problems:
            raise Invalid(*problems)
        return converted

    def _element(self, value: Any, row: Row | None = None) -> Any:
        if (value := self._single(value)) is None and self._refuses_null_elements:
            raise Invalid.because("required", f"{self.name} has a null element")
        return value

    def _count_problems(self, count: int) -> list[Problem]:
        least, most = self._field.min_elements, self._field.max_elements
        if not self._compiler.validates:
            return []
        if least is not None and count < least:
            code, cause = "min_elements", f"too few elements; expected at least {least}"
        elif most is not None and count > most:
            code, cause = "max_elements", f"too many elements; expected at most {most}"
        else:
            return []
        return [Problem(None, code, f"{self.name} has {cause}, found {count}")]

    def update(self, row: Row) -> Problems:
        """Convert the field in a record, handling every case that the inline fast path does not."""
        return self._update_at(row, self.name, self.name)

    def update_along(self, path: Path, declared: Collection[str], row: Row) -> Problems:
        """Convert a field whose name is a path."""
        try:
            found = find(row, path, copy=True)
            strays = [problem for _, problem in found.strays_except(declared)]
            if self.fill_absent and not strays:
                found = find(row, path, create=True)
        except Invalid as invalid:
            strays = list(invalid.problems)
        if strays:
            return (Problem(self.name, strays[0].code, strays[0].message),)
        updated = (self._update_at(holder, key, spell(trail)) for holder, key, trail in found.slots)
        return tuple(problem for problems in updated for problem in problems)

    def _update_at(self, holder: Any, key: Any, where: str) -> Problems:
        try:
            holder[key] = self.convert(holder.get(key) if type(key) is str else holder[key])
        except Invalid as invalid:
            return tuple(invalid.under(where))
        except Ambiguous as error:
            raise TwoReadings.of(self.name, str(error), error.fix) from None
        return ()

    def inline(self) -> list[str]:
        """Statements that deal with an ordinary `value` at once, and leave the rest to `update`."""
        key = repr(self.name)
        thorough = f"problems += {self._compiler.names.constant(self.update)}(row)"
        branches: list[tuple[str, list[str]]] = []
        if scalar := self._flat:
            fails = " or ".join(filter(None, (scalar.is_sentinel, scalar.fails)))
            for applies, result in shortcuts(scalar):
                if result is None:
                    body = [f"if {fails}: {thorough}" if fails else "pass"]
                elif fails:
                    body = [f"value = {result}", f"if {fails}: raise ValueError"]
                    body.append(f"row[{key}] = value")
                else:
                    body = [f"row[{key}] = {result}"]
                if result is not None:
                    body = ["try:", *indented(body), "except ValueError:", f"    {thorough}"]
                branches.append((applies, body))
        left = f"value is not None or {key} not in row" if self.fill_absent else "value is not None"
        branches.append(("True" if self._minds_null else left, [thorough]))
        lines = []
        for number, (applies, body) in enumerate(branches):
            lines += [f"{'elif' if number else 'if'} {applies}:", *indented(body)]
        return lines

    def for_columns(self) -> FieldCheck:
        if self._flat:
            default = () if self._default is None else (self.default,)
            convert = self._liftable(self._flat, self.required, *default)
            return FieldCheck(self.name, convert, self.fill_absent)
        if is_array(field := self._field):
            counts = (field.min_elements, field.max_elements) if self._compiler.validates else ()
            contents = Contents(self._minds_null, lambda: None, self._for_elements(), *counts)
        else:
            contents = Contents(self._minds_null, self._record_checks)
        return FieldCheck(self.name, self.convert, self.fill_absent, contents)

    def _for_elements(self) -> FieldCheck:
        required = self._refuses_null_elements
        if self._scalar:
            return FieldCheck(self.name, self._liftable(self._scalar, required), False)
        return FieldCheck(self.name, self._element, False, Contents(required, self._record_checks))

    def _record_checks(self) -> Checks | None:
        return self._nested.checks if self._nested else None

    def _liftable(self, scalar: Scalar, required: bool, *default: Any) -> Callable[[Any, Row], Any]:
        """The conversion of one flat value, as straight-line source."""
        names = self._compiler.names
        if default:
            on_null = f"return {names.constant(*default)}"
        else:
            on_null = "raise Unfit('is required')" if required else "return None"
        lines = list(scalar.reading)
        if scalar.fails or required or default:
            lines += ["if value is None:", f"    {on_null}"]
        if scalar.fails:
            lines += [f"if {scalar.fails}:", "    raise Unfit('breaks a constraint')"]
        return names.function("convert", "value, row", [*lines, "return value"])


class CompiledRecord:
    def __init__(
        self, compiler: Compiler, entity: Entity, prefix: str | None, flat: Collection[str] = ()
    ) -> None:
        """`prefix` starts the paths of its fields in the spellings, and is empty at the top."""
        self.fields = [
            CompiledField(compiler, it, prefix, entity.add_missing) for it in entity.fields
        ]
        self._declared = frozenset(field.name for field in entity.fields)
        paths = {it.name: split_path(it.name) for it in self.fields if it.name not in flat}
        self._paths = {name: path for name, path in paths.items() if len(path) > 1}
        keys = [(name,) for name in self._declared]
        self._lookalikes = Lookalikes(keys, self._declared, slips=compiler.slips)
        self.extra_fields = extra_fields_of(entity, compiler.mode)
        constant = compiler.names.constant
        self.aliases = aliases_of(entity)
        lines = ["problems = ()"]
        if self.aliases:
            lines.append(f"if not {constant(frozenset(self.aliases).isdisjoint)}(row):")
            lines.append(f"    problems = {constant(partial(rename, self.aliases))}(row)")
        lines += self._fetching(sparse := constant([]))
        if self.extra_fields != "reject":
            unrelated = constant(self._lookalikes.unrelated.issuperset)
            lines.append(f"if {sparse} and not {unrelated}(row):")
            lines.append(f"    problems += {constant(self._misnamed)}(row)")
        for number, field in enumerate(self.fields):
            by_key = [f"value = value_{number}", *field.inline()]
            if path := self._paths.get(field.name):
                along = constant(partial(field.update_along, path, self._declared))
                lines += [f"if {field.name!r} in row:", *indented(by_key), "else:"]
                lines.append(f"    problems += {along}(row)")
            else:
                lines += by_key
        if self.extra_fields != "keep":
            handle = self._drop if self.extra_fields == "drop" else self._refuse
            lines.append(f"if not {constant(self._declared.issuperset)}(row):")
            lines.append(f"    problems += {constant(handle)}(row)")
        for number, rule in enumerate(entity.rules, 1):
            if compiler.validates:
                obey = partial(_obey, rule, number, compiler.load(rule.function), compiler.blame)
                lines.append(f"problems += {constant(obey)}(row, problems)")
        lines += ["if problems:", f"    raise {constant(Invalid)}(*problems)"]
        self.check: Callable[[Row], None] = compiler.names.function("record", "row", lines)

    @cached_property
    def checks(self) -> Checks:
        fields = tuple(it.for_columns() for it in self.fields)
        return Checks(self.check, fields, self.extra_fields, self.by_key, self.aliases)

    def _fetching(self, sparse: str) -> list[str]:
        """Source that reads the fields, by indexing until a record lacks one, then by `get`."""
        keys = [(f"value_{number}", repr(field.name)) for number, field in enumerate(self.fields)]
        if not keys:
            return []
        by_index = ["try:", *(f"    {name} = row[{key}]" for name, key in keys)]
        by_get = [f"{name} = row.get({key})" for name, key in keys]
        giving_up = ["except KeyError:", f"    {sparse}.append(True)", *indented(by_get)]
        return [f"if {sparse}:", *indented(by_get), "else:", *indented(by_index + giving_up)]

    def by_key(self, keys: Collection[str]) -> bool:
        absent = self._declared.difference(keys)
        alike = absent and self._lookalikes.alike(dict.fromkeys(keys))
        return not alike and absent.isdisjoint(self._paths) and self.aliases.keys().isdisjoint(keys)

    def _misnamed(self, row: Row) -> Problems:
        """Report keys that misspell an optional field, which would otherwise go unchecked."""
        problems = []
        for field in self.fields if self._lookalikes.alike(row) else ():
            if not (field.name in row or field.required or field.name in self._paths):
                strays = find(row, (field.name,)).strays_except(self._declared)
                if problem := strays[0][1] if strays else self._lookalikes.slip_in(row, field.name):
                    problems.append(Problem(field.name, problem.code, problem.message))
        return tuple(problems)

    def _declared_part(self, row: Row) -> Row:
        trails: list[Trail] = [(name,) for name in row if name in self._declared]
        for path in self._paths.values():
            # Text that blocks the path has already been reported by the field's own check.
            with suppress(Invalid):
                found = find(row, path)
                trails += [trail for _, _, trail in found.slots] + found.ends
        kept: Row = only(row, trails)
        roots = {key for path in self._paths.values() for key in first_keys(path)}
        emptied: Row = {name: {} for name in roots if isinstance(row.get(name), dict)}
        return emptied | kept

    def _drop(self, row: Row) -> Problems:
        kept = self._declared_part(row) if self._paths else {}
        for name in row.keys() - self._declared:
            if name in kept:
                row[name] = kept[name]
            else:
                del row[name]
        return ()

    def _refuse(self, row: Row) -> Problems:
        if self._paths:
            known = set(paths_in(self._declared_part(row)))
            names = [it for it in dict.fromkeys(paths_in(row)) if it not in known]
        else:
            names = [str(name) for name in row if name not in self._declared]
        if not names:
            return ()
        absent = (it.name for it in self.fields if it.name not in row)
        missing = ", ".join(name for name in absent if name not in self._paths)
        also = f"is missing field(s) [{missing}] and " if missing else ""
        cause = f"Record {also}has unexpected field(s) [{', '.join(names)}]"
        return (Problem(None, "extra_fields", cause),)


def _obey(
    rule: Rule, number: int, loaded: Loaded, blame: Blame, row: Row, earlier: Problems
) -> Problems:
    try:
        if (rule.after_problems and not earlier) or truth(loaded.call(row, *loaded.extra)):
            return ()
    except Exception as error:
        if rule.after_problems:
            failed = {None, *(it.field and root_of(it.field) for it in earlier)}
            found = blame(error) if isinstance(error, Invalid) else ()
            return tuple(it for it in found if (it.field and root_of(it.field)) not in failed)
        problems = tuple(blame(error))
        # A rule may fail because a value could not be converted, which is reported already.
        return problems if isinstance(error, Invalid) or not earlier else ()
    name = rule.name or f"rule {number}"
    return (Problem(None, "rule", f"Record failed validation rule, expected: {name}"),)

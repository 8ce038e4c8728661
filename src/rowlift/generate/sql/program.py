"""A step's `sql` fields as DuckDB expressions, in the order that they can be computed."""

from __future__ import annotations

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import count

from msgspec import Struct
from msgspec.structs import replace

from rowlift.generate.sql.casts import cast
from rowlift.generate.sql.database import check_expression
from rowlift.generate.sql.parsing import parse
from rowlift.generate.sql.scope import DRAW, KEY, NOW, ROW, Scope, walk
from rowlift.generate.sql.translation import translate
from rowlift.generate.sql.values import (
    Path,
    Value,
    duckdb_type,
    each,
    identifier,
    member,
    members,
    pack,
    typed,
    unless_null,
)
from rowlift.model.errors import PipelineError
from rowlift.model.tasks import FieldSpec
from rowlift.model.types import Type


class Assignment(Struct, frozen=True):
    path: Path
    field: FieldSpec
    target: Path
    """What the expression replaces: the field, or the outermost array or map that holds it."""
    expression: str
    columns: dict[str, Path]
    needs: tuple[Path, ...]
    gives: Type
    """The expression's own type, before it is cast to the field's."""


_programs: dict[str, list[Assignment]] = {}
_MOST_PROGRAMS = 64


def program_of(fields: Sequence[FieldSpec]) -> list[Assignment]:
    # Specs hold dicts, so they cannot be hashed, and a worker may get a new copy with each block.
    key = repr(tuple(fields))
    if (program := _programs.get(key)) is None:
        if len(_programs) >= _MOST_PROGRAMS:
            _programs.clear()
        program = _programs[key] = _ordered(fields)
    return program


def _ordered(fields: Sequence[FieldSpec]) -> list[Assignment]:
    computed = {path: field for path, field in walk(fields) if field.sql is not None}
    assignments = {}
    for path, field in computed.items():
        try:
            assignments[path] = _assignment(fields, path, computed)
        except PipelineError as error:
            raise _about(path, field, error.cause, error.fix or "rewrite it") from None
        except RecursionError:
            raise _about(path, field, "it is nested too deeply", "split it into fields") from None
    sorter = TopologicalSorter({path: it.needs for path, it in assignments.items()})
    try:
        return [assignments[path] for path in sorter.static_order()]
    except CycleError as error:
        cycle = error.args[1][::-1]
        cause = f"it depends on itself: {' -> '.join('.'.join(path) for path in cycle)}"
        fix = "compute it from other fields; one with `omit: true` is not written"
        raise _about(cycle[0], computed[cycle[0]], cause, fix) from None


def _about(path: Path, field: FieldSpec, cause: str, fix: str) -> PipelineError:
    return PipelineError(f'the sql of "{".".join(path)}": {cause}', fix, field.place_of("sql"))


def _assignment(
    fields: Sequence[FieldSpec], path: Path, computed: dict[Path, FieldSpec]
) -> Assignment:
    field = computed[path]
    seed = str(field.options.get("seed", ""))
    scope = Scope(fields, path, {}, set(), set(), count(), seed=seed)
    depth, holder = 1, _named(fields, path[0])
    while depth < len(path) and holder.type.kind == "record":
        depth, holder = depth + 1, _named(holder.children, path[depth])
    given_types: list[Type] = []
    result = _replaced(scope.column(path[:depth], holder.type), depth, field, scope, given_types)
    used = {it.sql: at for at, it in scope.columns.items() if it.sql in result.sql}
    given = (ROW, DRAW, KEY, NOW, *scope.columns.values())
    check_expression(result.sql, {it.sql: duckdb_type(it.type) for it in given})
    needs = tuple(
        other
        for other in computed
        if other in scope.read or any(other[: len(it)] == it for it in scope.read_whole)
    )
    return Assignment(path, field, path[:depth], result.sql, used, needs, given_types[0])


def _named(fields: Sequence[FieldSpec], name: str) -> FieldSpec:
    return next(field for field in fields if field.name == name)


def _replaced(value: Value, depth: int, field: FieldSpec, scope: Scope, gives: list[Type]) -> Value:
    """`value`, which is `depth` names along the field's path, with the field filled in."""
    if depth == len(scope.path):
        names = {path[-1].lower() for path, _ in walk(scope.fields)}
        result = translate(parse(field.sql or "", names), scope)
        gives.append(result.type)
        try:
            return cast(result, field.type, "fail")
        except PipelineError as error:
            raise PipelineError(error.cause, error.fix or "change the field's type") from None
    here = scope.path[:depth]

    def updated(struct: Value) -> Value:
        name, type = next(it for it in struct.type.fields if it[0] == scope.path[depth])
        new = _replaced(member(struct, name, type), depth + 1, field, scope, gives)
        return Value(f"struct_update({struct.sql}, {identifier(name)} := {new.sql})", value.type)

    def within(element: Value, position: Value) -> Value:
        current = {here: replace(element, origin=here)}
        inner = replace(scope.inside(position, {}), elements=scope.elements | current)
        return _replaced(element, depth, field, inner, gives)

    def entry(pair: Value, position: Value) -> Value:
        key, item = members(pair)
        return pack([("key", key), ("value", within(item, position))])

    if value.type.kind == "record":
        return unless_null(value, updated)
    return typed(each(value, entry if value.type.kind == "map" else within), value.type)

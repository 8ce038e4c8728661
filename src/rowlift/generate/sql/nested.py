"""Functions on arrays, maps and structs."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct

from rowlift.generate.sql.casts import cast, unified, wider
from rowlift.generate.sql.values import (
    BOOLEAN,
    INT,
    LONG,
    NULL,
    STRING,
    Value,
    array_of,
    constant,
    describe,
    each,
    element_type,
    fill,
    listed,
    members,
    pack,
    shared,
    typed,
    variable,
)
from rowlift.model.errors import PipelineError
from rowlift.model.types import Type


class Lambda(Struct, frozen=True):
    parameters: int
    body: Callable[..., Value]
    """Takes the element's position, which makes its random draws distinct, then the arguments."""

    def on(self, element: Value, position: Value) -> Value:
        index = [fill("($0 - 1)::INTEGER", INT, position)] if self.parameters > 1 else []
        return self.body(position, element, *index)


def condition(value: Value) -> Value:
    if value.type.kind not in ("boolean", "null"):
        raise PipelineError(f"a condition must be boolean, not {describe(value.type)}")
    return cast(value, BOOLEAN)


def array(*elements: Value) -> Value:
    alike = unified(*elements)
    type = array_of(alike[0].type if alike else NULL)
    return typed(fill("[$0]", type, listed(alike)), type)


def named_struct(name: Value, value: Value, *more: Value) -> Value:
    return pack([(constant(it, "a member's name"), its) for it, its in _pairs(name, value, *more)])


def map_of(key: Value, value: Value, *more: Value) -> Value:
    keys, values = zip(*_pairs(key, value, *more), strict=True)
    return map_from_arrays(array(*keys), array(*values))


def _pairs(*values: Value) -> list[tuple[Value, Value]]:
    if len(values) % 2:
        raise PipelineError("the last name has no value")
    return list(zip(values[::2], values[1::2], strict=True))


def map_from_arrays(keys: Value, values: Value) -> Value:
    type = Type("map", item=element_type(values.type), key=element_type(keys.type))
    return fill("map_entries(map($0, $1))", type, keys, values)


def map_side(side: int, entries: Value) -> Value:
    if entries.type.kind != "map":
        raise PipelineError(f"a map is needed, not {describe(entries.type)}")
    return each(entries, lambda entry, _: members(entry)[side])


def subscript(container: Value, index: Value) -> Value:
    """`container[index]`, which counts from 0 and is null outside the array."""
    if container.type.kind == "map":
        return element_at(container, index)
    template = "$0[CASE WHEN $1 >= 0 THEN $1 + 1 END]"
    return fill(template, element_type(container.type), container, cast(index, LONG))


def element_at(container: Value, index: Value) -> Value:
    """Spark's `element_at`, which counts from 1, or backwards from -1."""
    type = container.type
    if type.kind == "map":
        key = cast(index, type.key or STRING)
        template = "list_filter($0, lambda entry: entry.key = $1)[1].value"
        return fill(template, type.item or STRING, container, key)
    template = "$0[if($1 = 0, error('element_at counts from 1, and was given 0'), $1)]"
    return fill(template, element_type(type), container, cast(index, LONG))


def array_size(container: Value) -> Value:
    element_type(container.type)
    return fill("len($0)::INTEGER", INT, container)


def size(container: Value) -> Value:
    return fill("coalesce($0, -1)", INT, array_size(container))


def sort_array(elements: Value, ascending: Value | None = None) -> Value:
    element_type(elements.type)
    rising = not ascending or constant(condition(ascending), "the order") == "true"
    order = "'ASC', 'NULLS FIRST'" if rising else "'DESC', 'NULLS LAST'"
    return fill(f"list_sort($0, {order})", elements.type, elements)


def with_element(template: str, type: Type | None, elements: Value, element: Value) -> Value:
    """Fill a template with an array and an element. With no `type`, it gives the array's type."""
    item = wider(element_type(elements.type), element.type)
    return fill(
        template, type or array_of(item), cast(elements, array_of(item)), cast(element, item)
    )


def array_join(elements: Value, separator: Value, for_null: Value | None = None) -> Value:
    texts = cast(elements, array_of(STRING))
    if for_null:
        texts = each(texts, lambda it, _: fill("coalesce($0, $1)", STRING, it, for_null))
    return fill("if($0 IS NULL, NULL, concat_ws($1, $0))", STRING, texts, cast(separator, STRING))


def flatten(arrays: Value) -> Value:
    template = "if(list_count($0) = len($0), flatten($0), NULL)"
    return fill(template, array_of(element_type(element_type(arrays.type))), arrays)


def sequence(start: Value, stop: Value, step: Value | None = None) -> Value:
    return shared(lambda first, last: _sequence(first, last, step), start, stop)


def _sequence(start: Value, stop: Value, step: Value | None) -> Value:
    type = wider(start.type, stop.type)
    if type.kind == "date" and step is None:
        days = sequence(Value("0", INT), fill("$1 - $0", INT, start, stop))
        return each(days, lambda day, _: fill("$0 + $1", type, start, day))
    stride = cast(step, LONG) if step else fill("if($0 <= $1, 1, -1)", LONG, start, stop)
    return typed(fill("generate_series($0, $1, $2)", type, start, stop, stride), array_of(type))


def transform(elements: Value, function: Lambda) -> Value:
    return each(elements, function.on)


def filter_by(elements: Value, function: Lambda) -> Value:
    kept = each(elements, lambda it, at: condition(function.on(it, at)), by="list_filter")
    return Value(kept.sql, elements.type)


def any_is(wanted: str, elements: Value, function: Lambda) -> Value:
    """`exists` looks for true and `forall` for false. Failing that, a null makes either null."""
    answers = each(elements, lambda it, at: condition(function.on(it, at)))
    template = (
        f"CASE WHEN list_contains($0, {wanted}) THEN {wanted}"
        f" WHEN list_count($0) = len($0) THEN NOT {wanted} END"
    )
    return fill(template, BOOLEAN, answers)


def aggregate(elements: Value, start: Value, merge: Lambda, finish: Lambda | None = None) -> Value:
    element, position = variable(element_type(elements.type), elements.origin), variable(LONG)
    # Spark demands a start of the result's type. Here a plain 0 can start a sum of any numbers.
    type = wider(start.type, merge.body(position, variable(start.type), element).type)
    if type.kind == "decimal":
        type = Type("decimal", precision=38, scale=type.scale)
    total = variable(type)
    body = cast(merge.body(position, total, element), type)
    sql = f"list_reduce($0, lambda {total.sql}, {element.sql}, {position.sql}: $1, $2)"
    result = typed(fill(sql, type, elements, body, cast(start, type)), type)
    return shared(lambda it: finish.body(Value("0"), it), result) if finish else result

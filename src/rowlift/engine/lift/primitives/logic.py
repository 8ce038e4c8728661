"""Truth, identity, classes, and equality between values of different kinds."""

import operator
from collections.abc import Callable
from functools import partial
from types import NoneType, UnionType
from typing import Any, NoReturn, get_args

import polars as pl

from rowlift.engine.lift.containers import Container, Items, Record, View, thawed
from rowlift.engine.lift.dispatch import UNFOLDED, apply, is_plain, truth
from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.expressions import boolean
from rowlift.engine.lift.iteration import fixed_items
from rowlift.engine.lift.masks import Mask, any_of, both, either, mask_of, opposite
from rowlift.engine.lift.registry import PLAIN, Bools, plain, primitive, pure
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.values import Const, Objects, Value, Vec

Examined = Const | Vec | Container | View
"""Any value, once it has been split by class."""

_APART = (str, NoneType, list, tuple, dict, bytes)
"""Classes whose instances equal those of no other built-in class."""

plain(UnionType)
pure(issubclass, callable, operator.itemgetter)
UNFOLDED.update((operator.is_, isinstance, type))


@primitive(bool)
def same_truth(rows: Rows, flags: Bools, /) -> pl.Series:
    return flags


@primitive(bool)
def has_parts(rows: Rows, container: Items | Record | View, /) -> Value:
    if isinstance(container, Items):
        return boolean(any_of(mask for mask, _ in container.entries))
    record = container.record if isinstance(container, View) else container
    return boolean(any_of(slot.present for slot in record.slots))


@primitive(bool)
def object_is_true(rows: Rows, thing: object, /) -> bool:
    if hasattr(type(thing), "__bool__") or hasattr(type(thing), "__len__"):
        raise NoForm(f"the truth of a {type(thing).__name__} may change")
    return True


@primitive(operator.not_)
def negation(rows: Rows, value: Value, /) -> Value:
    return boolean(opposite(truth(rows, value)))


@primitive(operator.is_)
def identical(rows: Rows, left: Value, right: Value, /) -> Value:
    return boolean(
        any_of(
            both(both(left_mask, right_mask), _identical(first, second))
            for left_mask, first in rows.split(left)
            for right_mask, second in rows.split(right)
        )
    )


def _identical(first: Value, second: Value) -> Mask:
    if first.kind is not second.kind:
        return False
    if first.kind is bool:
        left, right = (
            part.series if isinstance(part, Vec) else _raw(part) for part in (first, second)
        )
        return mask_of(left == right)
    own = [part for part in (first, second) if isinstance(part, Container)]
    if own and first.kind is not tuple and not any(part.locked for part in own):
        return first is second
    if isinstance(first, Const) and isinstance(second, Const):
        # Where equal values may or may not be one object, only Python knows.
        return first.value is second.value if _has_identity(first, second) else _unknown(first)
    return _unknown(first)


def _has_identity(first: Const, second: Const) -> bool:
    return first.value is second.value or first.kind not in (*PLAIN, tuple, frozenset)


def _unknown(first: Value) -> NoReturn:
    raise NoForm(f"`is` between two {first.kind.__name__} values depends on where they are stored")


def _raw(value: Value) -> Any:
    assert isinstance(value, Const)
    return value.value


@primitive(type)
def class_of(rows: Rows, value: Examined | Objects, /) -> Value:
    return Const(value.kind)


@primitive(isinstance)
def is_instance(rows: Rows, value: Value, classes: object, /) -> Value:
    if not _are_ordinary(classes):
        raise NoForm("isinstance() is lifted only with ordinary classes")
    cases = rows.split(value)
    return boolean(any_of(mask for mask, part in cases if issubclass(part.kind, classes)))  # type: ignore[arg-type]


def _are_ordinary(classes: object) -> bool:
    if isinstance(classes, tuple | UnionType):
        return all(map(_are_ordinary, classes if isinstance(classes, tuple) else get_args(classes)))
    return isinstance(classes, type) and type(classes).__module__ in ("builtins", "abc", "enum")


def _register_equality(key: Any, finish: Callable[[Mask], Mask]) -> None:
    @primitive(key)
    def equal(rows: Rows, left: Examined, right: Examined, /) -> Value:
        return boolean(finish(_equal(rows, left, right)))


def _equal(rows: Rows, left: Value, right: Value) -> Mask:
    ordinary = all(not isinstance(part, Const) or is_plain(part.value) for part in (left, right))
    if ordinary and left.kind is not right.kind and (left.kind in _APART or right.kind in _APART):
        return False
    if ordinary and left.kind is right.kind and left.kind in (list, tuple):
        known = [items for part in (left, right) if (items := _items(rows, part)) is not None]
        if known:
            return _equal_items(rows, left, right, len(known[0]))
    raise NoForm(f"comparing {left.kind.__name__} with {right.kind.__name__} has no lifted form")


def _items(rows: Rows, value: Value) -> Any:
    return value.fixed(rows) if isinstance(value, Items) else getattr(value, "value", None)


def _equal_items(rows: Rows, left: Value, right: Value, size: int) -> Mask:
    def same_at(at: int) -> Mask:
        pair = [apply(rows, operator.getitem, side, at) for side in (left, right)]
        return same(rows, *pair)

    equal = truth(rows, apply(rows, operator.eq, apply(rows, len, left), apply(rows, len, right)))
    for at in range(size):
        found = rows.within(equal, partial(same_at, at))
        equal = both(equal, False if found is None else found)
    return equal


def same(rows: Rows, left: Value, right: Value) -> Mask:
    """Equality as containers test it, for which one NaN object equals itself."""
    nan: list[Mask] = []
    for side in (left, right):
        nan.append(False)
        for mask, part in rows.split(side):
            if part.kind is float:
                flags = part.series.is_nan() if isinstance(part, Vec) else _raw(part) != _raw(part)
                nan[-1] = either(nan[-1], both(mask, mask_of(flags)))
    rows.doubt(both(*nan))
    return truth(rows, apply(rows, operator.eq, left, right))


_register_equality(operator.eq, lambda mask: mask)
_register_equality(operator.ne, opposite)


def _ordering(compare: Callable[[Any, Any], bool]) -> None:
    @primitive(compare)
    def compare_in_turn(rows: Rows, left: Items | Const, right: Items | Const, /) -> Value:
        sides = [thawed(left), thawed(right)]
        if left.kind is not right.kind or left.kind not in (list, tuple):
            raise NoForm(
                f"comparing {left.kind.__name__} with {right.kind.__name__} has no lifted form"
            )
        first, second = (fixed_items(rows, side) for side in sides)
        return _in_order(rows, compare, first, second)


def _in_order(
    rows: Rows, compare: Callable[[Any, Any], bool], first: list[Value], second: list[Value]
) -> Value:
    if not first or not second:
        return Const(compare(len(first), len(second)))
    tied = same(rows, first[0], second[0])
    decide = partial(apply, rows, compare, first[0], second[0])
    rest = partial(_in_order, rows, compare, first[1:], second[1:])
    return rows.cases([(opposite(tied), decide), (tied, rest)])


for _compare in (operator.lt, operator.le, operator.gt, operator.ge):
    _ordering(_compare)

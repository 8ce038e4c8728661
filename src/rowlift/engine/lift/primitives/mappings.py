"""The row, and dicts that a function builds."""

import operator
from collections.abc import Callable
from functools import partial
from types import MappingProxyType
from typing import Any

from rowlift.engine.lift.containers import Container, Items, Record, View, record_of
from rowlift.engine.lift.dispatch import CHANGING, UNFOLDED, apply, is_plain, truth
from rowlift.engine.lift.errors import NoForm
from rowlift.engine.lift.expressions import boolean, key_of
from rowlift.engine.lift.iteration import Lazy, steps, unpack
from rowlift.engine.lift.masks import any_of, opposite, without
from rowlift.engine.lift.registry import Texts, primitive, pure
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.values import NONE, Const, Value, Vec, choose

Key = Const | Items
_NOTHING = Const(())
_MAX_TRIED = 32

CHANGING.update((operator.setitem, operator.delitem, dict.pop, dict.update))
CHANGING.update((dict.setdefault, dict.clear))
UNFOLDED.update((dict, dict.copy))
pure(dict.fromkeys, MappingProxyType.get, MappingProxyType.items, MappingProxyType.keys)


@primitive(operator.getitem)
def read(rows: Rows, record: Record, key: Key, /) -> Value:
    name = key_of(rows, key)
    rows.fail(opposite(record.has(name)), KeyError)
    return record.get(name)


@primitive(dict.get)
def read_or_default(rows: Rows, record: Record, key: Key, default: Value = NONE, /) -> Value:
    name = key_of(rows, key)
    present = record.has(name)
    return choose([(present, record.get(name)), (opposite(present), default)])


@primitive(operator.contains)
def has_key(rows: Rows, record: Record, key: Key, /) -> Value:
    return boolean(record.has(key_of(rows, key)))


def _by_varying_key(key: Any, otherwise: Callable[..., Value]) -> None:
    @primitive(key)
    def try_each_key(rows: Rows, record: Record, sought: Texts, /, *default: Value) -> Value:
        names = [name for name in dict.fromkeys(it.key for it in record.slots) if type(name) is str]
        if len(names) > _MAX_TRIED or len(default) > (key is dict.get):
            raise NoForm("a key that differs from row to row has no lifted form")
        masks = [truth(rows, apply(rows, operator.eq, sought, name)) for name in names]
        arms = [partial(apply, rows, key, record, name, *default) for name in names]
        unknown = opposite(any_of(masks)), partial(otherwise, rows, *default)
        return rows.cases([*zip(masks, arms, strict=True), unknown])


_by_varying_key(operator.getitem, lambda rows: rows.stop(KeyError))
_by_varying_key(dict.get, lambda rows, default=NONE: default)
_by_varying_key(operator.contains, lambda rows: Const(False))


@primitive(operator.setitem)
def write(rows: Rows, record: Record, key: Key | Vec, value: Value, /) -> None:
    record.put(key_of(rows, key), value, rows.active)


@primitive(operator.delitem)
def delete(rows: Rows, record: Record, key: Key, /) -> None:
    pop(rows, record, key)


@primitive(dict.pop)
def pop(rows: Rows, record: Record, key: Key, *default: Value) -> Value:
    value = read_or_default(rows, record, key, *default) if default else read(rows, record, key)
    record.remove(key_of(rows, key), rows.active)
    return value


@primitive(dict.setdefault)
def set_default(rows: Rows, record: Record, key: Key, default: Value = NONE, /) -> Value:
    name = key_of(rows, key)
    if (lacking := without(rows.active, record.has(name))) is not False:
        record.put(name, default, lacking)
    return record.get(name)


@primitive(dict.clear)
def clear(rows: Rows, record: Record, /) -> None:
    for slot in record.slots:
        record.remove(slot.key, rows.active)


@primitive(dict.update)
def update(
    rows: Rows,
    record: Record,
    other: Const | Container | View | Lazy = _NOTHING,
    /,
    **named: Value,
) -> None:
    def put_pair(pair: Value) -> None:
        key, value = unpack(rows, pair, 2, None)
        record.put(key_of(rows, key), value, rows.active)

    if isinstance(other, Const) and other.kind in (dict, MappingProxyType):
        if not all(map(is_plain, other.value)):
            raise NoForm("a dict with such keys has no lifted form")
        other = record_of(other.value)
    if isinstance(other, Record):
        record.update(other, rows.active)
    else:
        for mask, pair in steps(rows, other):
            rows.within(mask, partial(put_pair, pair))
    record.update(record_of(named), rows.active)


@primitive(dict)
def build(rows: Rows, *other: Const | Container | View | Lazy, **named: Value) -> Value:
    if len(other) == 1 and isinstance(other[0], Record) and not named:
        return other[0].copy()
    update(rows, record := Record(), *other, **named)
    return record


@primitive(dict.copy)
def copy(rows: Rows, record: Const | Record, /) -> Value:
    return build(rows, record)


@primitive(operator.or_)
def union(rows: Rows, left: Const | Record, right: Const | Record, /) -> Value:
    if left.kind is not dict or right.kind is not dict:
        raise NoForm(f"| has no lifted form for {left.kind.__name__} and {right.kind.__name__}")
    record = build(rows, left)
    assert isinstance(record, Record)
    update(rows, record, right)
    return record


def _view(part: str) -> None:
    @primitive((dict, part))
    def view(rows: Rows, record: Record, /) -> Value:
        return View(record, part)


for _part in ("keys", "values", "items"):
    _view(_part)

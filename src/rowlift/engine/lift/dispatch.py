"""Applies a pure operation to values: in Python if they are constants, else by a primitive."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from inspect import Parameter
from itertools import product
from types import (
    BuiltinFunctionType,
    FunctionType,
    MappingProxyType,
    MethodDescriptorType,
    MethodType,
    NoneType,
    WrapperDescriptorType,
)
from typing import Any

import polars as pl

from rowlift.engine.lift import library
from rowlift.engine.lift.containers import Container, freeze, rearrange
from rowlift.engine.lift.errors import Dead, NoForm, NotLiftable
from rowlift.engine.lift.masks import Mask, all_of, any_of, both, count, mask_of
from rowlift.engine.lift.registry import FALLBACKS, PLAIN, PRIMITIVES, PURE, Form, Primitive
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.tape import Tape
from rowlift.engine.lift.texts import Taped
from rowlift.engine.lift.values import (
    Const,
    Listed,
    Mixed,
    Objects,
    Stored,
    Value,
    Vec,
    series_of,
    value_of,
)
from rowlift.io.formats.json.codec import Number
from rowlift.model.errors import Place

SYMBOLS: dict[Any, str] = {
    operator.add: "+",
    operator.sub: "-",
    operator.mul: "*",
    operator.truediv: "/",
    operator.floordiv: "//",
    operator.mod: "%",
    operator.pow: "**",
    operator.and_: "&",
    operator.or_: "|",
    operator.xor: "^",
    operator.lshift: "<<",
    operator.rshift: ">>",
    operator.neg: "-",
    operator.pos: "+",
    operator.invert: "~",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
    operator.is_: "is",
    operator.contains: "in",
    operator.getitem: "[]",
}
PURE.update(SYMBOLS)

CHANGING: set[Any] = set()
"""Primitives that change their first argument, which must be a container the function owns."""
UNFOLDED: set[Any] = set()
"""Primitives that take constants too, because a copy or an iterator would give a wrong answer."""

COLLECTIONS = (
    tuple,
    list,
    set,
    frozenset,
    dict,
    MappingProxyType,
    *map(type, ({}.keys(), {}.values(), {}.items())),
)
_LOOKUPS = {operator.getitem, dict.get, dict.keys, dict.values, dict.items, len, bool}
_REFUSE_NONE = set(SYMBOLS) - {operator.eq, operator.ne, operator.is_, operator.contains}
_REFUSE_NONE -= {operator.getitem, operator.mod}
_FORGET_SPELLING = {*SYMBOLS, abs, bool, float, int, round} - {operator.is_}
"""On numbers, these treat a fraction from JSON that keeps its spelling, like 12.50, as a float."""
_NUMBERS = (Number, float, int, bool)
_CALLABLES = (
    *(type, FunctionType, BuiltinFunctionType, MethodType, type(cache(len))),
    *(MethodDescriptorType, WrapperDescriptorType),
)
_MISS = object()
_SPARSE = 0.4
"""Below this share of active rows, work on text is done on those rows alone."""


def apply(rows: Rows, key: Any, /, *arguments: Any, **keywords: Any) -> Value:
    """`key(*arguments, **keywords)` in each active row. Series and constants count as values."""
    rows.step()
    given = [value_of(argument) for argument in (*arguments, *keywords.values())]
    options = [
        [(True, value)]
        if position < len(arguments)
        and _is_unexamined(key, position)
        and not (position == _subject(key) and _may_map(key, value))
        else rows.split(value)
        for position, value in enumerate(given)
    ]
    arms = [
        (
            all_of(mask for mask, _ in combination),
            partial(_apply_once, rows, key, [value for _, value in combination], tuple(keywords)),
        )
        for combination in product(*options)
    ]
    return some_cases(rows, arms)


def some_cases(rows: Rows, arms: Sequence[tuple[Mask, Callable[[], Value]]]) -> Value:
    """Like `rows.cases`, but an arm with no lifted form is left to Python if another has one."""
    if len(arms) == 1 and arms[0][0] is True:
        return arms[0][1]()
    declined: list[tuple[str, Place | None]] = []
    lifted: list[Value] = []

    def attempt(work: Callable[[], Value]) -> Value:
        entering = rows.active
        try:
            value = work()
        except NoForm as refusal:
            declined.append((refusal.reason, refusal.place))
            rows.active = entering
            if not rows.trial:
                rows.decline(refusal)
            raise Dead from None
        # A constant result, as for None or a default, does not show that the operation lifts.
        if not isinstance(value, Const):
            lifted.append(value)
        return value

    result = None
    with suppress(Dead):
        result = rows.cases((mask, partial(attempt, work)) for mask, work in arms)
    if declined and rows.trial and not (lifted or rows.notes.is_partial):
        raise NoForm(*declined[0])
    if result is None:
        raise Dead
    return result


def truth(rows: Rows, value: Value) -> Mask:
    """The rows in which the value is true. The mask is undefined for inactive rows."""
    if value.__class__ not in (Const, Vec) or value.kind is not bool:
        value = apply(rows, bool, value)
    return any_of(
        both(mask, mask_of(part.series) if isinstance(part, Vec) else part.value)
        for mask, part in rows.merge(value)
        if isinstance(part, Vec | Const)
    )


def is_plain(thing: Any) -> bool:
    """Whether pure operations on this constant can run none of the user's code."""
    cls = type(thing)
    if cls in PLAIN or cls is type or cls is object or library.is_constant_class(cls):
        return True
    if cls in (dict, MappingProxyType):
        return all(map(is_plain, thing)) and all(map(is_plain, thing.values()))
    if cls in COLLECTIONS:
        return set(map(type, thing)) <= PLAIN or all(map(is_plain, thing))
    return callable(thing) and is_pure(thing) and thing not in CHANGING


def is_inert(thing: Any) -> bool:
    """Whether a library may call this constant too, as `json.loads` calls its `object_hook`."""
    if not callable(thing):
        return is_plain(thing)
    return library.is_mapped(thing) or library.is_mapped_on_objects(thing)


def is_pure(function: Any) -> bool:
    # Hashing an object of the user's could run their code.
    return isinstance(function, _CALLABLES) and (function in PURE or library.is_mapped(function))


def name_of(key: Any) -> str:
    name = getattr(key, "__name__", type(key).__name__).removeprefix("openssl_")
    return f"`{SYMBOLS[key]}`" if key in SYMBOLS else f"{name}()" if callable(key) else f"`.{name}`"


@cache
def _is_unexamined(key: Any, position: int) -> bool:
    """Whether every primitive for `key` accepts any value at this position, unsplit."""
    taking = [
        entry.forms[parameters[position]]
        for entry in PRIMITIVES.get(key, ())
        if position < len(parameters := entry.positional(position + 1))
    ]
    return bool(taking) and all(forms == [(Value, ())] for forms in taking)


def _subject(key: Any) -> int:
    """The position of the argument that an operation works on."""
    return 1 if key is str.join else 0


def _may_map(key: Any, value: Value) -> bool:
    if not library.is_mapped_on_objects(key):
        return False
    if isinstance(value, Mixed):
        return any(_may_map(key, part) for _, part in value.cases)
    return _may_map(key, value.content) if isinstance(value, Stored) else isinstance(value, Objects)


def _apply_once(rows: Rows, key: Any, values: list[Value], names: tuple[str, ...]) -> Value:
    if key not in CHANGING and key not in UNFOLDED:
        constants = _constants(rows, key, values)
        if constants is not None:
            return _fold(rows, key, constants, names)
    if key in _FORGET_SPELLING and all(getattr(it, "kind", None) in _NUMBERS for it in values):
        values = list(map(_without_spelling, values))
    if _worth_narrowing(rows, values):
        return on_active_rows(rows, values, lambda few, own: _apply_once(few, key, own, names))
    positional, refusal = len(values) - len(names), None

    def by_primitive(entry: Primitive) -> Any:
        if (bound := _bind(rows, entry, values, names)) is None:
            raise NoForm("")
        keywords = dict(zip(names, bound[positional:], strict=True))
        return entry.function(rows, *bound[:positional], **keywords)

    entries = PRIMITIVES.get(key) or PRIMITIVES.get(library.qualified_name(key), [])
    forms = [partial(by_primitive, entry) for entry in entries]
    mapped = [partial(form, rows, key, values, names) for form in FALLBACKS]
    # A primitive would take Python's objects apart item by item, where one call does it all.
    on_objects = len(values) > _subject(key) and isinstance(values[_subject(key)], Listed)
    for form in (*mapped, *forms) if on_objects else (*forms, *mapped):
        try:
            return value_of(form())
        except NoForm as declined:
            refusal = refusal or declined.reason
    kinds = [getattr(value, "kind", object) for value in values]
    if key in CHANGING and values and kinds[0] in COLLECTIONS and isinstance(values[0], Const):
        raise NotLiftable(f"it changes a {kinds[0].__name__} that may outlive the call")
    if NoneType in kinds and key in _REFUSE_NONE and PLAIN.issuperset(kinds):
        rows.stop(TypeError)
    if NoneType in (kinds[:1] if key in CHANGING else kinds) and all(map(_harmless, values)):
        rows.stop()
    listed = " and ".join(dict.fromkeys(kind.__name__ for kind in kinds))
    raise NoForm(refusal or f"{name_of(key)} has no lifted form for this use of {listed}")


def _without_spelling(value: Value) -> Value:
    if not (isinstance(value, Objects) and value.kind is Number):
        return value
    floats = [it if type(it) is Number else 0.0 for it in value.objects()]
    return Vec(float, pl.Series(floats, dtype=pl.Float64), nullable=False)


def _harmless(value: Value) -> bool:
    return not isinstance(value, Const) or is_plain(value.value)


def _constants(rows: Rows, key: Any, values: list[Value]) -> list[Any] | None:
    if not all(isinstance(value, Const | Container) for value in values):
        return None
    # A lookup in a container of the function's own must give the part itself, not a copy.
    if key in _LOOKUPS and values and isinstance(values[0], Container):
        return None
    frozen = [freeze(rows, value) for value in values]
    constants = [constant.value for constant in frozen if constant]
    if len(constants) < len(values):
        return None
    shallow = key in _LOOKUPS and constants and type(constants[0]) in COLLECTIONS
    harmless = is_inert if library.is_mapped(key) else is_plain
    return constants if all(map(harmless, constants[1:] if shallow else constants)) else None


def _fold(rows: Rows, key: Any, constants: list[Any], names: tuple[str, ...]) -> Value:
    positional = len(constants) - len(names)
    function = key if callable(key) else key.__get__
    keywords = dict(zip(names, constants[positional:], strict=True))
    try:
        return Const(function(*constants[:positional], **keywords))
    except Exception as error:
        rows.stop(type(error))


def _bind(
    rows: Rows, entry: Primitive, values: list[Value], names: tuple[str, ...]
) -> list[Any] | None:
    parameters = _parameters(entry, len(values) - len(names), names)
    if parameters is None:
        return None
    bound = []
    for name, value in zip(parameters, values, strict=True):
        options = (_convert(rows, form, value) for form in entry.forms[name])
        bound.append(next((option for option in options if option is not _MISS), _MISS))
        if bound[-1] is _MISS:
            return None
    return bound


@cache
def _parameters(entry: Primitive, positional: int, names: tuple[str, ...]) -> list[str] | None:
    """The parameter that takes each argument of a call of this shape."""
    numbered = {name: positional + at for at, name in enumerate(names)}
    try:
        bound = entry.signature.bind(*range(positional), **numbered)
    except TypeError:
        return None
    found = {}
    for name, taken in bound.arguments.items():
        style = entry.signature.parameters[name].kind
        if style is Parameter.VAR_KEYWORD:
            taken = taken.values()
        elif style is not Parameter.VAR_POSITIONAL:
            taken = [taken]
        found.update(dict.fromkeys(taken, name))
    return [found[at] for at in sorted(found)]


def _convert(rows: Rows, form: Form, value: Value) -> Any:
    shape, kinds = form
    if kinds:
        if getattr(value, "kind", None) not in kinds:
            return _MISS
        if shape is Vec and isinstance(value, Vec):
            return value
        if (series := series_of(value, rows.height)) is None:
            return _MISS
        if isinstance(value, Taped):
            rows.note(series, Tape.of, value.tape)
        return series if shape is pl.Series else Vec(value.kind, series)
    if isinstance(shape, type) and issubclass(shape, Value):
        return value if isinstance(value, shape) else _MISS
    if shape is not object and shape is not Any and getattr(value, "kind", None) is not shape:
        return _MISS
    constant = freeze(rows, value)
    return _MISS if constant is None else constant.value


def _worth_narrowing(rows: Rows, values: list[Value]) -> bool:
    return (
        rows.active is not True
        and all(isinstance(value, Const | Vec) for value in values)
        and any(isinstance(value, Vec) and value.kind in (str, list) for value in values)
        and count(rows.active, rows.height) < _SPARSE * rows.height
    )


def on_active_rows(
    rows: Rows, values: list[Value], work: Callable[[Rows, list[Value]], Value]
) -> Value:
    """Do the work on a table of the active rows alone."""
    active = rows.active
    if isinstance(active, bool):
        return work(rows, values)
    places = rows.fact(active, _places)
    narrow = [rearrange(value, lambda series: series.filter(active)) for value in values]
    result = rows.through(count(active, rows.height), places, lambda few: work(few, narrow))
    return rearrange(result, lambda series: series.gather(places))


def _places(active: pl.Series) -> pl.Series:
    """For each row, the position among the active rows of the nearest one at or before it."""
    return active.cum_sum().clip(lower_bound=1) - 1

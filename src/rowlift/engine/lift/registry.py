"""The table of primitives: operations that have a Polars form beside their Python one.

To add one, write a function in a module of `lift/primitives/` and name what it stands for:

    @primitive(str.startswith)
    def starts_with(rows: Rows, text: Texts, prefix: Texts | str, /) -> pl.Series:
        return text.str.starts_with(prefix)

The key is any Python callable (`len`, `math.floor`, `datetime.strptime`, a function of our own),
or a method or attribute as its class holds it (`str.strip`, `date.year`, `re.Match.group`).
Operators are those of `operator` (`add`, `lt`, `neg`, `getitem`, `contains`); truth is `bool`,
text is `str`, and an f-string's field is `format(value, spec)`. A key may have many entries: the
first whose parameters accept the call is used. Names, defaults and `/` must match Python's own.
A function that `lift.library` lists is keyed by its name, as "json.loads", and needs no import.

    Annotation                      The argument arrives as
    Annotated[pl.Series, date]      a series of `rows.height` dates; a constant is repeated
    Annotated[Vec, re.Match]        the `Vec`, for its `detail` or to leave a `Deferred` unbuilt
    str, None, re.Pattern, object   a constant of exactly that class; `object` is any constant
    Texts | str                     the constant if it is one, or else the series
    Value                           whatever it is, unexamined

Only the rows in `rows.active` matter. There, no argument is None (the caller has dealt with
those); elsewhere a series holds nulls or anything at all, so **a primitive must not raise on any
data**, nor on no rows, which is how it is tried when lifting. Calls with only constants never
arrive: they are made in Python.

Return a series in the exact dtype of its class (null is None), a constant, or a `Value`, such as
`containers.tuple_of(...)` or `values.choose(...)`. Call `rows.doubt(mask)` wherever the result may
differ from Python's or Python may raise, or `rows.fail(mask, ValueError)` where it is certain to.
Raise `NoForm(reason)` to decline constants, such as a pattern. `dispatch.apply(rows, key, *args)`
runs another primitive, and `rows.fact(series, find)` remembers something about a column.
Text is quickest as bytes: take a `TextColumn`, work on `texts.tape_of` it, and return a `Taped`.

To add a class of values, call `kind(timedelta, pl.Duration("us"))`; those of `columns.values`
are there already. A class with no dtype of its own is returned as `Vec(re.Match, series, detail)`.
`pure(...)` names callables that may be called while lifting, and `plain(...)` classes whose
constants they may be given. `tests/engine/lift/harness.py` compares entries with CPython.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cached_property
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import polars as pl

from rowlift.engine.lift.values import DTYPES, Vec

Texts = Annotated[pl.Series, str]
TextColumn = Annotated[Vec, str]
Ints = Annotated[pl.Series, int]
Floats = Annotated[pl.Series, float]
Bools = Annotated[pl.Series, bool]
Lists = Annotated[pl.Series, list]

F = TypeVar("F", bound=Callable[..., Any])
Form = tuple[Any, tuple[type, ...]]
"""How an argument is passed and, for a column, the classes that it may hold."""


PRIMITIVES: dict[Any, list[Primitive]] = {}
PURE: set[Any] = set()
FALLBACKS: list[Callable[..., Any]] = []
PLAIN: set[type] = {NoneType, bytes, range, slice, *DTYPES}


class Primitive:
    def __init__(self, key: Any, function: Callable[..., Any]) -> None:
        self.key, self.function = key, function

    @cached_property
    def signature(self) -> inspect.Signature:
        """The primitive's signature, without the leading `rows`."""
        whole = inspect.signature(self.function, eval_str=True)
        return whole.replace(parameters=list(whole.parameters.values())[1:])

    def positional(self, most: int) -> list[str]:
        """The parameters that take the first arguments."""
        names = []
        for name, parameter in self.signature.parameters.items():
            if parameter.kind <= parameter.VAR_POSITIONAL:
                names += [name] * (most if parameter.kind is parameter.VAR_POSITIONAL else 1)
        return names[:most]

    @cached_property
    def forms(self) -> dict[str, list[Form]]:
        """What each parameter accepts, constants first."""
        return {
            name: sorted(_forms(parameter.annotation), key=lambda form: bool(form[1]))
            for name, parameter in self.signature.parameters.items()
        }


def _forms(annotation: Any) -> list[Form]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return [form for argument in arguments for form in _forms(argument)]
    if origin is Annotated:
        return [(arguments[0], arguments[1:])]
    return [(origin or annotation or NoneType, ())]


def primitive(*keys: Any) -> Callable[[F], F]:
    """Register a form of each key. `(class, name)` is short for what the class holds there."""

    def register(function: F) -> F:
        for written in keys:
            key = getattr(*written) if isinstance(written, tuple) else written
            PRIMITIVES.setdefault(key, []).append(Primitive(key, function))
            PURE.add(key)
        return function

    return register


def fallback(function: F) -> F:
    """Register a form for any key. It takes the key, the values and the names of the last ones."""
    FALLBACKS.append(function)
    return function


def kind(cls: type, dtype: pl.DataType) -> None:
    """Let columns hold `cls`. Polars must convert it to and from `dtype` by itself."""
    DTYPES[cls] = dtype
    PLAIN.add(cls)


def pure(*callables: Any) -> None:
    """Declare that these depend on nothing but their arguments, and change nothing."""
    PURE.update(callables)


def plain(*classes: type) -> None:
    """Declare that instances never change, and that operators on them are pure."""
    PLAIN.update(classes)

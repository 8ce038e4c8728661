"""What a variable may hold, as far as can be told without calling the function.

A value is a set of atoms, one for each possibility. A function has finitely many atoms, so
following its loops until no value grows always ends.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, Literal

from msgspec import Struct


class Marker(Struct, frozen=True, eq=False):
    name: str


ROW = Marker("the row itself")
PART = Marker("plain data that may be nested in the row")
DATA = Marker("plain data made during the call")
OPAQUE = Marker("whatever a library returned")
NULL = Marker("the empty slot beside a callable on the stack")


class Known:
    """An object that exists before the call and outlives it. `name` is only for messages."""

    __slots__ = ("name", "real")

    def __init__(self, real: Any, name: str) -> None:
        self.real, self.name = real, name

    def __eq__(self, other: object) -> bool:
        return type(other) is Known and other.real is self.real

    def __hash__(self) -> int:
        return id(self.real)


class Within(Struct, frozen=True):
    """Something that a known object holds, or will hold by the time of the call."""

    owner: Known


Kind = Literal["list", "tuple", "dict", "set", "view", "cell", "function", "instance"]


class Fresh(Struct, frozen=True):
    """All the objects that one instruction makes. The trace keeps what they hold."""

    site: Hashable
    kind: Kind
    maker: Known | None = None
    """The class of an instance, or the code of a function."""


class Method(Struct, frozen=True):
    """An attribute that is judged by its name, as its code is not the user's."""

    receiver: Atom
    name: str


class Bound(Struct, frozen=True):
    function: Known
    receiver: Atom


class Inherited(Struct, frozen=True):
    """The result of `super()`."""

    receiver: Known | Fresh


Atom = Marker | Known | Within | Fresh | Method | Bound | Inherited
Value = frozenset[Atom]
NOTHING: Value = frozenset()


def just(*atoms: Atom) -> Value:
    return frozenset(atoms)


def union(values: Iterable[Value]) -> Value:
    return NOTHING.union(*values)


def known(real: Any, name: str) -> Value:
    return just(Known(real, name))


def constants(value: Value) -> list[str | int] | None:
    """The keys or indexes that a value may be, if they are all known."""
    found = [a.real for a in value if isinstance(a, Known) and type(a.real) in (str, int)]
    return found if len(found) == len(value) else None


class Arguments(Struct, frozen=True):
    positional: tuple[Value, ...] = ()
    keywords: tuple[tuple[str, Value], ...] = ()
    spread: Value = NOTHING
    """What `*` and `**` may pass to any parameter that is left."""

    def at(self, position: int) -> Value:
        return self.positional[position] if position < len(self.positional) else self.spread

    def everything(self) -> Value:
        return union([*self.positional, *(value for _, value in self.keywords), self.spread])

    def after(self, *first: Value) -> Arguments:
        return Arguments((*first, *self.positional), self.keywords, self.spread)

    def rest(self) -> Arguments:
        return Arguments(self.positional[1:], self.keywords, self.spread)

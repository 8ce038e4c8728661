"""Reading, iterating, changing and handing over values."""

from __future__ import annotations

import decimal
from collections import defaultdict
from collections.abc import Hashable, Iterable
from types import FunctionType, ModuleType
from typing import Any

from rowlift.engine.analysis import library
from rowlift.engine.analysis.library import CONTAINERS, MAPPINGS, SCALARS, SETS, is_a
from rowlift.engine.analysis.trace import ANY, KEYS, Trace
from rowlift.engine.analysis.values import (
    DATA,
    NOTHING,
    OPAQUE,
    PART,
    ROW,
    Arguments,
    Atom,
    Bound,
    Fresh,
    Inherited,
    Known,
    Method,
    Value,
    Within,
    constants,
    just,
    known,
    union,
)

_FOLLOWED_ITEMS = 64
_FOLLOWED_NAMES = 2000
"""A list of up to this many texts is followed item by item, since they may be field names."""
_SET_UP = (
    "__reduce__",
    "__reduce_ex__",
    "__getstate__",
    "__setstate__",
    "__init__",
    "__new__",
    "__post_init__",
    "__del__",
    "__init_subclass__",
)
_NOT_OPERATORS = frozenset(_SET_UP).union(
    library.CHANGING_METHODS - {"__next__"},
    ("__call__", "__getattr__", "__getattribute__", "__enter__", "__exit__"),
)
HASH_ORDER = "depends on the order of a set"


def class_of(atom: Atom) -> type | None:
    if isinstance(atom, Fresh) and atom.kind == "instance" and atom.maker:
        return atom.maker.real  # type: ignore[no-any-return]
    return type(atom.real) if isinstance(atom, Known) else None


def own_methods(trace: Trace, atom: Atom) -> dict[str, Known]:
    """The methods that the user wrote for the atom's class."""
    kind, shared = class_of(atom), trace.shared
    if id(kind) not in shared.methods:
        found = shared.methods[id(kind)] = {}
        for base in kind.__mro__ if kind and library.is_own(kind, shared.packages) else ():
            for name, member in vars(base).items():
                if type(member) is FunctionType and library.is_own(member, shared.packages):
                    found.setdefault(name, Known(member, name))
    return shared.methods[id(kind)]


def bound(trace: Trace, atom: Atom, names: Iterable[str]) -> Value:
    methods = own_methods(trace, atom)
    return just(*(Bound(methods[name], atom) for name in names if name in methods))


def special(trace: Trace, atom: Atom, names: Iterable[str], *operands: Value) -> Value:
    """Call whichever of these methods the user's class defines."""
    if not own_methods(trace, atom):
        return NOTHING
    return trace.call(bound(trace, atom, names), Arguments(operands))


def as_data(value: Value) -> Value:
    """An attribute that is used rather than called stands for something in its object."""
    return just(*(_as_data(atom.receiver) if isinstance(atom, Method) else atom for atom in value))


def _as_data(receiver: Atom) -> Atom:
    if isinstance(receiver, Known) and not library.is_constant(receiver.real):
        return Within(receiver)
    return receiver if isinstance(receiver, Within) or receiver is OPAQUE else DATA


def is_scalar(atom: Atom) -> bool:
    return isinstance(atom, Known) and is_a(atom.real, SCALARS)


def is_set(atom: Atom) -> bool:
    return is_a(atom.real, SETS) if isinstance(atom, Known) else getattr(atom, "kind", "") == "set"


def later(trace: Trace, owner: Known, key: Hashable = None) -> Value:
    """What a function may have put in `owner` by the time of a call."""
    return just(Within(owner), PART) if trace.is_changed(owner, key) else NOTHING


def _sample(trace: Trace, owner: Known, keys: bool) -> Value:
    """A container's items; of a large one, its functions and one object of each other class."""
    if (owner, keys) not in trace.shared.samples:
        real = owner.real
        base: Any = next(kind for kind in CONTAINERS if is_a(real, kind))
        items = list(base.values(real) if base in MAPPINGS and not keys else base.__iter__(real))
        extra = NOTHING
        names = base in (list, tuple) and all(type(it) is str for it in items[:_FOLLOWED_NAMES])
        if len(items) > (_FOLLOWED_NAMES if names else _FOLLOWED_ITEMS):
            kinds = {kind for kind in set(map(type, items)) if not issubclass(kind, SCALARS)}
            others = [item for item in items if type(item) in kinds] if kinds else []
            items = list({id(it) if callable(it) else type(it): it for it in others}.values())
            extra = just(Within(owner) if kinds else DATA)
        trace.shared.samples[owner, keys] = extra | just(*(Known(it, owner.name) for it in items))
    return trace.shared.samples[owner, keys]


def _inside(trace: Trace, atom: Atom, keys: bool) -> Value:
    if isinstance(atom, Fresh):
        if atom.kind != "dict":
            return trace.held(atom)
        slots = [KEYS] if keys else [slot for slot in trace.heap[atom] if slot != KEYS]
        return trace.get(atom, *slots)
    if isinstance(atom, Known):
        if is_a(atom.real, CONTAINERS):
            return _sample(trace, atom, keys) | later(trace, atom)
        if library.is_constant(atom.real):
            return just(DATA)
        if not is_a(atom.real, type):
            trace.doubt(f"reads `{atom.name}`")
        return just(Within(atom)) | later(trace, atom)
    if atom is ROW:
        trace.whole_row = True
        return just(DATA) if keys else just(PART) | trace.loose
    return just(atom) | trace.loose if atom in (DATA, PART) else just(atom)


def contents(trace: Trace, value: Value, *, keys: bool = False) -> Value:
    """The items of sequences, and the values or keys of mappings."""
    return union(_inside(trace, atom, keys) for atom in as_data(value))


def within(trace: Trace, value: Value) -> Value:
    """A value, with all that is held at any depth by the objects that the call made."""
    found, waiting = set(value), list(value)
    for atom in waiting:
        if isinstance(atom, Fresh):
            waiting += trace.held(atom) - found
            found |= trace.held(atom)
    return frozenset(found)


def iterate(trace: Trace, value: Value, *, ordered: bool = True) -> Value:
    result = contents(trace, value, keys=True)
    for atom in value:
        if ordered and is_set(atom):
            trace.doubt(HASH_ORDER)
        if isinstance(atom, Known):
            _look_at(trace, atom)
        if own_methods(trace, atom) and trace.first_visit("iterate", atom, trace.offset):
            given = special(trace, atom, ("__iter__",))
            result |= iterate(trace, given - {atom})
            result |= special(trace, atom, ("__next__", "__getitem__"), just(DATA))
    return result


def note_keys(trace: Trace, key: Value) -> None:
    """Note that the row is asked for a key."""
    names = [atom.real for atom in key if isinstance(atom, Known) and type(atom.real) is str]
    trace.keys.update(dict.fromkeys(sorted(names)))
    trace.whole_row |= len(names) < len(key)


def item(trace: Trace, value: Value, key: Value) -> Value:
    use(trace, key, ordered=False)
    return union(_item(trace, atom, key) for atom in as_data(value))


def _item(trace: Trace, atom: Atom, key: Value) -> Value:
    if atom is ROW:
        note_keys(trace, key)
        return just(PART) | trace.loose
    result = special(trace, atom, ("__getitem__", "__missing__"), key)
    exact = constants(key)
    if isinstance(atom, Fresh) and exact is not None:
        from_the_start = all(isinstance(k, int) and k >= 0 for k in exact)
        if atom.kind == "dict" or (atom.kind == "tuple" and from_the_start):
            return trace.get(atom, ANY, *exact)
    if isinstance(atom, Known):
        real = atom.real
        if is_a(real, defaultdict) and real.default_factory is not None:
            trace.grew |= atom not in trace.shared.grown
            trace.shared.grown.add(atom)
            made = trace.call(known(real.default_factory, atom.name), Arguments())
            result |= made | just(Within(atom))
        if exact is not None and type(real) in (*MAPPINGS, list, tuple):
            mapping = type(real) in MAPPINGS
            present = real if mapping else range(-len(real), len(real))
            found = [Known(real[k], atom.name) for k in exact if k in present]
            return just(*found) | later(trace, atom)
    return result | _inside(trace, atom, keys=False)


def contains(trace: Trace, container: Value, member: Value) -> None:
    use(trace, member, ordered=False)
    if ROW in container:
        note_keys(trace, member)
    operate(trace, container - {ROW}, member)


def _look_at(trace: Trace, atom: Known) -> None:
    real = atom.real
    trace.is_changed(atom)
    if atom in trace.shared.grown:
        trace.change(atom, "adds keys to")
    if not own_methods(trace, atom) and (verb := library.state_verb(real)):
        trace.change(atom, verb)
    trace.touched.setdefault(atom, trace.here(""))


def operate(trace: Trace, value: Value, other: Value) -> Value:
    """Read a value as an operand, and give what any operators of the user's classes return."""
    use(trace, value, ordered=False)
    return union(_operators(trace, atom, other) for atom in value)


def _operators(trace: Trace, atom: Atom, other: Value) -> Value:
    names = [name for name in own_methods(trace, atom) if name.startswith("__")]
    return special(trace, atom, set(names) - _NOT_OPERATORS, other) if names else NOTHING


def use(trace: Trace, value: Value, *, ordered: bool = True) -> None:
    """Read a value and all that it holds, changing nothing."""
    for atom in as_data(value):
        if is_scalar(atom) or not trace.first_visit("use", atom, ordered):
            continue
        if ordered and is_set(atom):
            trace.doubt(HASH_ORDER)
        _operators(trace, atom, just(DATA))
        if atom is ROW:
            trace.whole_row = True
        elif isinstance(atom, Fresh) and atom.kind != "function":
            use(trace, trace.held(atom), ordered=ordered)
        elif isinstance(atom, Known):
            _look_at(trace, atom)
            if is_a(atom.real, CONTAINERS):
                use(trace, _sample(trace, atom, keys=False), ordered=ordered)
            elif not (library.is_constant(atom.real) or callable(atom.real)):
                trace.doubt(f"reads `{atom.name}`")
        elif atom in (DATA, PART):
            use(trace, trace.loose, ordered=ordered)


def callables(value: Value) -> Value:
    """The atoms of a value that a function which receives it might call."""
    return just(
        *(
            atom
            for atom in value
            if isinstance(atom, Method | Bound)
            or (isinstance(atom, Fresh) and atom.kind == "function")
            or (isinstance(atom, Known) and callable(atom.real) and not _is_error(atom.real))
        )
    )


def _is_error(real: Any) -> bool:
    return is_a(real, type) and issubclass(real, BaseException)


def escape(trace: Trace, value: Value) -> None:
    """Hand a value to code that cannot be read, which may call it or change the row through it."""
    use(trace, value)
    offered = just(OPAQUE) | (value - callables(value))
    for atom in value:
        if not trace.first_visit("escape", atom, offered):
            continue
        trace.changes_row |= atom in (ROW, PART)
        trace.sees_aliases |= atom in (ROW, PART)
        methods = bound(trace, atom, own_methods(trace, atom).keys() - _SET_UP)
        trace.call(callables(just(atom)) | methods, Arguments(spread=offered))
        if isinstance(atom, Fresh) and atom.kind != "function":
            escape(trace, trace.held(atom))
            trace.put(atom, ANY, just(OPAQUE))
            trace.put(atom, KEYS, just(OPAQUE))
        elif isinstance(atom, Known) and is_a(atom.real, CONTAINERS):
            escape(trace, _sample(trace, atom, keys=False))
        elif atom is DATA:
            escape(trace, trace.loose)


def mutate(trace: Trace, value: Value, stored: Value = NOTHING, slot: Hashable = ANY) -> None:
    for atom in as_data(value):
        if isinstance(atom, Inherited):
            atom = atom.receiver
        if isinstance(atom, Fresh):
            trace.put(atom, slot, stored)
            if atom in trace.cached and not trace.filling_cache:
                trace.change(trace.cached[atom], "changes the cached result of")
        elif isinstance(atom, Known | Within):
            _mutate_known(trace, atom if isinstance(atom, Known) else atom.owner, stored)
        elif atom in (ROW, PART, DATA):
            trace.changes_row |= atom is not DATA
            trace.whole_row |= atom is ROW
            if atom is PART:
                trace.changes_part = trace.changes_part or trace.here("")
            trace.put_loose(just(*(DATA if is_scalar(it) else it for it in stored)))
        else:
            trace.doubt("changes an object that a library returned")
            escape(trace, stored)


def _mutate_known(trace: Trace, owner: Known, stored: Value) -> None:
    keep(trace, stored)
    if owner.real is decimal.getcontext():
        trace.change_setting("the decimal context")
    elif library.is_harmless(owner.real) and not is_a(owner.real, decimal.Context):
        trace.doubt(f"changes `{owner.name}`")
    elif is_a(owner.real, ModuleType):
        trace.change(Known(vars(owner.real), owner.name))
    elif type(owner.real) not in SCALARS:
        trace.change(owner, library.state_verb(owner.real) or "changes")


def keep(trace: Trace, stored: Value) -> None:
    """Store a value where a later call can find it. Functions among it may then be called."""
    use(trace, stored, ordered=False)
    trace.keeps_row |= ROW in within(trace, stored)
    escape(trace, callables(stored) | just(*(it for it in stored if own_methods(trace, it))))


def store_item(trace: Trace, value: Value, key: Value, stored: Value) -> None:
    use(trace, key, ordered=False)
    exact = constants(key)
    for atom in value:
        special(trace, atom, ("__setitem__", "__delitem__"), key, stored)
        if isinstance(atom, Fresh) and atom.kind == "dict":
            trace.put(atom, KEYS, key)
            for slot in (ANY,) if exact is None else exact:
                mutate(trace, just(atom), stored, slot)
        else:
            mutate(trace, just(atom), stored)

"""Arithmetic, slices and unpacking, which may give or change what their operands hold."""

from __future__ import annotations

from rowlift.engine.analysis import library
from rowlift.engine.analysis.objects import (
    as_data,
    contents,
    is_scalar,
    is_set,
    item,
    iterate,
    mutate,
    operate,
    special,
    store_item,
    use,
)
from rowlift.engine.analysis.trace import ANY, KEYS, Trace
from rowlift.engine.analysis.values import (
    DATA,
    NOTHING,
    OPAQUE,
    ROW,
    Arguments,
    Atom,
    Fresh,
    Known,
    Value,
    just,
    known,
)

SLICE = known(slice(None), "a slice")
_SET_OPERATORS = ("|", "&", "-", "^")
_IN_PLACE = ("__iadd__", "__isub__", "__imul__", "__ior__", "__iand__", "__ixor__")


def binary(trace: Trace, symbol: str, left: Value, right: Value) -> Value:
    operator, both = symbol.removesuffix("="), as_data(left | right)
    result = (
        just(DATA) | operate(trace, left, right) | operate(trace, right, left) | both & {OPAQUE}
    )
    if operator == "%":
        use(trace, right)
    if _may_join(operator, left, right):
        views = any(isinstance(atom, Fresh) and atom.kind == "view" for atom in both)
        keys, values = contents(trace, both, keys=True), contents(trace, both)
        if operator in _SET_OPERATORS and (views or any(map(is_set, both))):
            result |= just(trace.fresh("set", keys))
        elif operator in ("+", "*", "|"):
            made = trace.fresh("dict" if operator == "|" else "list", values)
            trace.put(made, KEYS, keys)
            result |= just(made)
        if symbol != operator:
            changed = just(*(atom for atom in left if not _is_immutable(atom)))
            mutate(trace, changed, iterate(trace, right, ordered=False) | contents(trace, right))
            for atom in changed:
                if isinstance(atom, Fresh):
                    trace.put(atom, KEYS, keys)
            result |= changed
    if symbol != operator:
        for atom in left:
            result |= special(trace, atom, _IN_PLACE, right)
            if isinstance(atom, Known) and _is_array(atom):
                mutate(trace, just(atom))
    return result


def _may_join(operator: str, left: Value, right: Value) -> bool:
    """Whether the operands could be containers, as in `[1] + [2]` or `[1] * 2`."""
    if operator == "*":
        return not any(_all_of(side, (str, float)) for side in (left, right))
    numbers = any(_all_of(side, (int, float)) for side in (left, right))
    return operator in ("+", *_SET_OPERATORS) and not numbers and not _all_of(left, (str,))


def _all_of(value: Value, kinds: tuple[type, ...]) -> bool:
    return all(isinstance(atom, Known) and type(atom.real) in kinds for atom in value)


def _is_immutable(atom: Atom) -> bool:
    if isinstance(atom, Known):
        return library.is_constant(atom.real) or library.is_a(atom.real, (tuple, frozenset))
    return isinstance(atom, Fresh) and atom.kind == "tuple"


def _is_array(atom: Known) -> bool:
    return not is_scalar(atom) and hasattr(type(atom.real), "__iadd__")


def subscript(trace: Trace, value: Value, key: Value) -> Value:
    indexes = just(*(atom for atom in key if not _is_slice(just(atom))))
    result = item(trace, value, indexes) if indexes else NOTHING
    return result | take_slice(trace, value) if indexes != key else result


def take_slice(trace: Trace, value: Value) -> Value:
    result = just(trace.fresh("list", contents(trace, value), tag="slice"), DATA)
    for atom in value:
        result |= special(trace, atom, ("__getitem__",), just(DATA))
    return result | value & {OPAQUE}


def unpack(trace: Trace, value: Value, count: int) -> list[Value]:
    exact = just(*(atom for atom in value if _has_positions(atom)))
    others = iterate(trace, value - exact)
    return [others | item(trace, exact, known(position, "")) for position in range(count)]


def _has_positions(atom: Atom) -> bool:
    if isinstance(atom, Known):
        return type(atom.real) in (tuple, list)
    return isinstance(atom, Fresh) and atom.kind == "tuple"


def spread(trace: Trace, positional: Value, keywords: Value) -> Arguments:
    """The arguments of `f(*positional, **keywords)`."""
    rest = contents(trace, keywords)
    if len(positional) == 1 and ROW not in positional:
        (atom,) = positional
        if isinstance(atom, Fresh) and atom.kind == "tuple" and not trace.get(atom, ANY):
            count = sum(isinstance(slot, int) for slot in trace.heap[atom])
            return Arguments(tuple(unpack(trace, positional, count)), spread=rest)
    return Arguments(spread=rest | iterate(trace, positional))


def assign(trace: Trace, value: Value, key: Value, stored: Value) -> None:
    store_item(trace, value, key, stored | iterate(trace, stored) if _is_slice(key) else stored)


def _is_slice(key: Value) -> bool:
    return any(isinstance(atom, Known) and type(atom.real) is slice for atom in key)

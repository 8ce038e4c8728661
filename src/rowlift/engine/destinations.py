"""Recognises a pipeline's destinations after an edit. A step's position says nothing about them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Any

from rowlift.engine.plan import OUTPUT, Plan
from rowlift.model.credentials import is_private
from rowlift.model.functions import Code, Entry, Function, Named
from rowlift.model.identities import Identity, given_name

_SIGN_IN = ("headers", "user", "username")


def identities(plan: Plan) -> tuple[Identity, ...]:
    """The identity of each port. A run's output keeps its identity wherever it is sent."""
    functions = {op.port: op.transformer for op in plan.ops if op.port is not None}
    found = []
    for number, port in enumerate(plan.ports):
        kind, given = (it.type, it.parameters) if (it := port.endpoint) else (OUTPUT, {})
        address = {key: it for key, it in given.items() if not (key in _SIGN_IN or is_private(key))}
        function = _function_digest(functions[number])
        found.append(Identity(port.name, kind, _digest(given), _digest(address), function))
    return tuple(found)


def _function_digest(function: Function | None) -> str:
    match function:
        case Function(origin=Code(source=text) | Named(name=text) | Entry(key=text)):
            return _digest([text, function.parameters])
    return ""


def _digest(value: Any) -> str:
    return blake2b(ascii(_in_order(value)).encode(), digest_size=6).hexdigest()


def _in_order(value: Any) -> Any:
    if isinstance(value, dict):
        return sorted((str(key), ascii(_in_order(item))) for key, item in value.items())
    return list(map(_in_order, value)) if isinstance(value, list | tuple) else value


def _given_name(destination: Identity) -> str:
    return given_name(destination.name)


def _all_but_name(destination: Identity) -> Hashable:
    return destination.settings and (destination.settings, destination.function)


_EVIDENCE: tuple[Callable[[Identity], Hashable], ...] = (
    lambda it: it.id,
    lambda it: it.settings and _given_name(it) and (it.settings, it.name),
    _all_but_name,
    lambda it: it.settings,
    lambda it: it.address,
    _given_name,
    lambda it: it.function,
    # Last, pair the only destinations of a type that are left, if their settings were recorded.
    lambda it: bool(it.settings),
)
"""What may show two destinations of one type to be the same, the strongest first."""


def successors(old: Sequence[Identity], new: Sequence[Identity]) -> dict[str, str]:
    """The new name of each old destination, leaving out those that are gone or in doubt."""
    found: dict[str, str] = {}
    for evidence in _EVIDENCE:
        before = _grouped((it for it in old if it.name not in found), evidence)
        after = _grouped((it for it in new if it.name not in found.values()), evidence)
        for key, names in before.items():
            # Steps that are alike in everything can stand for each other.
            if len(names) == len(after[key]) and (len(names) == 1 or evidence is _all_but_name):
                found.update(zip(names, after[key], strict=True))
    return found


def _grouped(
    destinations: Iterator[Identity], evidence: Callable[[Identity], Hashable]
) -> dict[Hashable, list[str]]:
    groups: dict[Hashable, list[str]] = defaultdict(list)
    for destination in destinations:
        if key := evidence(destination):
            groups[destination.type, key].append(destination.name)
    return groups


@lru_cache(maxsize=256)
def present_names(
    owed: frozenset[str], old: tuple[Identity, ...], new: tuple[Identity, ...]
) -> Mapping[str, str | None]:
    """What each owed destination is called now, or None. A name not among `old` is taken as is."""
    names = {it.name: it.name for it in new} | dict.fromkeys(it.name for it in old)
    names |= successors(old, new)
    return {name: names.get(name) for name in sorted(owed)}

"""A regular expression for the usual lines of a JSON Lines file, learnt from some of them.

A line that matches is valid JSON, is no deeper than the examples, and has each wanted path exactly
once. The objects on those paths have no repeated key, and are spelled as the encoder spells them.
So the line is its own output, except where a step changes a value.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

from msgspec import Raw

from rowlift.io.formats.json.codec import dumps, loads
from rowlift.model.projection import Keys
from rowlift.model.types import Row

_HEX = "[0-9a-fA-F]"
_CODE = rf"[0-9a-cA-Ce-fE-F]{_HEX}|[dD][0-7]|[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]"
_STRING = rf'"(?:[^"\\\x00-\x1f]|\\(?:["\\/bfnrt]|u(?:{_CODE}){_HEX}{{2}}))*"'
_NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
_SCALARS = {str: _STRING, bool: "true|false", int: _NUMBER, float: _NUMBER}
_MOST_ORDERS = 3
_DEEPEST = 6
"""A pattern doubles with each level, so a line with a deeper unread value does not match."""


class Template:
    """The objects at one path that a step enters."""

    def __init__(self, examples: list[Row], paths: Collection[Keys]) -> None:
        """Each example is partly decoded, and `fits` the paths."""
        self._orders = _orders(map(tuple, examples))
        self._read = {path[0] for path in paths}
        self._inner: dict[str, Template] = {}
        self._values: dict[str, str] = {}
        for key in {key for order in self._orders for key in order}:
            values = [it[key] for it in examples if key in it]
            if inner := [path[1:] for path in paths if path[0] == key and path[1:]]:
                self._inner[key] = Template(values, inner)
            else:
                plain = [loads(bytes(it)) if type(it) is Raw else it for it in values]
                self._values[key] = _any_of(plain, _DEEPEST)

    def pattern(self, until: Keys = ()) -> str:
        """Matches a whole object or, with a path, all that comes before the value there."""
        return "(?:" + "|".join(self._in_order(order, until) for order in self._orders) + ")"

    def _in_order(self, order: list[str], until: Keys) -> str:
        text = ""
        for key in order:
            member = ("," if text else r"\{") + re.escape(dumps(key).decode()) + ":"
            inner = self._inner.get(key)
            if until[:1] == (key,):
                return text + member + (inner.pattern(until[1:]) if inner else "")
            member += inner.pattern() if inner else self._values[key]
            text += f"(?:{member})?" if text and key not in self._read else member
        return text + r"\}"


def fits(value: Any, paths: Collection[Keys]) -> bool:
    """Whether a partly decoded record has a scalar at each path, and nothing else decoded."""
    if () in paths:
        return len(paths) == 1 and not isinstance(value, dict | list | Raw)
    if not (isinstance(value, dict) and value):
        return False
    read = {key: [path[1:] for path in paths if path[0] == key] for key, *_ in paths}
    decoded = {key for key, it in value.items() if type(it) is not Raw}
    return decoded == read.keys() and all(fits(value[key], read[key]) for key in read)


def _orders(seen: Iterable[tuple[str, ...]]) -> list[list[str]]:
    """For each of the commonest first keys, an order that most objects with that key keep."""
    pairs: dict[str, list[tuple[str, str]]] = {}
    orders: dict[str, list[str]] = {}
    for keys, _ in Counter(seen).most_common():
        more = [*pairs.get(keys[0], ()), *pairwise(keys)]
        sorter = TopologicalSorter[str]({keys[0]: ()})
        for before, after in more:
            sorter.add(after, before)
        try:
            orders[keys[0]] = list(sorter.static_order())
        except CycleError:
            continue
        pairs[keys[0]] = list(dict.fromkeys(more))
    return list(orders.values())[:_MOST_ORDERS]


def _any_of(values: list[Any], depth: int) -> str:
    """Matches null, and values of the same kinds as these, whatever their keys."""
    kinds = set(map(type, values))
    forms = {form for kind, form in _SCALARS.items() if any(issubclass(it, kind) for it in kinds)}
    if list in kinds and depth:
        item = _any_of([it for some in values if type(some) is list for it in some], depth - 1)
        forms.add(rf"\[(?:{item}(?:, ?{item})*)?\]")
    if dict in kinds and depth:
        inner = [it for some in values if type(some) is dict for it in some.values()]
        member = f"{_STRING}: ?{_any_of(inner, depth - 1)}"
        forms.add(rf"\{{(?:{member}(?:, ?{member})*)?\}}")
    return "(?:" + "|".join(["null", *sorted(forms)]) + ")"

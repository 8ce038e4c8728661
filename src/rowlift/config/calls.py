"""The keys that say how a function that waits is called."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, TypedDict

from rowlift.catalog.document import Node
from rowlift.catalog.parameters import ABSENT, parameters_of
from rowlift.catalog.values import ValueType
from rowlift.model.calls import Cache, Calls, Rate
from rowlift.model.durations import SECOND

_PERIODS = {"s": 1, "m": 60, "h": 3600}
_MOST_CONCURRENCY = _MOST_BATCH = 10_000
_MOST_RETRIES = 1000


def _count(node: Node, least: int, most: int) -> int:
    digits = isinstance(node.content, str) and re.fullmatch("[0-9]{1,9}", node.content)
    if not (digits and least <= node.count() <= most):
        raise node.expected(f"a whole number from {least} to {most:,}")
    return node.count()


def _rate(node: Node) -> Rate:
    text = node.content if isinstance(node.content, str) else ""
    if not (found := re.fullmatch(r"([1-9][0-9]{0,8}) ?/ ?([smh])", text)):
        raise node.expected(
            "a whole number of calls a second, minute or hour", "write it as 50/s, 600/m or 1000/h"
        )
    return Rate(int(found[1]), _PERIODS[found[2]])


def _cache(node: Node) -> Cache | None:
    if node.style == "plain" and node.value() is False:
        return None
    if not node.is_mapping:
        return Cache(_deciding(node))
    kept = node.mapping(("by", "for")).get("for")
    by = _deciding(node.require("by"))
    return Cache(by, kept.duration() / SECOND) if kept else Cache(by)


def _deciding(node: Node) -> tuple[str, ...] | None:
    if node.style == "plain" and node.value() is True:
        return None
    if node.is_null or node.is_mapping:
        raise node.expected("the fields that decide the result", "write them as [a, b]")
    return tuple(it.text() for it in (node.sequence() if node.is_list else [node]))


def _read_by(label: str, read: Callable[[Node], Any]) -> ValueType:
    return ValueType(label, lambda value: value, read)


def _counted(least: int, most: int) -> ValueType:
    return _read_by("a whole number", partial(_count, least=least, most=most))


class CallOptions(TypedDict, total=False):
    concurrency: Annotated[
        int,
        "The most calls in flight at once. 32 for an async function, unless this is set.",
        ABSENT,
        _counted(1, _MOST_CONCURRENCY),
    ]
    batch: Annotated[
        int,
        "Give the function lists of up to this many records. It returns a result for each.",
        ABSENT,
        _counted(1, _MOST_BATCH),
    ]
    retries: Annotated[
        int, "Further tries for a call that raises.", ABSENT, _counted(0, _MOST_RETRIES)
    ]
    rate: Annotated[
        str,
        "The most calls a second, minute or hour.",
        ABSENT,
        _read_by("a rate such as 50/s, 600/m or 1000/h", _rate),
    ]
    cache: Annotated[
        Sequence[str] | Mapping[str, Any] | bool,
        "Keep results on disk, by the fields that decide them.",
        ABSENT,
        _read_by("a list of field names, or {by: [a, b], for: 7d}", _cache),
    ]


CALL_OPTIONS = parameters_of(CallOptions)
CALL_KEYS = tuple(it.name for it in CALL_OPTIONS)


def read_calls(entries: Mapping[str, Node]) -> Calls | None:
    """The settings among a function's keys, or None if it has none."""
    readers = {it.name: it.type.from_node for it in CALL_OPTIONS}
    given = {
        name: read(node)
        for name, node in entries.items()
        if (read := readers.get(name)) and not node.is_null
    }
    calls = Calls(**given)
    return calls if calls.given else None

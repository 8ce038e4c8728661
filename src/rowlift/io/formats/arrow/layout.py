"""Which column type holds a set of values.

`observe` summarises values, `join` merges two summaries, and `settle` picks the type. Joining is
associative, so the type never depends on where the values were cut into chunks.

A layout is the `Type` that `settle` picks. Beside the kinds of a schema it may be `duration`, or
one of two kinds of text: `json` and `iso`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import timedelta
from decimal import Decimal
from functools import cache
from itertools import chain
from math import isinf
from types import NoneType
from typing import Any

from msgspec import Struct

from rowlift.io.formats.json.codec import Number
from rowlift.io.formats.moments import Distant, has_offset, is_distant, name_of_zone, to_nanos
from rowlift.model.spelling.nanoseconds import NanoDuration
from rowlift.model.types import INTEGER_BITS, KINDS, PYTHON_CLASSES, Type

MAX_DEPTH = 24
"""Deeper values become JSON text, because readers of Arrow and Parquet refuse deep schemas."""
MAX_FIELDS = 1000
"""Objects with more distinct keys than this are really maps, and become JSON text."""

_KINDS = KINDS | {bytearray: "bytes", tuple: "array", timedelta: "duration"}
_ANY = Type("any")


class Seen(Struct, frozen=True):
    kinds: frozenset[str] = frozenset()
    low: int = 0
    high: int = 0
    """The range of the integers."""
    digits: int = 0
    """The most digits that any decimal has before its point."""
    scales: frozenset[int] = frozenset()
    zones: frozenset[str | None] = frozenset()
    """The time zones of the values, as `name_of_zone` names them."""
    nanos: bool = False
    distant: bool = False
    """Whether some moment or duration is too large to count in nanoseconds."""
    irregular: bool = False
    """Whether some value has what no column keeps: its own order of keys, or a subclass."""
    item: Seen | None = None
    fields: dict[str, Seen] = {}


NOTHING = Seen()
_UNTYPED = Seen(frozenset({"json"}))
_JSON = Type("json")
_ISO = Type("iso")
"""The layout for dates or times that no column of their kind can hold: ISO text."""


@cache
def kind_of(cls: type) -> str:
    if issubclass(cls, Distant):
        return cls.kind
    if cls is NanoDuration:
        return "duration"
    return next((_KINDS[base] for base in cls.__mro__ if base in _KINDS), "json")


def _kind_of_values(declared: Type) -> str:
    """The kind that `observe` finds in values of this type, such as `long` for any integer."""
    cls = PYTHON_CLASSES.get(declared.kind)
    return KINDS[cls] if cls else declared.kind


def is_builtin(cls: type) -> bool:
    return cls in _KINDS


def observe(values: Sequence[Any], depth: int = 0) -> Seen:
    classes = set(map(type, values))
    present = classes - {NoneType}
    kinds = set(map(kind_of, present))
    seen = Seen(irregular=not present <= _KINDS.keys())
    for kind in kinds:
        alike = values
        if len(classes) > 1:
            wanted = {cls for cls in present if kind_of(cls) == kind}
            alike = [value for value in values if type(value) in wanted]
        seen = join(seen, _observe_alike(kind, alike, depth))
    return seen


def _observe_alike(kind: str, values: Sequence[Any], depth: int) -> Seen:
    kinds = frozenset({kind})
    if kind == "long":
        return Seen(kinds, min(values), max(values))
    if kind == "double" and any(_is_rounded(it) for it in values if type(it) is not float):
        return _UNTYPED
    if kind == "decimal":
        if not all(map(Decimal.is_finite, values)):
            return _UNTYPED
        scales = frozenset(-value.as_tuple().exponent for value in values)
        digits = max((value.adjusted() + 1 for value in values if value), default=0)
        signed_zero = any(value.is_signed() for value in values if not value)
        return Seen(kinds, digits=digits, scales=scales, irregular=signed_zero)
    if kind in ("date", "datetime", "time", "duration"):
        return _observe_moments(kind, values)
    if kind in ("record", "array") and depth >= MAX_DEPTH:
        return _UNTYPED
    if kind == "array":
        return Seen(kinds, item=observe(list(chain.from_iterable(values)), depth + 1))
    if kind == "record":
        orders = dict.fromkeys(map(tuple, values))
        keys = dict.fromkeys(chain.from_iterable(orders))
        if len(keys) > MAX_FIELDS or not all(isinstance(key, str) for key in keys):
            return _UNTYPED
        fields = {key: observe([value.get(key) for value in values], depth + 1) for key in keys}
        return Seen(kinds, irregular=len(orders) > 1, fields=fields)
    return Seen(kinds)


def _is_rounded(value: float) -> bool:
    """Whether this is a JSON number that says more than a double can."""
    if not isinstance(value, Number) or (len(value.text) < 16 and "e" not in value.text.lower()):
        return False
    digits = len(value.text.lower().partition("e")[0].replace(".", "").strip("-0"))
    return digits > 17 or isinf(value) or (digits > 0 and not value)


def _observe_moments(kind: str, values: Sequence[Any]) -> Seen:
    zones: frozenset[str | None] = frozenset()
    if kind == "time":
        zones = frozenset(None if has_offset(it) else "" for it in values)
        if None in zones:
            return Seen(frozenset({kind}), zones=zones)
    if kind == "datetime":
        zones = frozenset(map(name_of_zone, values))
        if "" in zones and len(zones) > 1:
            return Seen(frozenset({kind}), zones=zones)
    usual = set(map(type, values)) <= _KINDS.keys()
    counts = list(map(to_nanos, (min(values), max(values)) if usual else values))
    largest = max(map(abs, counts))
    if largest // 1000 >= 2**63:
        return _UNTYPED
    nanos = any(count % 1000 for count in counts)
    irregular = kind == "datetime" and (is_distant(min(counts)) or is_distant(max(counts)))
    return Seen(
        frozenset({kind}), zones=zones, nanos=nanos, distant=largest >= 2**63, irregular=irregular
    )


def join(a: Seen, b: Seen) -> Seen:
    fields = {**a.fields, **b.fields}
    if "json" in a.kinds | b.kinds or len(fields) > MAX_FIELDS:
        return _UNTYPED
    for key in a.fields.keys() & b.fields.keys():
        fields[key] = join(a.fields[key], b.fields[key])
    reordered = "record" in a.kinds & b.kinds and list(a.fields) != list(b.fields)
    return Seen(
        a.kinds | b.kinds,
        min(a.low, b.low),
        max(a.high, b.high),
        max(a.digits, b.digits),
        a.scales | b.scales,
        a.zones | b.zones,
        a.nanos or b.nanos,
        a.distant or b.distant,
        a.irregular or b.irregular or reordered,
        join(a.item, b.item) if a.item and b.item else a.item or b.item,
        fields,
    )


def settle(seen: Seen, hint: Type | None) -> Type:
    """The hinted type if it holds every value, or else the usual type that does."""
    hint = hint or _ANY
    if hint.usual and not seen.kinds:
        hint = Type(hint.usual)
    hinted = _kind_of_values(hint)
    kinds = seen.kinds or {hinted}
    if kinds <= {"long", "double", "decimal"}:
        return _settle_numbers(set(kinds), seen, hint, hinted)
    if len(kinds) > 1 and kinds != {"date", "datetime"}:
        return _JSON
    if (seen.nanos and seen.distant) or ("time" in kinds and None in seen.zones):
        return _ISO
    if "datetime" in kinds:
        zones = seen.zones | ({""} if "date" in kinds else set())
        if "" in zones and len(zones) > 1:
            return _ISO
        instants = hint.zone and "" not in zones
        zone = "UTC" if instants or len(zones) > 1 or None in zones else next(iter(zones), "")
        return Type("datetime", zone=zone or "", nanos=seen.nanos)
    (kind,) = kinds
    if kind == "array":
        return Type(kind, item=settle(seen.item or NOTHING, hint.item))
    if kind == "record":
        hints = dict(hint.fields)
        inner = seen.fields or dict.fromkeys(hints, NOTHING)
        fields = tuple((key, settle(part, hints.get(key))) for key, part in inner.items())
        return Type(kind, fields=fields) if fields else _JSON
    return Type(kind, nanos=seen.nanos)


def _settle_numbers(kinds: set[str], seen: Seen, hint: Type, hinted: str) -> Type:
    largest = max(-seen.low, seen.high)
    if "decimal" not in kinds and largest <= 2**53 and "double" in (*kinds, hinted):
        return Type("double")
    if "double" in kinds:
        return _JSON
    if "decimal" not in (*kinds, hinted):
        for kind in hint.kind, "long":
            bits = INTEGER_BITS.get(kind)
            if bits and -(1 << bits - 1) <= seen.low and seen.high < 1 << bits - 1:
                return Type(kind)
    if largest >= 10**76:
        return _JSON
    digits = max(seen.digits, len(str(largest)) if largest else 0)
    scale = max(0, hint.scale, *seen.scales)
    declared = hint.precision if scale == hint.scale else 0
    for precision in declared, 38, 76:
        if max(digits + scale, 1) <= precision <= 76:
            return Type("decimal", precision=precision, scale=scale)
    return _JSON


def is_exact(seen: Seen, layout: Type) -> bool:
    """Whether a column of that layout gives back the very values that were put in it."""
    if not seen.kinds:
        return True
    kind = "long" if layout.kind in INTEGER_BITS else layout.kind
    return (
        seen.kinds == {kind} != {"json"}
        and not seen.irregular
        and seen.scales <= {layout.scale}
        and seen.zones <= {layout.zone}
        and (not layout.item or is_exact(seen.item or NOTHING, layout.item))
        and all(key in seen.fields and is_exact(seen.fields[key], it) for key, it in layout.fields)
    )


def found_fields(layout: Type, hint: Type | None) -> int:
    """How many struct fields the layout has, at any depth, that the hint does not declare."""
    if layout.item:
        return found_fields(layout.item, hint and hint.item)
    hints = dict(hint.fields) if hint else {}
    return sum((key not in hints) + found_fields(it, hints.get(key)) for key, it in layout.fields)


def text_paths(path: str, layout: Type) -> Iterator[str]:
    """The parts of a column that are text only because no other type holds their values."""
    if layout in (_JSON, _ISO):
        yield path
    if layout.item:
        yield from text_paths(f"{path}[]", layout.item)
    for key, inner in layout.fields:
        yield from text_paths(f"{path}.{key}", inner)


def kinds_beside(hint: Type) -> set[str]:
    """The kinds of value that can share a column of this type without widening it to text."""
    kind = _kind_of_values(hint)
    families = {"long", "double", "decimal"}, {"date", "datetime"}
    return next((family for family in families if kind in family), {kind})

"""A count's `duration`, `rate` and `pattern`, as periods that each have one rate."""

from __future__ import annotations

import math
from collections.abc import Callable

from rowlift.catalog.document import Node
from rowlift.config.tasks.reading import Entries, listed, number
from rowlift.model.durations import SECOND, nanoseconds_in
from rowlift.model.tasks import Period

KEYS = ("duration", "rate", "rateUnit", "pattern")
_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}
_PATTERNS = {
    "constant": ("baseRate",),
    "ramp": ("startRate", "endRate"),
    "spike": ("baseRate", "spikeRate", "spikeStart", "spikeDuration"),
    "wave": ("baseRate", "amplitude", "frequency"),
    "stepped": ("steps",),
    "breakingPoint": ("startRate", "rateIncrement", "incrementInterval", "maxRate"),
}
_SLICES = 1000
"""A rate that changes all the time is held constant for this many parts of the duration."""


def read_pace(count: Entries, records: int) -> tuple[Period, ...]:
    """`records` is the count as written, which gives whichever of duration and rate is missing."""
    if pattern := count.get("pattern"):
        return _pattern(pattern, count.get("duration"))
    seconds = _seconds(count["duration"]) if "duration" in count else None
    if "rate" not in count:
        return (Period(seconds, records / seconds),) if seconds and records else ()
    rate = _rate(count["rate"]) / (_unit(count["rateUnit"]) if "rateUnit" in count else 1)
    return (Period(seconds or records / rate, rate),)


def _seconds(node: Node) -> float:
    return node.duration() / SECOND


def _rate(node: Node) -> float:
    if not 0 < (rate := number(node)) <= 10**9:
        raise node.expected("a rate above 0")
    return rate


def _unit(node: Node) -> float:
    if nanos := nanoseconds_in(node.text()):
        return nanos / SECOND
    return _UNITS.get(node.text().lower().removesuffix("s")) or _UNITS[node.choice(_UNITS)]


def _pattern(node: Node, duration: Node | None) -> tuple[Period, ...]:
    node.mapping({"type", *(key for keys in _PATTERNS.values() for key in keys)})
    spelt = node.require("type").text().lower().replace("_", "")
    known = {name.lower(): name for name in _PATTERNS}
    kind = known.get(spelt) or node.require("type").choice(_PATTERNS)
    if kind == "stepped" and (steps := listed(node.require("steps"))):
        return tuple(
            Period(_seconds(it.require("duration")), _rate(it.require("rate"))) for it in steps
        )
    if kind == "stepped":
        raise node.error('"steps" is empty', 'give each step a "rate" and a "duration"')
    if duration is None:
        raise node.error("this pattern needs a duration", 'add "duration: 5m" beside it')
    seconds = _seconds(duration)
    rate_at = _curve(kind, node, seconds)
    return tuple(Period(seconds / _SLICES, rate_at((n + 0.5) / _SLICES)) for n in range(_SLICES))


def _curve(kind: str, node: Node, seconds: float) -> Callable[[float], float]:
    """The rate, by the share of the duration that has passed."""
    first, *more = _PATTERNS[kind]
    base = _rate(node.require(first))
    if kind == "breakingPoint":
        step, every = number(node.require(more[0])), _seconds(node.require(more[1]))
        most = _rate(given) if (given := node.get("maxRate")) else math.inf
        return lambda at: min(base + step * (at * seconds // every), most)
    match kind, [number(node.require(key)) for key in more]:
        case "ramp", [end]:
            return lambda at: base + (end - base) * at
        case "spike", [peak, start, length]:
            return lambda at: peak if start <= at < start + length else base
        case "wave", [amplitude, waves]:
            return lambda at: max(base + amplitude * math.sin(math.tau * waves * at), 1)
    return lambda at: base

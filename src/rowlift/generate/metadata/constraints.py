"""Fields whose values meet some constraints, with the flaws that would break them.

Every metadata source describes a scalar as a schema's `FieldDef`, so that the schema's own check
decides what counts as a flaw.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal, localcontext
from fractions import Fraction
from typing import Any
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from rowlift.generate.options import OptionMap
from rowlift.generate.paths import adding
from rowlift.generate.spelling import speller
from rowlift.model.entity import FieldDef
from rowlift.model.errors import Invalid, PipelineError, Place
from rowlift.model.tasks import FieldSpec
from rowlift.model.types import NUMBERS, Type
from rowlift.steps.schema.scalars import Scalar, boolean_words
from rowlift.steps.schema.source import Namespace

UNSUPPORTED = "unsupported"
"""An option that holds an error, which is raised unless the step gives the field other values."""

_KINDS = {"char": "string", "big_integer": "long", "float": "double", "time": "datetime"}
_LONGEST_FLAW = 10_000
_RESOLUTIONS = (0, 0.001, 1, 60, 3600, 86_400, 31 * 86_400, 366 * 86_400)
"""The seconds that a pattern may cut from a moment."""
_USUAL_ROOM = 20
_ROOM = {
    **dict.fromkeys(("Internet.url", "Address.streetAddress", "Company.name", "Finance.iban"), 34),
    "Internet.emailAddress": 30,
    "Address.zipCode": 10,
    "Currency.code": 3,
    "Address.countryCode": 2,
}
"""The length within which enough of a placeholder's values lie, if it is not the usual one."""
_BY_NAME = {
    "(first|given)name": "Name.firstName",
    "(last|family|sur)name": "Name.lastName",
    "(full|customer)?name": "Name.name",
    "username|login": "Name.username",
    ".*email(address)?": "Internet.emailAddress",
    ".*phone(number)?|mobile": "PhoneNumber.phoneNumber",
    "url|website": "Internet.url",
    "ip(v4)?(address)?": "Internet.ipV4Address",
    "street(address)?": "Address.streetAddress",
    "city|town": "Address.city",
    "country": "Address.country",
    "countrycode": "Address.countryCode",
    "(zip|post|postal)(code)?": "Address.zipCode",
    "company(name)?": "Company.name",
    "currency(code)?": "Currency.code",
    "iban": "Finance.iban",
}


def with_flaw(field: FieldSpec, *values: Any) -> FieldSpec:
    return adding(field, flawValues=[*field.options.get("flawValues", ()), *values])


def unsupported(name: str, cause: str, place: Place | None) -> FieldSpec:
    fix = f'give "{name}" its values under the step\'s "fields", as with "regex" or "omit"'
    error = PipelineError(f'field "{name}": {cause}', fix, place)
    return FieldSpec(name, options={UNSUPPORTED: error}, place=place)


def record_of(name: str, members: Sequence[FieldSpec], place: Place | None) -> FieldSpec:
    field = FieldSpec(name, Type("record"), {"flawValues": ["n/a"]}, place)
    return field.with_children(tuple(members)) if members else field


def array_of(item: FieldSpec, least: int | None, most: int | None) -> FieldSpec:
    """Arrays inside arrays share one range of lengths, so it must suit every level."""
    bad = [[it] * (least or 1) for it in item.options.get("flawValues", ())]
    field = adding(item, flawValues=bad + [[]] * bool(least))
    if least or "arrayMinLen" in item.options:
        field = adding(field, arrayMinLen=max(least or 0, item.options.get("arrayMinLen", 0)))
    if most is not None:
        limit = item.options.get("arrayMaxLen", (least or 0) + 5)
        field = adding(field, arrayMaxLen=min(most, limit))
    return replace(field, type=Type("array", item=item.type))


def scalar_of(field: FieldDef, mode: str = "both", **options: Any) -> FieldSpec:
    """`options` say where the values come from, if the constraints are not to decide that."""
    scalar = Scalar(field, Namespace(), mode)
    kind = Type(_KINDS.get(field.type, field.type))
    found: dict[str, Any] = {}
    bounds = field.min, field.max, field.above, field.below
    ends = [None if it is None else _on_a_day(scalar.setting(it)) for it in bounds]
    wrong: list[Any] = ["n/a"]
    if scalar.held_as in NUMBERS:
        kind, found, beyond = _number(field, kind, *ends)
        wrong += beyond
    elif scalar.held_as in (date, time, datetime):
        found, beyond = _moment(scalar, kind, *ends)
        wrong += ["2023-02-30", *beyond]
    elif scalar.held_as in (str, bytes):
        found = _text(field, guess=not options.get("isUnique") and not options.get("isPrimaryKey"))
        lengths = (field.max_length or _LONGEST_FLAW) + 1, (field.min_length or 0) - 1
        wrong += ["?!", *("x" * it for it in lengths if 0 < it < _LONGEST_FLAW)]
        wrong += [] if field.allow_blank else [" "]
        wrong = [it.encode() for it in wrong] if scalar.held_as is bytes else wrong
    elif (field.true_values or field.false_values) and mode != "validate":
        kind, found = Type("string"), {"oneOf": [it[0] for it in boolean_words(field)]}
    if field.allowed is not None and scalar.held_as is not bool:
        allowed = [scalar.setting(it) for it in field.allowed if it is not None]
        options = {"oneOf": [_on_a_day(it) for it in allowed if _passes(scalar, it)]} | options
    if options.keys() & {"oneOf", "regex", "expression"}:
        kept = () if "oneOf" in options else ("minLen", "maxLen")
        found = {name: it for name, it in found.items() if name in kept}
        if any("->" in str(it) for it in options.get("oneOf", ())):
            options["oneOf"] = [f"{it}->1" for it in options["oneOf"]]
    made = FieldSpec(field.name, kind, found | options, field.place)
    if spelling := _spelling(field, scalar.held_as, mode):
        made = adding(made, spelling=spelling)
        spell = speller(OptionMap.of(made), kind)[1]
        wrong = [it if isinstance(it, str) else spell(it) for it in wrong]
    return with_flaw(made, *(it for it in wrong if not _passes(scalar, it)))


def _passes(scalar: Scalar, value: Any) -> bool:
    try:
        scalar.check(value)
    except Invalid:
        return False
    return True


def _spelling(field: FieldDef, held_as: type, mode: str) -> dict[str, Any]:
    if held_as is time:
        return {"pattern": field.pattern or "HH:mm:ss"}
    if mode == "validate" or held_as in (str, bytes, bool):
        return {}
    given = {"pattern": field.pattern, "epoch": field.epoch}
    return {key: it for key, it in given.items() if it} | (
        {"decimal": ","} if field.decimal == "," else {}
    )


def places_in(*numbers: Any) -> int:
    exponents = (Decimal(str(it)).normalize().as_tuple().exponent for it in numbers if it)
    return max([0, *(-int(it) for it in exponents)])


def _number(
    field: FieldDef, kind: Type, low: Any, high: Any, above: Any, below: Any
) -> tuple[Type, dict[str, Any], list[Any]]:
    """The type, the options, and some numbers that may lie beyond the bounds."""
    whole = kind.kind not in ("double", "decimal")
    places = 0 if whole else field.scale
    if places is None:
        places = max(2, places_in(low, high, above, below, *field.allowed or ()) + 1)
        places = min(places, field.precision - 1) if field.precision else places
    if above is not None:
        low = _next_to(above, places, 1) if low is None or low <= above else low
    if below is not None:
        high = _next_to(below, places, -1) if high is None or high >= below else high
    beyond = [end + step for end, step in ((low, -1), (high, 1)) if end is not None]
    if field.precision and field.precision - places <= 5:
        with localcontext(prec=60):
            top = 10 ** (field.precision - places) - Decimal(1).scaleb(-places)
        beyond.append(10 ** (field.precision - places))
        high = top if high is None else min(Decimal(str(high)), top)
        low = low if low is None else max(Decimal(str(low)), -top)
    found = {name: str(end) for name, end in (("min", low), ("max", high)) if end is not None}
    if kind.kind == "decimal":
        precision = min(field.precision or 38, 38)
        kind = Type("decimal", precision=precision, scale=min(places, precision))
    return kind, found | ({"round": places} if kind.kind == "double" else {}), [*beyond, -7]


def _next_to(bound: Any, places: int, direction: int) -> int | Decimal:
    """The nearest number with these places that is beyond a bound."""
    units = direction * (math.floor(direction * Fraction(str(bound)) * 10**places) + 1)
    return Decimal(f"{units}E-{places}") if places else units


def _on_a_day(value: Any) -> Any:
    return datetime.combine(date(2000, 1, 1), value) if isinstance(value, time) else value


def _moment(
    scalar: Scalar, kind: Type, low: Any, high: Any, above: Any, below: Any
) -> tuple[dict[str, Any], list[Any]]:
    field, spelling = scalar.field, _spelling(scalar.field, scalar.held_as, scalar.mode)
    letters = re.sub("'[^']*'", "", spelling.get("pattern", "Z"))
    zone = ZoneInfo(field.timezone) if field.timezone and not re.search("[XxZz]", letters) else None
    # A `max` is never reached, so it serves for `below` too.
    low = max((_as_written(it, zone) for it in (low, above) if it), default=None)
    high = min((_as_written(it, zone) for it in (high, below) if it), default=None)
    if low:
        options = OptionMap.of(FieldSpec(field.name, kind, {"spelling": spelling}))
        spell = speller(options, kind)[1] if spelling else lambda it: it
        later = (low + timedelta(seconds=it) for it in _RESOLUTIONS)
        with suppress(OverflowError):
            low = next((it for it in later if _passes(scalar, spell(it))), low)
    step = timedelta(minutes=1) if field.type == "time" else timedelta(days=2)
    beyond = []
    for end, sign in (low, -1), (high, 1):
        with suppress(OverflowError):
            beyond += [end + sign * step] if end else []
    if field.type == "time":
        low, high = low or datetime(2000, 1, 1, tzinfo=UTC), high or date(2000, 1, 2)
    found: dict[str, Any] = {key: str(it) for key, it in (("min", low), ("max", high)) if it}
    if zone and not (low and high and high - low < timedelta(days=1)):
        # Clocks change at night, and a schema rejects the times that they skip or repeat.
        found["timeBetween"] = {"start": "4:00", "end": "23:00"}
    return found, beyond


def _as_written(moment: Any, zone: ZoneInfo | None) -> Any:
    """Moments are drawn in UTC, and the text of one with no offset is read as a time in `zone`."""
    if not isinstance(moment, datetime) or (moment.tzinfo and not zone):
        return moment
    return (moment.astimezone(zone) if moment.tzinfo else moment).replace(tzinfo=UTC)


def _text(field: FieldDef, *, guess: bool) -> dict[str, Any]:
    least, most = (1, 1) if field.type == "char" else (field.min_length, field.max_length)
    found = {name: it for name, it in (("minLen", least), ("maxLen", most)) if it is not None}
    if field.pattern:
        return {"regex": field.pattern} | ({"minLen": 1} if field.required else {}) | found
    plain = re.sub("[^a-z0-9]", "", field.name.lower())
    named = next((it for regex, it in _BY_NAME.items() if re.fullmatch(regex, plain)), None)
    roomy = (least or 0) <= 2 and (most is None or most >= _ROOM.get(named or "", _USUAL_ROOM))
    if named and roomy and field.type == "string" and (guess or "email" in named):
        return found | {"expression": f"#{{{named}}}"}
    longest = min((least or 0) + 12, 10**9 if most is None else most)
    return found | {"regex": f"[A-Za-z0-9]{{{max(least or 0, min(4, longest))},{longest}}}"}

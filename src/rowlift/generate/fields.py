"""The generator that a field's type and options ask for."""

from __future__ import annotations

import string
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from hashlib import md5

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from rowlift.generate import ranges
from rowlift.generate.draws import Draws, Numbers, Values, choice, key_of, shuffled
from rowlift.generate.expand import OF_THE_WHOLE, SOURCES, VALUE_TYPE, first_of
from rowlift.generate.flaws import FLAW, flaw_picks
from rowlift.generate.literals import LARGEST_FLOATS, dtype_of, edge_cases, largest_units, literal
from rowlift.generate.options import OptionMap, Warn, to_count, to_share, to_whole
from rowlift.generate.paths import Path, without
from rowlift.generate.patterns import Pattern, characters
from rowlift.generate.placeholder_table import UUID
from rowlift.generate.placeholders import MOMENT_FORMAT, from_expression
from rowlift.generate.regexes import from_regex
from rowlift.generate.spelling import speller
from rowlift.model.errors import RunError
from rowlift.model.tasks import FieldSpec, spark_name
from rowlift.model.types import INTEGER_BITS, Type

_LETTERS = f"{string.ascii_letters}{string.digits} "
_SQL_WEIGHT = 32
_MOST_REDRAWS, _TRIAL_REDRAWS = 100_000, 2000
_LARGEST_DEALT = 64
_FIXES = {
    "regex": "keep to literals, plain classes such as [b-df-h], groups, | and repeats",
    "expression": "use placeholders that rowlift has, such as #{Name.name}, or a regex",
    "maxLen": "lower it",
}


class Context(Struct, frozen=True, kw_only=True):
    key: int
    now: datetime
    locale: str
    warn: Warn
    rows: int = 0
    """How many values a counter must reach."""
    by_group: bool = False
    """Whether a counter moves on with each group, rather than with each row."""
    given: Mapping[Path, Values] = {}
    """Generators that replace a field's own."""


def values_of(field: FieldSpec, path: Path, context: Context) -> Values:
    if path in context.given:
        return context.given[path]
    options = OptionMap.of(field)
    own_seed = options.get("seed", to_whole, 0)
    key = key_of(own_seed) if "seed" in options else key_of(context.key, path)
    return with_nulls(_chosen(field, path, context), options).keyed(key)


def with_nulls(values: Values, options: OptionMap, label: object = "null") -> Values:
    if not options.flag("enableNull"):
        return values
    share = options.get("nullProb", to_share, 0.1)
    return values.nulled(lambda draws: draws.fork(label).fractions() < share)


def source_of(field: FieldSpec) -> str | None:
    return next((name for name in SOURCES if name in field.options), None)


def lengths_of(field: FieldSpec) -> tuple[int, int]:
    """The least and the greatest length of an array or a map."""
    names = ("mapMinSize", "mapMaxSize") if field.type.key else ("arrayMinLen", "arrayMaxLen")
    return OptionMap.of(field).lengths(*names, 0, 5)


def _chosen(field: FieldSpec, path: Path, context: Context) -> Values:
    kind, source, options = field.type, source_of(field), OptionMap.of(field)
    if source == "sql":
        dtype = dtype_of(kind)
        return Values(lambda draws: pl.Series(dtype=dtype).clear(len(draws)), 0, _SQL_WEIGHT)
    if kind.item and source != "static":
        return _collection(field, kind.item, path, context)
    if kind.fields and source not in ("static", "oneOf"):
        if source:
            raise options.error(source, f'"{source}" cannot fill a struct', "put it on a member")
        members = {it.name: values_of(it, (*path, it.name), context) for it in field.children}
        return Values(
            lambda draws: frame_of(members, draws).to_struct(),
            weight=sum(len(name) + it.weight for name, it in members.items()),
        )
    if FLAW in options:
        return flaw_picks(options.written[FLAW], context.rows)
    if VALUE_TYPE in options and not kind.item:
        inner = replace(without(field, VALUE_TYPE), type=options.written[VALUE_TYPE])
        spell, dtype = speller(options, inner.type)[1], dtype_of(kind)
        drawn = _chosen(inner, path, context)
        # Different dates may be spelt alike, so only numbers keep their codes.
        drawn = Values(drawn.draw) if inner.type.kind in ("date", "datetime") else drawn
        return drawn.then(lambda it: pl.Series(list(map(spell, it.to_list())), dtype=dtype))
    values = _SOURCES[source](options, kind, context)
    if source and not kind.item:
        values = _bounded(_rounded(values, options, kind), options, kind, context.now)
    if options.flag("enableEdgeCase") and (extremes := edge_cases(kind)):
        share = options.get("edgeCaseProb", to_share, 0.5)
        return _now_and_then(values, choice(pl.Series(extremes, dtype=dtype_of(kind))), share)
    return values


def frame_of(columns: Mapping[str, Values], draws: Draws) -> pl.DataFrame:
    return pl.DataFrame({name: values.draw(draws) for name, values in columns.items()})


def _rounded(values: Values, options: OptionMap, kind: Type) -> Values:
    if (places := ranges.places_of(options, kind)) is None or kind.kind in INTEGER_BITS:
        return values
    return Values(values.draw).then(lambda it: it.round(places, "half_away_from_zero"))


def _bounded(values: Values, options: OptionMap, kind: Type, now: datetime) -> Values:
    """Keep values from a list or a pattern within the written bounds, by drawing again."""
    bounds, measure = ranges.written_bounds(options, kind, now), pl.first()
    if "minLen" in options or "maxLen" in options:
        least, most = options.lengths("minLen", "maxLen", 0, 10**9)
        if isinstance(values, Pattern) and least <= values.shortest and values.weight <= most:
            return values
        bounds = {"minLen": least, "maxLen": most}
        measure = measure.str.len_chars() if kind.kind == "string" else measure.bin.size()
    if not bounds:
        return values
    beyond = pl.any_horizontal(
        measure < end if name.startswith("min") else measure > end for name, end in bounds.items()
    )

    def draw(draws: Draws, attempts: int = _MOST_REDRAWS) -> pl.Series:
        missing, found, places, own = np.arange(len(draws)), [], [], draws
        for attempt in range(attempts):
            drawn = values.draw(own)
            wrong = drawn.to_frame("v").select(beyond.fill_null(False)).to_series()
            found.append(drawn.filter(~wrong))
            places.append(missing[~wrong.to_numpy()])
            if not len(missing := missing[wrong.to_numpy()]):
                return pl.concat(found, rechunk=True).gather(np.argsort(np.concatenate(places)))
            own = draws.only(missing).fork(attempt)
        name = next(it for it in bounds if it in options)
        cause = "its values seldom or never lie within its bounds"
        raise options.error(name, cause, "widen the bounds, or change the values")

    # A trial finds bounds that cannot be met before any step writes.
    draw(Draws.of(np.arange(4, dtype=np.uint64)), _TRIAL_REDRAWS)
    return Values(draw, weight=values.weight)


def _now_and_then(usual: Values, other: Values, share: float) -> Values:
    def draw(draws: Draws) -> pl.Series:
        keep = pl.Series(draws.fork("when").fractions() >= share)
        return usual.draw(draws).zip_with(keep, other.draw(draws.fork("other")))

    return Values(draw, weight=usual.weight)


def _distinct_codes(draws: Draws, size: int, position: Numbers, owner: Numbers) -> Numbers:
    """Codes for the elements of arrays, of which none occurs twice in one array."""
    if size <= _LARGEST_DEALT:
        return np.argsort(draws.fork("key").wide_bits(size)).view(np.uint64)[owner, position]
    return shuffled((draws.fork("key").below(size)[owner] + position) % size, size, draws.key)


def _collection(field: FieldSpec, item: Type, path: Path, context: Context) -> Values:
    (least, most), options = lengths_of(field), OptionMap.of(field)
    outermost = () if field.type.key else ("arrayEmptyProbability", "arrayUnique")
    element = replace(without(field, *OF_THE_WHOLE, *outermost), type=item)
    items = _chosen(element, path, replace(context, rows=context.rows * most))
    keys = field.type.key and _random(OptionMap("", {}, None), field.type.key, context)
    if keys and keys.size < most:
        cause = f"its keys have too few values for {most} entries"
        raise options.error("mapMaxSize", cause, 'lower "mapMaxSize"')
    distinct = not keys and options.flag("arrayUnique") and not items.serial
    if distinct and least > max(items.size, 1):
        found = f"there are only {items.size}" if items.size else "they cannot be counted"
        cause = f"it needs {least} different values, but {found}"
        raise options.error("arrayMinLen", cause, 'lower "arrayMinLen", or list more values')
    most = min(most, items.size) if distinct and items.size else most
    empty = 0.0 if keys else options.get("arrayEmptyProbability", to_share, 0.0)
    dtype = dtype_of(field.type)

    def draw(draws: Draws) -> pl.Series:
        lengths = draws.fork("length").between(least, most)
        if empty:
            lengths *= draws.fork("empty").fractions() >= empty
        inner, position, owner = draws.elements(lengths, most)
        if distinct and items.size:
            inner = replace(inner, codes=_distinct_codes(draws, items.size, position, owner))
        flat = items.draw(inner)
        if keys:
            drawn = keys.draw(inner.fork("key", _distinct_codes(draws, keys.size, position, owner)))
            flat = pl.DataFrame({"key": drawn, "value": flat}).to_struct()
        owned = pl.DataFrame({"owner": pl.Series(owner).set_sorted(), "item": flat})
        if distinct and not items.size:
            owned = owned.unique(maintain_order=True)
        filled = owned.group_by("owner", maintain_order=True).agg("item")["item"]
        lists = pl.concat([pl.Series([[]], dtype=dtype), filled], rechunk=True)
        return lists.gather(np.cumsum(lengths > 0) * (lengths > 0))

    return Values(draw, weight=8 + most * (items.weight + (keys.weight if keys else 0)))


def _text(options: OptionMap, name: str, kind: Type, build: Callable[[], Values]) -> Values:
    """Generate text, and convert it to the field's type."""
    try:
        values = build()
    except ValueError as error:
        raise options.error(name, f'"{name}" {error}', _FIXES[name]) from None
    if kind.kind in ("string", "bytes"):
        return values.then(lambda texts: texts.cast(dtype_of(kind)))

    def read(texts: pl.Series) -> pl.Series:
        typed = texts.cast(dtype_of(kind), strict=False) if kind.kind in INTEGER_BITS else None
        if kind.kind == "datetime":
            typed = texts.str.to_datetime(MOMENT_FORMAT, strict=False).cast(dtype_of(kind))
        if typed is not None and not typed.has_nulls():
            return typed
        distinct = texts.unique(maintain_order=True)
        try:
            parsed = [literal(text := it, kind) for it in distinct]
        except ValueError as error:
            cause = f'what "{name}" gives {error}, not "{text}"'
            wrong = options.error(name, cause, "change it, or use the type string")
            raise RunError(wrong.cause, wrong.fix, wrong.place) from None
        return texts.replace_strict(distinct, pl.Series(parsed, dtype=dtype_of(kind)))

    # The result takes no codes, since different texts, such as 7 and 07, may be one number.
    return Values(values.draw).then(read)


def _random(options: OptionMap, kind: Type, context: Context) -> Values:
    if kind.kind in ("string", "bytes"):
        lengths = options.lengths("minLen", "maxLen", 1, 20)
        return _text(options, "maxLen", kind, lambda: characters(_LETTERS, *lengths))
    if kind.kind in ("date", "datetime"):
        return ranges.moments(options, kind, context.now)
    if kind.kind in LARGEST_FLOATS:
        return ranges.floats(options, kind)
    if kind.kind == "boolean":
        return choice(pl.Series([False, True]))
    return ranges.exact_numbers(options, kind, context.warn)


def _counter(options: OptionMap, kind: Type, context: Context, start: int, step: int) -> Values:
    exact = kind if kind.kind in (*INTEGER_BITS, "decimal") else Type("long")
    limit = min(largest_units(exact) // 10**exact.scale, 2**63 - 1)
    if max(abs(start), abs(step), abs(start + step * max(context.rows - 1, 0))) > limit:
        cause = f"counting {context.rows:,} rows from {start} goes beyond the type {exact.kind}"
        raise options.error("incremental", cause, "use a wider type, or start lower")
    if kind.kind in ("boolean", "date", "datetime", "bytes", "float"):
        raise options.error(
            "incremental", f"a {spark_name(kind.kind)} cannot count", "use the type long"
        )

    def draw(draws: Draws) -> pl.Series:
        index = draws.group if context.by_group else draws.row
        return pl.Series(index.view(np.int64) * step + start).cast(dtype_of(kind))

    return Values(draw, serial=bool(step))


def _incremental(options: OptionMap, kind: Type, context: Context) -> Values:
    return _counter(options, kind, context, first_of(options), 1)


def _sequence(options: OptionMap, kind: Type, context: Context) -> Values:
    if not isinstance(written := options.written["sequence"], dict):
        options = options.adding(
            sequence={} if str(written).lower() == "true" else {"start": written}
        )
    own = options.inner("sequence", ("start", "step", "prefix", "suffix", "padding"))
    start, step = own.get("start", to_whole, 1), own.get("step", to_whole, 1)
    values = _counter(options, kind, context, start, step)
    prefix, suffix = own.get("prefix", str, ""), own.get("suffix", str, "")
    padding = min(own.get("padding", to_count, 0), 100)
    if kind.kind == "string":
        return values.then(lambda texts: prefix + texts.str.zfill(padding) + suffix)
    if prefix or suffix or padding:
        cause = "a prefix, a suffix or padding needs the type string"
        raise options.error("sequence", cause, 'remove "type"')
    return values


def _digests(texts: pl.Series) -> pl.Series:
    hexes = pl.Series(
        [md5(it.encode(), usedforsecurity=False).hexdigest() for it in texts.to_list()],
        dtype=pl.String,
    )
    pieces = [hexes.str.slice(*span) for span in ((0, 8), (8, 4), (12, 4), (16, 4), (20, 12))]
    return pl.select(pl.concat_str(pieces, separator="-")).to_series()


def _uuid(options: OptionMap, kind: Type, context: Context) -> Values:
    if kind.kind != "string":
        raise options.error("uuid", '"uuid" needs the type string', 'remove "type"')
    if "incremental" in options:
        return replace(_incremental(options, kind, context).then(_digests), weight=36)
    return from_regex(UUID)


def _static(options: OptionMap, kind: Type, _: Context) -> Values:
    value = options.convert("static", options.written["static"], lambda it: literal(it, kind))
    return choice(pl.Series([value], dtype=dtype_of(kind)), weight=len(str(value)))


def _one_of(options: OptionMap, kind: Type, _: Context) -> Values:
    values, weights = options.choices(lambda written: literal(written, kind))
    longest = max(len(str(value)) for value in values)
    return choice(pl.Series(values, dtype=dtype_of(kind)), weights, longest)


def _regex(options: OptionMap, kind: Type, _: Context) -> Values:
    written, reach = options.get("regex", str, ""), options.get("minLen", to_count, 0)
    return _text(options, "regex", kind, lambda: from_regex(written, reach))


def _expression(options: OptionMap, kind: Type, context: Context) -> Values:
    written = options.get("expression", str, "")
    build = partial(from_expression, written, context.locale, context.now)
    return _text(options, "expression", kind, build)


_SOURCES: dict[str | None, Callable[[OptionMap, Type, Context], Values]] = {
    "uuid": _uuid,
    "incremental": _incremental,
    "sequence": _sequence,
    "static": _static,
    "oneOf": _one_of,
    "regex": _regex,
    "expression": _expression,
    None: _random,
}

"""Groups a spill's records with DuckDB.

DuckDB computes the aggregates too, where it is sure to give the result that `aggregates` defines.
Otherwise it only puts each group's records together, and workers feed them to those definitions.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from rowlift.io.files.tasks import result_of
from rowlift.model.sets import EDGES, AggregateStep, Measure
from rowlift.steps.sets.aggregates import HOLDING, too_large
from rowlift.steps.sets.database import OutOfMemory, as_bytes
from rowlift.steps.sets.pieces import LIMB_BITS, MOMENT, NULL
from rowlift.steps.sets.results import ResultChunk
from rowlift.steps.sets.spill import POSITION, TABLE, Spill

_INTEGER_BITS = 126
"""A sum of up to so many bits is one integer. A longer one is cut into limbs."""
_MOST_LIMBS = 6
_SAFE_EXPONENT = 600
"""Floats between two to the minus this and two to this can be scaled with no loss."""
_MOST_SCALES_APART = 6
"""Decimals whose scales are no further apart add up within 128 bits."""
_ONE_SPELLING = (NULL, "text", "int", "bool", "date", MOMENT)
"""The forms in which equal values are identical."""

_Output = tuple[list[str], tuple[Any, ...]]
"""The SQL for one field of the result, and the recipe by which `decoding` finishes it."""


def groups(step: AggregateStep, spill: Spill) -> Iterator[ResultChunk]:
    """One record for each group, in order of first appearance. The spill must be finished."""
    if step.window:
        step = replace(step, by=(*step.by, *EDGES), window=None)
    if not spill.count:
        yield from [] if step.by else [ResultChunk(b"", "no_records", (step,))]
        return
    measures = [_measure(it, spill) for it in step.measures]
    if None in measures:
        yield from _in_python(step, spill)
        return
    outputs: list[_Output] = []
    for field in step.by:
        column, form = spill.column(field), spill.profile(field).form
        first = column if form in _ONE_SPELLING else f"arg_min({column}, {POSITION})"
        outputs.append(([first], ("stored", form)))
    outputs += filter(None, measures)
    columns = [sql for output, _ in outputs for sql in output]
    named = ", ".join(f"{sql} AS c{at}" for at, sql in enumerate(columns))
    recipes = [(len(output), *recipe) for output, recipe in outputs]
    for batch in _totals(named, ", ".join(map(spill.key, step.by)), spill):
        yield ResultChunk(as_bytes(batch), "totals", (step, recipes))


def _totals(columns: str, keys: str, spill: Spill) -> Iterator[pa.RecordBatch]:
    if not keys:
        return spill.batches(f"SELECT {columns} FROM {TABLE}")
    with suppress(OutOfMemory):
        query = f"SELECT {columns} FROM {TABLE} GROUP BY {keys} ORDER BY min({POSITION})"
        batches = spill.batches(query)
        return chain(list(islice(batches, 1)), batches)
    # DuckDB cannot spill the text that aggregates hold, so it gets a share of the groups at a time.
    into = "CREATE OR REPLACE TABLE totals AS"
    for table in spill.partitions(f"hash({keys})", f"key % {spill.partition_count + 1}"):
        query = f"SELECT {columns}, min({POSITION}) AS start FROM {table} GROUP BY {keys}"
        spill.database.rows(f"{into} {query}")
        into = "INSERT INTO totals"
    return spill.batches("SELECT * EXCLUDE (start) FROM totals ORDER BY start")


def left_to_python(step: AggregateStep, spill: Spill) -> list[str]:
    """The fields that DuckDB cannot compute exactly. With any, Python computes them all."""
    return [it.name for it in step.measures if spill.count and not _measure(it, spill)]


def _measure(measure: Measure, spill: Spill) -> _Output | None:
    """None if Python has to compute the measure."""
    kind, field = measure.kind, measure.field
    if field is None:
        return (["count(*)"], ("stored", "int")) if kind == "count" else None
    column, profile = spill.column(field), spill.profile(field)
    form, stored = profile.form, ("stored", profile.form)
    if kind == "count":
        return [f"count({column})"], ("stored", "int")
    if kind == "count_distinct":
        return [f"count(DISTINCT {spill.key(field)})"], ("stored", "int")
    if kind in ("first", "last"):
        return [f"arg_{'min' if kind == 'first' else 'max'}({column}, {POSITION})"], stored
    if kind in ("min", "max"):
        # Of equal values, such as 1.0 and 1.00, Python gives the first.
        earlier = POSITION if kind == "min" else f"-{POSITION}"
        best = f"arg_{kind}({column}, ({spill.key(field)}, {earlier}))"
        if form in _ONE_SPELLING or (form == "float" and profile.finite):
            best = f"{kind}({column})"
        if form == "float" and profile.negative_zero:
            # Neither of those keeps the sign of a zero.
            first_zero = f"arg_min({column}, {POSITION}) FILTER ({column} = 0)"
            best = f"CASE WHEN {best} = 0 THEN {first_zero} ELSE {best} END"
        return [best], stored
    if kind not in ("sum", "mean"):
        return None
    low, high = profile.span or (0, 1)
    mean = kind == "mean"

    def counted(total: str, *more: str) -> list[str]:
        """A sum needs to know only whether it had values, which spares each group a count."""
        return [f"count({column})" if mean else f"({total} IS NOT NULL)::TINYINT", total, *more]

    if form in (NULL, "int", "bool"):
        return counted(f"sum({column}::BIGINT)"), ("integer_sum", mean)
    if form == "decimal" and high - low <= _MOST_SCALES_APART:
        parts = counted(f"sum({spill.units(field)})", f"max({column}.scale)")
        return parts, ("decimal_sum", mean, high)
    starts = range(low, high, LIMB_BITS)
    safe = len(starts) <= _MOST_LIMBS and max(-low, high) < _SAFE_EXPONENT
    if form != "float" or not profile.finite or not safe:
        return None
    if high - low + spill.count.bit_length() <= _INTEGER_BITS:
        return counted(f"sum(({column} * '{2.0**-low!r}'::DOUBLE)::HUGEINT)"), (
            "float_sum",
            mean,
            low,
        )
    above = [f"trunc({column} * '{2.0**-it!r}'::DOUBLE)" for it in starts]
    higher = [*(f"{it} * '{2.0**LIMB_BITS!r}'::DOUBLE" for it in above[1:]), "0"]
    limbs = [f"sum(({own} - {rest})::BIGINT)" for own, rest in zip(above, higher, strict=True)]
    return counted(*limbs), ("float_sum", mean, low)


def _in_python(step: AggregateStep, spill: Spill) -> Iterator[ResultChunk]:
    columns = {it.name: spill.column(it) for it in step.fields}
    wanted = [*columns.values(), *(spill.layout.record_columns if step.has_functions else ())]
    query = f"SELECT 0 AS start, {', '.join(wanted)} FROM {TABLE} ORDER BY {POSITION}"
    if step.by:
        keys = list(map(spill.key, step.by))
        named = ", ".join(f"{key} AS g{at}" for at, key in enumerate(keys))
        same = " AND ".join(f"{key} IS NOT DISTINCT FROM g{at}" for at, key in enumerate(keys))
        query = (
            f"SELECT start, {', '.join(wanted)} FROM {TABLE}"
            f" JOIN (SELECT {named}, min({POSITION}) AS start FROM {TABLE} GROUP BY ALL) ON {same}"
            f" ORDER BY start, {POSITION}"
        )
    holds, most = any(it.kind in HOLDING for it in step.measures), spill.limits.group_records

    profiles = {spill.column(it): spill.profile(it) for it in step.by}
    layout = replace(spill.layout, profiles=spill.layout.profiles | profiles)

    def chunk(batches: list[pa.RecordBatch], begun: bytes | None) -> ResultChunk:
        data = as_bytes(pa.concat_batches(batches))  # type: ignore[attr-defined]
        return ResultChunk(data, "folded", (step, columns, layout, most, begun))

    # These hold the last group so far, which the next batch may go on with.
    waiting: list[pa.RecordBatch] = []
    begun: bytes | None = None
    for batch in spill.batches(query):
        starts = batch["start"]
        last = starts[-1].as_py()
        cut = bisect_left(starts, last, key=lambda it: it.as_py())
        if cut or (waiting and waiting[-1]["start"][-1].as_py() != last):
            yield chunk([*waiting, batch[:cut]], begun)
            waiting, begun = [], None
        elif waiting and not holds:
            begun, waiting = result_of(spill.workers.call(_begin, chunk(waiting, begun))), []
        waiting.append(batch[cut:])
        if holds and sum(map(len, waiting)) > most:
            raise too_large(step, most)
    yield chunk(waiting, begun)


def _begin(chunk: ResultChunk) -> bytes:
    from rowlift.steps.sets.decoding import begun_group

    return begun_group(bytes(chunk.data), *chunk.arguments)

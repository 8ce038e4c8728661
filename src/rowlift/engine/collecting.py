"""Makes a piece of the records that one chunk brings to a step over many records."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import polars as pl
from msgspec.structs import replace

from rowlift.engine.gathered import GatheredRows
from rowlift.engine.ledger import Failure, Ledger
from rowlift.engine.lineages import Lineages
from rowlift.engine.message_encoding import carrying
from rowlift.engine.operations import Collect
from rowlift.io.formats.messages import record_of
from rowlift.model.errors import Invalid, Problem
from rowlift.model.flow import Decoded
from rowlift.model.sets import ExpectStep, SortStep, SqlStep
from rowlift.steps.sets.columns import piece_of
from rowlift.steps.sets.pieces import LINE, SOURCE, Piece


def collected(ledger: Ledger, decoded: Callable[[], Decoded]) -> dict[int, Piece]:
    """By operation, the pieces. A record that a step cannot take is noted as a failure."""
    return {
        index: _piece(ledger, index, records, numbers, decoded)
        for index, (records, numbers) in ledger.collected.items()
        if len(records)
    }


def lines_of(ledger: Ledger, decoded: Callable[[], Decoded]) -> Lineages | None:
    """The line of each record of a sorted chunk, by which a caller's table finds its row."""
    plan = ledger.plan
    moved = plan.start and not plan.ops[plan.start - 1].merges
    if not (moved and any(port.origins for port in plan.ports)):
        return None
    places = getattr(decoded(), "places", None)
    return places and Lineages(places()[LINE])


def _piece(
    ledger: Any, index: int, records: Any, numbers: Any, decoded: Callable[[], Decoded]
) -> Piece:
    op: Collect = ledger.plan.ops[index]
    spec, messages = op.spec, None
    if isinstance(records, list) and (ledger.plan.messages or None in records):
        records, numbers, messages = _from_messages(ledger, index, records, numbers)
    piece, refused = Piece(len(records)), dict[int, Problem]()
    if not isinstance(spec, SqlStep) and len(records):
        places = None
        if isinstance(spec, SortStep | ExpectStep):
            origins = ledger.lineages(numbers).origins if ledger.child_count else numbers
            places = places_in(decoded())[pl.Series(origins, dtype=pl.UInt32)]
        piece, refused = piece_of(spec, records, op.shape.types, messages, places)
    if op.encoder:
        part = op.encoder.encode(records, op.shape)
        piece, refused = replace(piece, count=part.count, part=part), refused | dict(part.refused)
    for position, problem in refused.items():
        if isinstance(spec, ExpectStep):
            cause = (
                f'"{problem.field}" cannot be checked: {problem.message.partition(", found")[0]}'
            )
            raise spec.error(cause, "give the field a type in a schema step before this one")
        ledger.failures.append(Failure(ledger.lineage(numbers[position]), index, (problem,)))
    return piece


def _from_messages(
    ledger: Any, index: int, rows: list[Any], numbers: list[int]
) -> tuple[list[Any], list[int], list[Any] | None]:
    """Each message as a record. Where a row is None, no step has changed the payload."""
    plan = ledger.plan
    moves = plan.messages and isinstance(plan.ops[index].spec, SortStep)
    records, kept, messages = [], [], []
    for row, number in zip(rows, numbers, strict=True):
        message = ledger.messages[number]
        try:
            if row is None:
                row = record_of(message, plan.limits.nesting)
            elif moves:
                message = carrying(row, message, plan.limits)
        except Invalid as invalid:
            ledger.failures.append(Failure(ledger.lineage(number), index, invalid.problems))
            continue
        records.append(row)
        kept.append(number)
        messages.append(message)
    return records, kept, messages if plan.messages else None


def places_in(decoded: Decoded) -> pl.DataFrame:
    """The source and the line of each of a chunk's records."""
    if known := getattr(decoded, "places", None):
        places: pl.DataFrame = known()
        return places
    count, several = len(decoded.records), isinstance(decoded, GatheredRows)
    (last,) = decoded.originals([count - 1])
    if last.line == count - 1 and not (last.source or several):
        lines = pl.int_range(count, eager=True)
        return pl.DataFrame({SOURCE: pl.Series(dtype=pl.String).clear(count), LINE: lines})
    originals = decoded.originals(range(count))
    if isinstance(decoded, GatheredRows):
        originals = list(map(decoded.placed, originals))
    sources = [
        it.source and it.source.encode(errors="backslashreplace").decode() for it in originals
    ]
    return pl.DataFrame(
        {SOURCE: sources, LINE: [it.line for it in originals]},
        {SOURCE: pl.String, LINE: pl.Int64},
    )

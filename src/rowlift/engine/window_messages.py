"""A window as a message, which has the window's end as its time, and an id that a repeat shares."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from rowlift.engine.plan import Plan
from rowlift.engine.received import replay_mark
from rowlift.io.formats.messages import record_of
from rowlift.io.rejects.typed import TYPES, restore_types, typed_original
from rowlift.model.errors import Invalid
from rowlift.model.messages import Message, derived_id
from rowlift.model.sets import DEVICE, WINDOW_FIELDS, AggregateStep
from rowlift.model.types import Row
from rowlift.steps.keys import hashed
from rowlift.steps.sets.times import time_of


def messages_of(plan: Plan, index: int, rows: list[Row]) -> list[Message]:
    """The windows of an operation, as messages that a replay can start after it."""
    step, after, messages = _spec_of(plan, index), replay_mark(plan, index), []
    for row in rows:
        original = typed_original(row, 0, None)
        types = tuple(map(tuple, (original.context or {}).get(TYPES, ())))
        message = Message(original.record or original.raw or b"", after=after, value_types=types)
        messages.append(_stamped(message, row, step, plan))
    return messages


def stamp_windows(ledger: Any, start: int, records: Any) -> None:
    """Stamp the messages of the records that come in at this operation, if they are windows."""
    plan = ledger.plan
    step = plan.ops[start - 1].step
    index = next((at for at, op in enumerate(plan.ops) if op.has_window and op.step == step), None)
    if index is not None and not plan.messages:
        spec = _spec_of(plan, index)
        for number, row in enumerate(records if isinstance(records, list) else records.rows()):
            # A replayed reject may have been edited.
            with suppress(KeyError, Invalid):
                ledger.messages[number] = _stamped(ledger.messages[number], row, spec, plan)


def as_records(ledger: Any, numbers: Sequence[int], known: list[Row] | None = None) -> list[Any]:
    """The records of the messages that are windows, with their types, and None for the others."""
    rows: list[Any] = []
    for number in numbers:
        message, row = ledger.messages[number], known and known[number]
        if message.value_types and not row:
            with suppress(Invalid):
                row = record_of(message, ledger.plan.limits.nesting)
                restore_types(row, {TYPES: message.value_types})
        if message.after:
            # What a port is sent may reach another pipeline, where it starts at the top.
            ledger.messages[number] = replace(message, after="", value_types=())
        rows.append(row or None)
    return rows


def _spec_of(plan: Plan, index: int) -> AggregateStep:
    spec: AggregateStep = getattr(plan.ops[index], "spec")  # noqa: B009
    return spec


def _stamped(message: Message, row: Row, step: AggregateStep, plan: Plan) -> Message:
    key = [row[it.output_name] for it in step.by]
    start, end = (time_of(row[name], name) for name in WINDOW_FIELDS)
    parts = {it.name: value for it, value in zip(step.by, key, strict=True) if type(value) is str}
    return replace(
        message,
        device=parts.get(DEVICE),
        path=parts.get("message.path", "/"),
        time=end * 1000,
        id=derived_id(plan.project, f"{plan.name}/{step.name}/{hashed(key).hex()}/{start}/{end}"),
        project=plan.project,
    )

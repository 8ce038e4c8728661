"""After a merge, a reject holds its record as its own step received it, and is replayed from there.

Such a record was never read, so there is no original to go back to. The steps run one at a time,
and each one's records are kept until its failures are known.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any
from zlib import crc32

from msgspec.structs import replace

from rowlift.engine.ledger import Ledger
from rowlift.engine.plan import Plan
from rowlift.io.rejects.typed import AFTER, typed_original
from rowlift.model.identities import given_name
from rowlift.model.rows import snapshot


def replay_mark(plan: Plan, index: int) -> str:
    """How a reject names the step that ends at this operation.

    A step with no name may move in an edit, so its mark also covers the operations before it.
    """
    op = plan.ops[index]
    if op.has_window and op.step in (it.step for it in plan.ops[index + 1 : index + 2]):
        return f"{op.step} (before its functions)"
    if op.ends_segment or op.keeps_open or given_name(op.step):
        return op.step
    before = [(it.kind, it.field, it.emits) for it in plan.ops[: index + 1]]
    return f"{op.step} ({crc32(ascii(before).encode()):08x})"


def start_after(plan: Plan, after: str) -> int:
    """The operation at which a closed window starts, or 0 if its step is gone."""
    steps = (at for at, op in enumerate(plan.ops) if op.keeps_open)
    return next((at + 1 for at in steps if replay_mark(plan, at) == after), 0)


def step_ends(plan: Plan, start: int, stop: int) -> Iterator[int]:
    """Where to pause between these operations. Steps that may share state stay together."""
    ops, first = plan.ops, plan.first_on_messages
    shared = [at for at in range(start, stop) if plan.traits[at].is_ordered]
    for at in range(start + 1, stop if first is None else min(stop, first + 1)):
        if ops[at].step != ops[at - 1].step and not (shared and shared[0] < at <= shared[-1]):
            yield at
    yield stop


class Received:
    """The records that are about to meet the operation `index`."""

    def __init__(self, ledger: Ledger, index: int, records: Any, numbers: Any) -> None:
        ops = ledger.plan.ops
        self._ledger, self._since, self._numbers = ledger, len(ledger.failures), numbers
        # The chunk itself has the records of the segment's first step.
        begins = ledger.plan.start < index < len(ops) and ops[index].step != ops[index - 1].step
        self._mark = replay_mark(ledger.plan, index - 1) if begins else None
        self._records = _copy_of(records) if begins else None

    def note_failures(self) -> None:
        ledger = self._ledger
        if self._records is None or len(ledger.failures) == self._since:
            return
        rows = self._records if isinstance(self._records, list) else self._records.rows()
        by_lineage = dict(zip(map(ledger.lineage, self._numbers), rows, strict=True))
        for at, failure in enumerate(ledger.failures[self._since :], self._since):
            origin, child = failure.lineage
            depth = next(it for it in range(len(child) + 1) if (origin, child[:it]) in by_lineage)
            if (row := by_lineage[origin, child[:depth]]) is not None:
                original = typed_original(row, 0, None)
                context = (original.context or {}) | {AFTER: self._mark}
                received = replace(original, context=context), depth
                ledger.failures[at] = replace(failure, received=received)


def _copy_of(records: Any) -> Any:
    if isinstance(records, list):
        return snapshot(records)
    from rowlift.model.columns import ObjectColumn, Table

    columns = {
        name: ObjectColumn(snapshot(it.values())) if isinstance(it, ObjectColumn) else it
        for name, it in records.columns.items()
    }
    return Table(columns, len(records))

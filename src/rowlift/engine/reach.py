"""Decides what becomes of a record in which a step's field is not plainly where its name says.

- A step that conceals follows its field into another shape or letter case. Other steps reject it.
- A step that conceals rejects a record that has its field in two spellings, since the second may be
  another field. If the pipeline names that spelling too, it is a field in its own right.
- A record with a nearly equal key is rejected, if the step conceals or the input never ends.
- On an endless input, a step that conceals rejects records until one has had its field.
- Any other record that lacks the field is counted, and goes on.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import islice
from typing import TYPE_CHECKING, Any

from rowlift.engine.plan import Plan
from rowlift.model.errors import Invalid
from rowlift.model.lookalikes import Lookalikes
from rowlift.model.names import loosely
from rowlift.model.paths import (
    EACH,
    SHAPE,
    Found,
    Slot,
    Trail,
    find,
    first_keys,
    paths_in,
    pattern_of,
    spell,
    value_of,
)
from rowlift.model.types import Row

if TYPE_CHECKING:
    from rowlift.engine.ledger import Ledger

_PATHS_FOR_SUGGESTIONS = 200


class Reach:
    """One named field of one operation, in one process."""

    def __init__(self, plan: Plan, position: int) -> None:
        self.position, self.need = position, plan.named[position]
        need, op = self.need, plan.ops[self.need.op]
        self.creates = bool(need.is_set and op.rule and op.rule.new)
        self._awaited = plan.awaits(need)
        # Trimming `Email` must not keep a mask on `email` away from it.
        self._others = {it.name for it in plan.named if it.conceals or not need.conceals}
        self._others.update(_declared(plan))
        self._named = self._others.union(it.name for it in plan.named)
        slips = not self.creates and (need.conceals or plan.endless)
        self._lookalikes = Lookalikes([need.path], self._others, slips=slips, twins=need.conceals)
        self.unrelated = self._lookalikes.unrelated
        """Keys that are known not to stand for the field, so that their records need no search."""

    def slots(self, row: Row, ledger: Ledger) -> list[Slot]:
        """The places in the row that the step changes. Raises Invalid."""
        path, conceals = self.need.path, self.need.conceals
        found = find(row, path, copy=True, create=self.creates and not conceals, twins=conceals)
        for _, _, trail in found.twins:
            if spell(pattern_of(trail)) not in self._named:
                cause = f'the record has both "{self.need.name}" and "{spell(trail)}"'
                fix = "hide both or, if they are different fields, declare both in a schema step"
                raise Invalid.because(SHAPE, f"{cause}; {fix}")
        if self.creates and conceals:
            self._lookalikes.alike(row)
            if not (found.slots or found.strays_except(self._others)):
                found = find(row, path, create=True)
        slots = self._settled(found, row, ledger)
        if slots and (found.strays or EACH not in path or path[0] not in row):
            ledger.off_path = True
        return slots

    def view(self, row: Row, ledger: Ledger, beside: Trail = ()) -> Row:
        """A row in which an entry finds the field under its name. Raises Invalid.

        `beside` is the place being set. Within a list that both are in, its own element is read.
        """
        name, path = self.need.name, self.need.path
        value: Any = row
        for key in path:
            if type(value) is not dict:
                break
            if key not in value:
                if value and key is not EACH and self.unrelated.issuperset(value):
                    ledger.lacking[self.position] += 1
                    return row
                break
            value = value[key]
        else:
            ledger.found[self.position] = True
            return {**row, name: value}
        return self._search(row, ledger, beside)

    def _search(self, row: Row, ledger: Ledger, beside: Trail) -> Row:
        name, path = self.need.name, self.need.path
        for depth in reversed(range(min(len(beside), len(path)))):
            if path[depth] is EACH and pattern_of(beside[: depth + 1]) == path[: depth + 1]:
                element = row
                for key in beside[: depth + 1]:
                    element = element[key]
                path = (name, *path[depth + 1 :])
                found = find({name: element}, path)
                break
        else:
            found = find(row, path)
        slots = self._settled(found, row, ledger)
        return {**row, name: value_of(slots, path)} if slots else row

    def is_plain(self, row: Row) -> bool:
        """Whether the objects on the way have no key that could stand for a part of the path."""
        value: Any = row
        for key in self.need.path:
            if not isinstance(value, dict):
                break
            if not self.unrelated.issuperset(value) and self._lookalikes.alike(value):
                return False
            value = value.get(key)
        return True

    def is_key(self, keys: Collection[str]) -> bool:
        """Whether the name is one of these keys, and no other place needs to be searched."""
        need = self.need
        if need.name not in keys or not need.conceals:
            return need.name in keys
        if len(need.path) > 1 and need.path[0] in keys:
            return False
        starts = set(map(loosely, first_keys(need.path)))
        return all(it in self._named for it in keys if loosely(it) in starts)

    def related(self, columns: Iterable[str]) -> list[str]:
        """The columns of a table that may hold the field, or get its rows rejected."""
        path = self.need.path
        inner = set(path[1:]).difference(first_keys(path))
        return [it for it in self._lookalikes.among(columns) if it not in inner]

    def needs_search(self, columns: Iterable[str], ledger: Ledger) -> bool:
        """Whether the rows of a table that lacks the name must still be taken one by one."""
        makes_objects = self.creates and len(self.need.path) > 1
        return makes_objects or bool(self.related(columns)) or not self._may_lack(ledger)

    def _may_lack(self, ledger: Ledger) -> bool:
        return ledger.found[self.position] or not self._awaited

    def _settled(self, found: Found, row: Row, ledger: Ledger) -> list[Slot]:
        slots = found.slots
        for slot, stray in found.strays_except(self._others):
            if not self.need.conceals:
                raise Invalid(stray)
            slots.append(slot)
        if slots:
            ledger.found[self.position] = True
        else:
            ledger.lacking[self.position] += 1
            if self.position not in ledger.others:
                ledger.others[self.position] = set(islice(paths_in(row), _PATHS_FOR_SUGGESTIONS))
        may_pass = self._may_lack(ledger)
        for holder, key in found.gaps:
            if problem := self._lookalikes.slip_in(holder, key, remember=may_pass):
                raise Invalid(problem)
        if not may_pass:
            cause = f'no record so far has had the field "{self.need.name}", which is to be hidden'
            fix = "check the name, or add `optional: true` to let it be absent"
            raise Invalid.because("missing_field", f"{cause}; {fix}")
        return slots


def reaches_of(plan: Plan) -> list[list[Reach]]:
    """The reaches of each operation."""
    reaches: list[list[Reach]] = [[] for _ in plan.ops]
    for position, need in enumerate(plan.named):
        reaches[need.op].append(Reach(plan, position))
    return reaches


def _declared(plan: Plan) -> Iterable[str]:
    for op in plan.ops:
        if op.schema:
            from rowlift.steps.schema import declared_paths

            yield from declared_paths(op.schema)

"""The row lane for records that are, or must become, messages.

Beside `row`, its loop holds `message` and `stale`. `row` is None until a step needs the payload as
a record. `stale` says that the record has changed since, so that a step or a port that needs the
payload must have it encoded again. A payload that no step touches is never rewritten.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from rowlift.engine.concealed_keys import settled, unmarked
from rowlift.engine.message_encoding import carrying, within_limit
from rowlift.engine.operations import Emit, Keep, Map, Set
from rowlift.engine.plan import Plan
from rowlift.engine.projection import projection_of
from rowlift.engine.row_lane import RowLane, indent, isolated
from rowlift.engine.watch import Mark
from rowlift.io.formats.json.records import RecordDecoder
from rowlift.io.formats.messages import record_of, syntax_of
from rowlift.model.current import CURRENT
from rowlift.model.functions import Entry, Loaded
from rowlift.model.messages import JSON
from rowlift.model.types import Row

if TYPE_CHECKING:
    from rowlift.engine.function_state import FunctionState
    from rowlift.steps.schema import Checks

_DECODE = [
    "if row is None:",
    "    row = ready.pop(number, None) or record_of(message, limits.nesting, load)",
]
_ENCODE = [
    "if stale:",
    "    messages[number] = message = carrying(row, message, limits)",
    "    stale = False",
]


class MessageLane(RowLane):
    _SETUP = "messages, outgoing, replays = ledger.messages, ledger.outgoing, ledger.replays"
    _ARRIVAL = ("current.message = message = messages[number]", "stale = row is not None")
    _PAUSE = ("if not stale:", "    row = None")
    _NOTED = "row if stale else None"

    def __init__(self, plan: Plan, loaded: list[list[Loaded]], checks: dict[int, Checks]) -> None:
        super().__init__(plan, loaded, checks)
        self._names |= {it.__name__: it for it in (record_of, carrying, within_limit, unmarked)}
        self._decoder = RecordDecoder(projection_of(plan), plan.limits.nesting)
        self._ready: dict[int, Row | None] = {}
        """By number, the payloads that were decoded together for the first operation of a span."""
        self._names |= {"current": CURRENT, "limits": plan.limits, "ready": self._ready}
        self._names["load"] = self._decoder.load_value

    def run(
        self,
        span: range,
        rows: Sequence[Row],
        numbers: Sequence[int],
        ledger: Any,
        mark: Mark,
        **how: Any,
    ) -> tuple[list[Row], list[int]]:
        op = self._plan.ops[span.start] if span else None
        if op and not (op.emits or op.on_payload or self._ready):
            messages = ledger.messages
            payloads = {
                number: message.payload
                for row, number in zip(rows, numbers, strict=True)
                if row is None and syntax_of((message := messages[number]).content_type) == JSON
            }
            self._ready.update(zip(payloads, self._decoder.values(payloads.values()), strict=True))
        try:
            return super().run(span, rows, numbers, ledger, mark, **how)
        finally:
            self._ready.clear()

    def _operation(self, index: int, stop: int, observe: bool) -> list[str]:
        op = self._plan.ops[index]
        if op.emits:
            return (
                self._split(index, stop, observe) if self._plan.splits(index) else self._emit(index)
            )
        if op.on_payload:
            changed = f"current.message = messages[number] = message = {self._transformed(index)}"
            return [*_ENCODE, changed, "row = None"]
        lines = [*_DECODE, *super()._operation(index, stop, observe)]
        if self._plan.traits[index].sets_key:
            lines.append("current.message = message = messages[number]")
        reads_only = isinstance(op, Keep) and not self._plan.traits[index].reshapes
        return lines if reads_only or op.rule or op.collects else [*lines, "stale = True"]

    def _call(self, function: Loaded, *arguments: str) -> str:
        if function.on_message:
            return super()._call(Loaded(function.on_message), *arguments, "messages", "number")
        return super()._call(function, *arguments)

    def _slots(
        self, state: FunctionState, rows: Sequence[Row], numbers: Sequence[int], ledger: Any
    ) -> list[Any]:
        slots: list[Any] = []
        for row, number in zip(rows, numbers, strict=True):
            CURRENT.message = message = ledger.messages[number]
            try:
                record = self._ready.get(number) if row is None else row
                if record is None:
                    record = record_of(message, self._decoder.nesting, self._decoder.load_value)
                slots.append(state.slot_of(record))
            except Exception:
                slots.append(None)
        return slots

    def _observation(self, index: int) -> list[str]:
        return [*_DECODE, *super()._observation(index)]

    def _assignment(self, index: int, op: Set, holder: str, key: str) -> list[str]:
        lines = ["stale = True", *super()._assignment(index, op, holder, key)]
        if op.rule.function.conceals and (way := self._plan.concealed_key) != "keep":
            settle = self._name(partial(settled, op.rule.name, way))
            new = f"None if type({holder}) is dict and {key} not in {holder} else {holder}[{key}]"
            lines += [
                "if message.position or message.kafka:",
                f"    message = {settle}(message, value, {new})",
                "    current.message = messages[number] = message",
            ]
        return lines

    def _transformed(self, index: int) -> str:
        if not self._loaded[index] or self._is_json_already(index):
            return "message"
        op = self._plan.ops[index]
        assert isinstance(op, Map | Emit) and op.function
        origin = op.function.origin
        shows_device = op.calls_out or (
            isinstance(origin, Entry) and origin.key == "inject-metadata"
        )
        given = "unmarked(message)" if shows_device else "message"
        return f"within_limit({self._call(self._loaded[index][0], given)}, limits)"

    def _is_json_already(self, index: int) -> bool:
        """Whether this is a `cbor-to-json` on a file, whose reader has decoded the records."""
        op, earlier = self._plan.ops[index], self._plan.ops[:index]
        assert isinstance(op, Map | Emit)
        origin = op.function and op.function.origin
        return (
            isinstance(origin, Entry)
            and origin.key == "cbor-to-json"
            and not self._plan.messages
            and not any(it.replaces_record and it.on_payload for it in earlier)
        )

    def _emit(self, index: int) -> list[str]:
        op = self._plan.ops[index]
        assert op.port is not None
        send = f"outgoing[{index}].append"
        if op.on_payload:
            lines = [*_ENCODE, f"{send}((number, {self._transformed(index)}, None))"]
        elif op.functions:
            result = self._call(self._loaded[index][0], "snapshot(row)")
            post = f"ledger.post({index}, *ledger.fan_out(number, {index}, {result}))"
            lines = [*_DECODE, *self._view(index)[0], post]
            if self._loaded[index][0].on_message:
                # A key that the function sets is for this destination alone.
                lines = ["try:", *indent(lines), "finally:", "    messages[number] = message"]
        else:
            row = "row" if index == len(self._plan.ops) - 1 else "snapshot(row)"
            unless = " if stale else None" if self._plan.ports[op.port].messages else ""
            lines = [f"{send}((number, message, {row}{unless}))"]
        return [f"if not replays or ledger.owes(number, {index}):", *indent(isolated(index, lines))]

    def _split(self, index: int, stop: int, observe: bool) -> list[str]:
        from_the_top = self._name(partial(self._loop, 0, stop, observe))
        split = f"elements = ledger.split(number, {index}, {self._transformed(index)})"
        return [
            "elements = None",
            f"if not replays or ledger.owes(number, {index}):",
            *indent(isolated(index, [*_ENCODE, split])),
            f"elif ledger.settled(number, {index}):",
            "    continue",
            "if elements is not None:",
            "    undecoded = [None] * len(elements)",
            f"    {from_the_top}()(undecoded, elements, ledger, mark, kept_rows, kept_numbers)",
            "    continue",
        ]

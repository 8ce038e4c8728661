"""The ledger of a chunk that needs messages: each record's message, and what each port is sent."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from time import time_ns
from typing import Any

import msgspec
from msgspec.structs import replace

from rowlift.engine.ledger import INPUT_OP, Failure, Ledger, Trail
from rowlift.engine.message_encoding import Outgoing, PortEncoder, carrying, too_large
from rowlift.engine.plan import NOT_AN_ARRAY, Plan
from rowlift.io.formats.json.codec import FAILURES, loads, too_deep
from rowlift.io.formats.json.encoding import encode_lines
from rowlift.io.formats.json.structure import SPACE
from rowlift.io.formats.kafka_parts import UNDECODED, parts_of
from rowlift.io.formats.messages import Messages, record_of, syntax_of
from rowlift.model.errors import Invalid, Problem
from rowlift.model.flow import Columnar, Lineage, Replay
from rowlift.model.messages import JSON, Message, Route, as_uuid, derived_id
from rowlift.model.rows import snapshot
from rowlift.model.specs import Limits
from rowlift.model.types import Row

_ELEMENTS = msgspec.json.Decoder(list[msgspec.Raw])
_NO_ARRAY = Problem(
    None,
    NOT_AN_ARRAY,
    "batch splits only arrays, and this pipeline has no other destination; add one after it",
)
_UNROUTED = Problem(
    None,
    "no_route",
    "an element is JSON, which this pipeline's filter does not match, and a run has no other"
    " pipeline; serve it beside one that takes application/json",
)


class _Carriers(dict[int, Message]):
    """Messages by record number. A file's record gets an empty message when one is first needed."""

    def __init__(self, project: str, time: int) -> None:
        self._project, self._time = project, time
        self._stem = as_uuid(os.urandom(16).hex())[:-8]

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (vars(self), list(self), Messages(self.values()))

    def __missing__(self, number: int) -> Message:
        self[number] = made = self.fresh([b""], [number], "")[0]
        return made

    def fresh(self, payloads: list[bytes], origins: Sequence[int], via: str) -> list[Message]:
        project, time, stem = self._project, self._time, self._stem
        return [
            Message(
                payload, JSON, None, "/", time + it, stem + it.to_bytes(4).hex(), project, 0, via
            )
            for payload, it in zip(payloads, origins, strict=True)
        ]


def _restored(own: dict[str, Any], numbers: list[int], messages: list[Message]) -> _Carriers:
    vars(carriers := _Carriers("", 0)).update(own)
    carriers.update(zip(numbers, messages, strict=True))
    return carriers


class MessageLedger(Ledger):
    def __init__(
        self, plan: Plan, origins: int, replays: Mapping[int, Replay], time: int = 0
    ) -> None:
        super().__init__(plan, origins, replays, time or time_ns())
        self.messages = _Carriers(plan.project, self.time)
        self.outgoing: list[list[Outgoing]] = [[] for _ in plan.ops]
        """For each operation, the messages that it sends."""
        self._arrivals: Sequence[Message] = ()
        self._elements: Counter[int] = Counter()
        self._element_bytes: Counter[int] = Counter()
        """For each origin, the total bytes that its splits have made."""
        self._unsent: set[Lineage] = set()
        """Elements that a replay split off for the first time, which every port is owed."""
        splits = [index for index in range(len(plan.ops)) if plan.splits(index)]
        self._last_split = max(splits, default=-1)
        self._dead_end = self._last_split if splits and plan.only_splits else None

    def admit(self, messages: list[Message]) -> list[int]:
        """The numbers of the messages that the route matches, and that are not too large."""
        plan = self.plan
        route = plan.route if plan.route != Route() else None
        self._arrivals, admitted = messages if self._last_split >= 0 else (), []
        for number, message in enumerate(messages):
            if not message.project:
                message = replace(message, project=plan.project)
            self.messages[number] = message
            if plan.policy.trace:
                self.note(number, INPUT_OP, None)
            if number in self.stranded:
                continue
            if message.content_type == UNDECODED:
                problem = Problem(None, "undecodable", parts_of(message).fault)
                self.failures.append(Failure((number, ()), INPUT_OP, (problem,), 0))
            elif route and not route.matches(message.path, message.content_type):
                self.left[0] += 1
                if plan.policy.trace:
                    self.unrouted.add((number, ()))
            elif len(message.payload) > plan.limits.message_bytes:
                problem = too_large(message.payload, plan.limits)
                self.failures.append(Failure((number, ()), INPUT_OP, (problem,), 0))
            else:
                admitted.append(number)
        return admitted

    def come_from(self, devices: Sequence[Any]) -> None:
        """Give the messages of records that a step made these devices, in order."""
        for number, device in enumerate(devices):
            if isinstance(device, str):
                self.messages[number] = replace(self.messages[number], device=device)

    def note(self, number: int, index: int, row: Row | None) -> None:
        """Add a record to the trace. Without a `row`, it is decoded from the message's payload."""
        message, shown = self.messages[number], snapshot(row)
        with suppress(Invalid):
            if row is None:
                shown = record_of(message, self.plan.limits.nesting)
            else:
                message = carrying(row, message, self.plan.limits)
        self.trails.append(Trail(self.lineage(number), index, shown or {}, message))

    def may_defer(self) -> bool:
        """Records can be deferred only while none has a message, which would have to go with it."""
        return super().may_defer() and not self.messages

    def fan_out(self, number: int, index: int, result: Any) -> tuple[list[Row], list[int]]:
        rows, numbers = super().fan_out(number, index, result)
        if not isinstance(result, dict):
            parent = self.messages[number]
            for child in numbers:
                self.messages[child] = replace(parent, id=self._id_of(child, parent, index))
        return rows, numbers

    def _id_of(self, child: int, parent: Message, index: int) -> str:
        """A child's id.

        It is the same in a replay, so that a destination can recognise a repeat.
        """
        position = self.lineage(child)[1][-1]
        return derived_id(parent.id, f"{self.plan.name}/{self.plan.ops[index].step}/{position}")

    def post(self, index: int, rows: list[Row], numbers: list[int]) -> None:
        self.outgoing[index] += zip(
            numbers, map(self.messages.__getitem__, numbers), rows, strict=True
        )

    def replay_of(self, lineage: Lineage) -> Replay | None:
        origin, path = lineage
        if any((origin, path[: depth + 1]) in self._unsent for depth in range(len(path))):
            return None
        return self.replays.get(origin)

    def _is_ancestor(self, number: int) -> bool:
        """Whether the replay is of one of this record's descendants."""
        replay = self.replay_of(lineage := self.lineage(number))
        return bool(replay and len(replay.child) > len(lineage[1]))

    def owes(self, number: int, index: int) -> bool:
        op = self.plan.ops[index]
        assert op.port is not None
        if self._is_ancestor(number):
            if self.plan.splits(index):
                return True
            # The array passes this port on its way to the element, which will pass it too.
            if index < self._last_split and not op.may_fan_out:
                self.filtered[index] += 1
                return False
        return super().owes(number, index)

    def settled(self, number: int, index: int) -> bool:
        """Whether a replay has no port left after this operation. If so, count it as filtered."""
        ports = (op.port for op in self.plan.ops[index + 1 :] if op.port is not None)
        if any(self.is_owed(number, port) for port in ports):
            return False
        self.left[index + 1] += 1
        return True

    def split(self, number: int, index: int, message: Message) -> list[int] | None:
        """The numbers of the elements that start over in this pipeline. None if it is no array."""
        op = self.plan.ops[index]
        assert op.port is not None
        try:
            elements = _elements_of(message, self.plan.limits)
        except Invalid:
            if self.is_owed(number, op.port):
                raise
            elements = None
        if elements is None and index == self._dead_end:
            self.failures.append(Failure(self.lineage(number), index, (_NO_ARRAY,), index))
            return []
        if elements is None:
            self.filtered[index] += 1
            return None
        lineage = self.lineage(number)
        self.fan_outs.add(lineage, None, message.payload)
        try:
            found = self.follow(lineage, None, len(elements))
            self._spend(lineage[0], message, len(elements))
        except Invalid as invalid:
            self.failures.append(Failure(lineage, index, invalid.problems, index))
            return []
        if found is not None:
            elements = [elements[at] for at in found.values()]
        numbers = self.children(lineage, range(len(elements)) if found is None else list(found))
        for child, element in zip(numbers, elements, strict=True):
            self.messages[child] = replace(
                message,
                payload=bytes(element),
                content_type=JSON,
                id=self._id_of(child, message, index),
                depth=message.depth + 1,
            )
        if found is None and self.replay_of(lineage):
            self._unsent.update(map(self.lineage, numbers))
        if self.plan.policy.trace:
            self.arrays.add((lineage, index))
        return self._send_round(index, message, numbers, again=found is not None)

    def _spend(self, origin: int, array: Message, count: int) -> None:
        limits = self.plan.limits
        if array.depth >= limits.batch_depth:
            cause = f"this array came out of {array.depth} splits already, and may be in a loop"
            raise Invalid.because("batch_depth", f"{cause}; see limits.batch_depth")
        if self._elements[origin] + count > limits.batch_elements:
            cause = f"one message would make more than {limits.batch_elements:,} elements"
            raise Invalid.because("batch_size", f"{cause}; see limits.batch_elements")
        # Splitting adds no bytes, so cap the total at size times depth. An element from another
        # pipeline gets no fresh allowance, or two pipelines could multiply each other's work.
        arrival = self._arrivals[origin] if self._arrivals else None
        level = len(arrival.payload) if arrival and arrival.depth else limits.message_bytes
        if self._element_bytes[origin] + len(array.payload) > (most := level * limits.batch_depth):
            cause = f"the steps before it grow one message into over {most:,} bytes of elements"
            raise Invalid.because("batch_size", f"{cause}; put batch before those steps")
        self._elements[origin] += count
        self._element_bytes[origin] += len(array.payload)

    def _send_round(
        self, index: int, array: Message, numbers: list[int], *, again: bool
    ) -> list[int]:
        """Route an array's elements again.

        With `again`, other pipelines got them in an earlier run.
        """
        plan = self.plan
        ours = not plan.messages or plan.route.matches(array.path, JSON)
        if numbers and not again and (ours or plan.policy.served):
            self.added[index] += len(numbers) - 1
            self.outgoing[index] += [(it, self.messages[it], None) for it in numbers]
        else:
            self.filtered[index] += 1
        if not numbers or (plan.policy.served and not ours):
            self.left[index + 1] += 1
            return []
        # For the ports after this one, the elements take the array's place.
        self.joined[0] += len(numbers)
        self.joined[index + 1] -= 1
        if not ours:
            self.failures += [Failure(self.lineage(it), index, (_UNROUTED,), 0) for it in numbers]
            return []
        for number in numbers if plan.policy.trace else ():
            self.note(number, INPUT_OP, None)
        return numbers

    def deliver_all(self) -> None:
        super().deliver_all()
        for index, entries in enumerate(self.outgoing):
            op = self.plan.ops[index]
            if not (entries and op.port is not None):
                continue
            port, encoder = self.plan.ports[op.port], PortEncoder(self, index, op.port)
            if port.objects or not port.messages:
                entries = list(encoder.as_records(entries))
            if port.messages:
                self.parts[op.port] = encoder.part(entries)
            elif entries:
                rows: list[Any] = [row for _, _, row in entries]
                self.deliver(index, rows, [number for number, _, _ in entries])

    def deliver(self, index: int, records: list[Row] | Columnar, numbers: Any) -> None:
        """Records that come straight from a file become messages in bulk."""
        op, limits = self.plan.ops[index], self.plan.limits
        assert op.port is not None
        if not self.plan.ports[op.port].messages:
            return super().deliver(index, records, numbers)
        if not isinstance(records, list):
            records, numbers = records.rows(), numbers.to_list()
        encoder = PortEncoder(self, index, op.port)
        if not self.messages:
            data, refused = encode_lines(records, limits.nesting)
            payloads = data.split(b"\n")[:-1]
            if not refused and max(map(len, payloads)) <= limits.message_bytes:
                messages = self.messages.fresh(payloads, numbers, encoder.via)
                self.parts[op.port] = encoder.packed(messages, numbers)
                return None
        self.post(index, records, numbers)
        self.parts[op.port] = encoder.part(self.outgoing[index])
        return None


def _elements_of(message: Message, limits: Limits) -> list[msgspec.Raw] | None:
    """The raw JSON of each element of the payload, or None if it is not an array."""
    if syntax_of(message.content_type) != JSON:
        cause = f"batch takes JSON, and the payload is {message.content_type}"
        raise Invalid.because("content_type", f"{cause}; convert it first, as cbor-to-json does")
    if not message.payload.lstrip(SPACE).startswith(b"["):
        return None
    try:
        return _ELEMENTS.decode(message.payload)
    except FAILURES:
        loads(message.payload, limits.nesting)
        raise too_deep(limits.nesting) from None

"""Turns records back into messages, and a port's messages into its part of a result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from rowlift.engine.concealed_keys import unmarked
from rowlift.engine.ledger import Ledger
from rowlift.io.formats.json.encoding import encode_lines
from rowlift.io.formats.messages import Messages, payload_of, record_of, syntax_of
from rowlift.model.delivery import MessageEncoder
from rowlift.model.errors import Invalid, Problem
from rowlift.model.flow import Part
from rowlift.model.messages import JSON, Message
from rowlift.model.specs import Limits
from rowlift.model.types import Row

Outgoing = tuple[int, Message, Row | None]
"""A record's number and message and, if the message's payload is out of date, the record."""


def within_limit(message: Message, limits: Limits) -> Message:
    if len(message.payload) > limits.message_bytes:
        raise Invalid(too_large(message.payload, limits))
    return message


def too_large(payload: bytes, limits: Limits) -> Problem:
    cause = f"the payload has {len(payload):,} bytes, over the limit of {limits.message_bytes:,}"
    return Problem(None, "too_large", f"{cause}; see limits.message_bytes")


def carrying(row: Row, message: Message, limits: Limits) -> Message:
    payload = payload_of(row, message.content_type, limits.nesting)
    return within_limit(replace(message, payload=payload), limits)


class PortEncoder:
    """A message that the port cannot take is noted in the ledger as a failure of its operation."""

    def __init__(self, ledger: Ledger, index: int, port: int) -> None:
        self._ledger, self._index = ledger, index
        self._port, self._limits = ledger.plan.ports[port], ledger.plan.limits
        self.via = f"{ledger.plan.name}/{self._port.name}"

    def as_records(self, entries: list[Outgoing]) -> Iterator[Outgoing]:
        """For a port that takes only records, or only JSON objects."""
        as_json = self._port.objects
        for number, message, row in entries:
            if row is None:
                try:
                    record = record_of(message, self._limits.nesting)
                except Invalid as invalid:
                    self._refuse(number, invalid.problems)
                    continue
                row = None if as_json and syntax_of(message.content_type) == JSON else record
            if as_json and message.content_type != JSON:
                message = replace(message, content_type=JSON)
            yield number, message, row

    def part(self, entries: list[Outgoing]) -> Part:
        limits, via = self._limits, self.via
        rows = [
            it[2] for it in entries if it[2] is not None and syntax_of(it[1].content_type) == JSON
        ]
        data, refused = encode_lines(rows, limits.nesting)
        # The few chunks in which one fails are encoded one record at a time, to tell which.
        lines = None if refused else iter(data.split(b"\n"))
        guarded = not self._port.objects and any(it.conceals for it in self._ledger.plan.named)
        messages, numbers = [], []
        for number, message, row in entries:
            try:
                if row is None:
                    payload = message.payload
                elif lines and syntax_of(message.content_type) == JSON:
                    payload = next(lines)
                else:
                    payload = payload_of(row, message.content_type, limits.nesting)
                if guarded:
                    unmarked(message)
                messages.append(within_limit(replace(message, payload=payload, via=via), limits))
                numbers.append(number)
            except Invalid as invalid:
                self._refuse(number, invalid.problems)
        return self.packed(messages, numbers)

    def packed(self, messages: list[Message], numbers: Sequence[int]) -> Part:
        """For messages that already have their payloads."""
        if isinstance(encoder := self._port.encoder, MessageEncoder):
            encoded, refusals = encoder.all_of(messages)
            for refusal in refusals:
                self._refuse(numbers[refusal.position], [refusal.problem])
            messages, numbers = list(encoded.values()), list(map(numbers.__getitem__, encoded))
        lineages = self._ledger.lineages(numbers) if self._port.origins else ()
        return Part(Messages(messages), len(messages), lineages=lineages)

    def _refuse(self, number: int, problems: Sequence[Problem]) -> None:
        self._ledger.fail(number, self._index, Invalid(*problems))

"""Any destination as a writer of messages."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.io.formats.column_limit import TooManyColumns
from rowlift.io.formats.json.codec import load_record
from rowlift.model.delivery import Batching, Outage, Refusal
from rowlift.model.errors import Invalid, Problem, RunError
from rowlift.model.flow import MessageSink, Shape, Sink
from rowlift.model.messages import Message
from rowlift.model.specs import Endpoint, Limits


def open_writer(
    catalog: Catalog, endpoint: Endpoint, limits: Limits, *, writer: str = "", state: str = ""
) -> MessageSink:
    """Open a sink without connecting. Raises PipelineError for a destination that cannot work.

    `writer` and `state` are those of its `Shape`.
    """
    shape = Shape(endless=True, most_columns=limits.columns, writer=writer, state=state)
    sink = catalog.open_sink(endpoint, shape, limits)
    return sink if isinstance(sink, MessageSink) else _RecordWriter(sink, shape, limits)


class _RecordWriter(MessageSink):
    """Gives a destination of records the JSON object that each message holds."""

    batching = Batching()

    def __init__(self, sink: Sink, shape: Shape, limits: Limits) -> None:
        self._sink, self._shape, self._nesting = sink, shape, limits.nesting
        self.wrapped = sink

    def send(self, messages: Sequence[Message]) -> Sequence[Refusal]:
        refusals, rows, positions = [], [], []
        for position, message in enumerate(messages):
            try:
                rows.append(load_record(message.payload, self._nesting))
                positions.append(position)
            except Invalid as invalid:
                refusals.append(Refusal(position, invalid.problems[0]))
        try:
            part = self._sink.encoder.encode(rows, self._shape)
        except TooManyColumns as error:
            if len(messages) > 1:
                return self._send_halves(messages)
            return [Refusal(0, Problem(None, "too_many_columns", f"{error.cause}; {error.fix}"))]
        unfit = dict(part.refused)
        refusals += [Refusal(positions[at], problem) for at, problem in unfit.items()]
        positions = [it for at, it in enumerate(positions) if at not in unfit]
        sent = enumerate(map(messages.__getitem__, positions))
        part = replace(part, replayed={at: it.replayed for at, it in sent if it.replayed})
        try:
            refused = [it for it in self._sink.write(part) or () if not it.filtered]
        except RunError as error:
            # What would end a run, such as a full disk, can be mended while messages wait.
            raise Outage(" ".join(str(error).split())) from None
        refusals += [Refusal(positions[it.position], it.problem) for it in refused]
        return sorted(refusals, key=lambda refusal: refusal.position)

    def _send_halves(self, messages: Sequence[Message]) -> list[Refusal]:
        middle = len(messages) // 2
        refusals = list(self.send(messages[:middle]))
        waiting = [it for it in refusals if it.retry]
        if not waiting:
            try:
                later = self.send(messages[middle:])
                return refusals + [replace(it, position=middle + it.position) for it in later]
            except Outage as outage:
                from rowlift.io.net.posting import postponed

                # Postpone the second half instead of raising, which would write the first half
                # again.
                waiting = [postponed(0, outage)]
        return refusals + [replace(waiting[0], position=at) for at in range(middle, len(messages))]

    def close(self) -> None:
        with suppress(Exception):
            self._sink.abort()

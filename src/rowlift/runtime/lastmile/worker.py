"""The process that loads a transformer and runs it. It writes only inside private folders."""

from __future__ import annotations

import gc
import signal
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from rowlift.catalog.declaration import declared_in
from rowlift.engine.watch import IDLE, LOADING, OP, RECORD, Mark, Overtime
from rowlift.model import secrets
from rowlift.model.errors import Invalid, RowliftError, RunError
from rowlift.model.transformation import Transformation
from rowlift.runtime.lastmile.classes import Location, Method, load
from rowlift.runtime.lastmile.orders import Done, Order
from rowlift.runtime.lastmile.ranges import in_ranges
from rowlift.runtime.lastmile.records import Batch, Lines, Records
from rowlift.runtime.workers.process import LATE_OP, LATE_RECORD, TIME_IS_UP, attach

_LINES_A_WRITE = 500


def main(*descriptors: int) -> None:
    """Answers a transformation with whether it works on records, then an order with `Done`."""
    channel, mark = attach(*descriptors)
    gc.freeze()
    gc.enable()

    def interrupt(*_: object) -> None:
        if (mark[RECORD], mark[OP]) == (mark[LATE_RECORD], mark[LATE_OP]):
            raise Overtime("the call took longer than the timeout")

    signal.signal(TIME_IS_UP, interrupt)
    try:
        transformation, where = channel.receive()
        mark[RECORD], mark[OP] = LOADING, 0
        run, per_record = _loaded(transformation, where, mark)
        mark[OP] = IDLE
        channel.send(per_record)
        channel.send(run(channel.receive()))
    except BaseException as error:
        channel.send(_told(error))


def _told(error: BaseException) -> RowliftError:
    from rowlift.engine.blame import problems_of

    if isinstance(error, RowliftError):
        return secrets.redacted(error)
    fix = "mend the code, or raise the timeout" if isinstance(error, Overtime) else ""
    return RunError("; ".join(it.message for it in problems_of(error, None)), fix)


def _loaded(
    transformation: Transformation, where: Location | str, mark: Mark
) -> tuple[Callable[[Order], Done], bool]:
    """`where` is the user's class, or the module of a ready transformer."""
    if isinstance(where, str):
        entry = next(it for it in declared_in(where) if it.key == transformation.class_name)
        with entry.blamed(transformation.place):
            config = entry.configure("transformation", transformation.options, ".")
            config = entry.setup(config) if entry.setup else config
        assert entry.function
        stream = partial(entry.function, config=config)
        return partial(_run_ready, stream, transformation.skip_header, mark), True
    options = secrets.resolve(transformation.options, transformation.place)
    method = load(transformation, where)
    if method.per_record:
        return partial(_run_per_record, method, options, transformation.skip_header, mark), True
    from rowlift.runtime.lastmile.whole_file import run_whole_file

    return partial(run_whole_file, method, options, mark), False


def _output(order: Order, records: Records) -> Lines:
    return Lines(order.output, order.compression, records, order.original.name)


def _run_ready(
    stream: Callable[[Records], Iterator[str]], skip_header: bool, mark: Mark, order: Order
) -> Done:
    records = Records(order.original, mark, skip_header=skip_header)
    lines = _output(order, records)
    mark[RECORD], mark[OP] = 1, 0
    made = stream(records)
    while batch := list(islice(made, _LINES_A_WRITE)):
        lines.write(batch)
    lines.close()
    return Done(order.output, headers_left_out=len(records.repeating_header))


def _run_per_record(
    method: Method, options: dict[str, str], skip_header: bool, mark: Mark, order: Order
) -> Done:
    records = Records(order.original, mark, skip_header=skip_header)
    if done := in_ranges(method, options, records, order):
        return done
    lines = _output(order, records)
    if skip_header and records.header is not None:
        lines.write([records.header])
    call, read, dropped = method.call, 0, 0
    for batch in records.batches(header=not skip_header):
        numbered = zip(batch.lines, batch.records, strict=True)
        if method.arguments == 1:
            results = [call(record) for mark[RECORD], record in numbered]
        else:
            results = [call(record, options) for mark[RECORD], record in numbered]
        read += len(results)
        try:
            lines.write(results)
        except (TypeError, UnicodeError):
            kept = _kept(results, batch, records)
            dropped += len(results) - len(kept)
            lines.write(kept)
    lines.close()
    return Done(order.output, dropped, 0 < read == dropped, len(records.repeating_header))


def _kept(results: list[Any], batch: Batch, records: Records) -> list[str]:
    """The results other than None. Raises, with the mark on its line, for one that is not text."""
    kept = [it for it in results if it is not None]
    encoding = records.options.encoding
    try:
        "".join(kept).encode(encoding)
    except (TypeError, UnicodeError):
        for records.mark[RECORD], result in zip(batch.lines, results, strict=True):
            if isinstance(result, str):
                result.encode(encoding)
            elif result is not None:
                cause = f"the method returned {type(result).__name__}; return text, or None"
                raise Invalid.because("type", cause) from None
    return kept

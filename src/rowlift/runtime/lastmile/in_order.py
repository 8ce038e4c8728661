"""Takes every record through a transformer in one worker, which writes the result itself."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from rowlift.engine.watch import OP, RECORD, Mark
from rowlift.model.errors import Invalid
from rowlift.model.functions import Loaded
from rowlift.runtime.lastmile.orders import Done, Order
from rowlift.runtime.lastmile.records import TextRecords

_LINES_A_WRITE = 500


def run_ready(stream: Callable[[TextRecords], Iterator[str]], mark: Mark, order: Order) -> Done:
    records = TextRecords(order.original, mark, skip_header=order.skip_header)
    with records.writing(order.output, order.compression) as sink:
        mark[RECORD], mark[OP] = 1, 0
        made = stream(records)
        while batch := list(islice(made, _LINES_A_WRITE)):
            sink.write_lines(batch)
    return Done(order.output, headers_left_out=len(records.repeating_header))


def run_per_record(method: Loaded, mark: Mark, order: Order) -> Done:
    records = TextRecords(order.original, mark, skip_header=order.skip_header)
    call, options = method.call, method.extra[0] if method.extra else None
    read = written = 0
    with records.writing(order.output, order.compression) as sink:
        sink.write_skipped_header()
        for lines, batch, _ in records.batches(header=not order.skip_header):
            numbered = zip(lines, batch, strict=True)
            if options is None:
                results = [call(record) for mark[RECORD], record in numbered]
            else:
                results = [call(record, options) for mark[RECORD], record in numbered]
            read += len(results)
            try:
                written += sink.write_lines(results)
            except (TypeError, UnicodeError):
                _raise_for_unwritable(results, lines, records)
                raise
    return Done(order.output, read - written, written == 0 < read, len(records.repeating_header))


def _raise_for_unwritable(results: list[Any], lines: Sequence[int], records: TextRecords) -> None:
    """Raise for the first result that cannot be written, and leave the mark on its line."""
    for records.mark[RECORD], result in zip(lines, results, strict=True):
        if isinstance(result, str):
            result.encode(records.options.encoding)
        elif result is not None:
            cause = f"the method returned {type(result).__name__}; return text, or None"
            raise Invalid.because("type", cause) from None

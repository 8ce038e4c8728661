"""Calls a whole-file method, on a copy, so that nothing it does can harm the original."""

from __future__ import annotations

import os
import shutil

from rowlift.engine.watch import IDLE, OP, RECORD, Mark
from rowlift.io.formats.registry import BINARY, FORMATS, WITH_HEADER, format_of
from rowlift.model.errors import RunError
from rowlift.runtime.lastmile.classes import ChosenMethod
from rowlift.runtime.lastmile.orders import Done, Order, OriginalFile
from rowlift.runtime.lastmile.records import TextRecords


def run_whole_file(method: ChosenMethod, options: dict[str, str], mark: Mark, order: Order) -> Done:
    original, output = order.original, order.output
    source, headers_left_out = _one_file(original, order.spare, mark)
    format = original.options.format or "text"
    # Data Caterer's name for JSON Lines, which its transformers expect.
    if format == "jsonl" and format_of(original.name) != "jsonl":
        format = "json"
    extra = {2: (), 3: (options,), 4: (format, options)}[method.arguments]
    mark[RECORD], mark[OP] = 0, 0
    returned = method.call(source, output, *extra)
    mark[OP] = IDLE
    result = os.path.abspath(returned) if isinstance(returned, str | os.PathLike) else output
    if not os.path.isfile(result):
        what = "at the path that it returned" if result != output else "at its output path"
        fix = 'write the result to the second argument, or set "mode: per-record"'
        raise RunError(f"the method wrote no file {what}", fix)
    if os.path.dirname(os.path.realpath(result)) != os.path.dirname(output):
        copy = shutil.copyfile(result, os.path.join(order.spare, f"{os.urandom(6).hex()}.tmp"))
        os.replace(copy, result := output)
    return Done(os.path.realpath(result), headers_left_out=headers_left_out)


def _one_file(original: OriginalFile, folder: str, mark: Mark) -> tuple[str, int]:
    """Copy the original into one file. Returns its path, and how many headers were dropped."""
    parts, format = original.parts, original.options.format
    name = os.path.basename(os.path.abspath(original.name))
    if not original.is_folder:
        return shutil.copyfile(parts[0], os.path.join(folder, name)), 0
    path = os.path.join(folder, name + (FORMATS[format].suffixes[0] if format in FORMATS else ""))
    if format not in BINARY:
        records = TextRecords(original, mark)
        with records.writing(path, None) as sink:
            for batch in records.batches(header=True):
                sink.write_lines(batch.records)
        return path, len(records.repeating_header)
    if len(parts) == 1:
        shutil.copyfile(parts[0], path)
    else:
        from rowlift.runtime.lastmile.merging import merge

        merge(original, path)
    return path, len(parts[1:]) if format in WITH_HEADER else 0

"""Drives a reader or a writer as a run would, with chunks and parts crossing by pickle."""

import pickle
from types import SimpleNamespace

from msgspec.structs import replace

from rowlift.io.connectors.file import read as read_file
from rowlift.io.files.input_file import InputFile
from rowlift.io.files.output_file import OutputFile
from rowlift.io.formats.registry import FORMATS, format_of
from rowlift.model.flow import Sample, Shape, Wanted
from rowlift.model.specs import Limits, ReadOptions, WriteOptions


def crossed(value):
    return pickle.loads(pickle.dumps(value, protocol=5))


def read(path, data=None, *, limits=None, wanted=None, **options):
    """Originals come back with their line in the file."""
    if data is not None:
        path.write_bytes(data)
    options.setdefault("format", format_of(str(path)))
    file = InputFile(str(path), ReadOptions(**options), Limits(**limits or {}))
    got = SimpleNamespace(
        rows=[], originals=[], unreadable=[], samples=[], replays={}, skipped=0, chunks=0
    )

    def placed(original):
        return original if original.source else replace(original, line=line + original.line)

    try:
        for item in read_file(file, wanted or Wanted()):
            if isinstance(item, Sample):
                got.samples.append(item)
                line = item.first_line
                continue
            decoded = crossed(item).decode(False)
            got.originals += map(placed, decoded.originals(range(len(decoded.records))))
            got.unreadable += [(placed(it), problem) for it, problem in decoded.unreadable]
            got.replays |= {len(got.rows) + n: it for n, it in decoded.replays.items()}
            got.rows += decoded.records
            got.skipped += decoded.skipped
            got.chunks += 1
            line += decoded.line_count
    finally:
        file.close()
    got.lines = [original.line for original in got.originals]
    got.faults = [(original.line, problem.code) for original, problem in got.unreadable]
    return got


def write(path, *batches, shape=None, limits=None, **options):
    """The file's bytes, and the position, field and code of each refusal."""
    shape = shape or Shape()
    options.setdefault("format", format_of(str(path)))
    file = OutputFile(str(path), WriteOptions(**options), Limits(**limits or {}))
    sink = FORMATS[options["format"]].write(file, shape)
    refused = []
    for batch in batches:
        part = crossed(crossed(sink.encoder).encode(batch, shape))
        assert part.count + len(part.refused) == len(batch)
        refused += [(at, problem.field, problem.code) for at, problem in part.refused]
        sink.write(part)
    sink.prepare()
    sink.commit()
    return path.read_bytes(), refused

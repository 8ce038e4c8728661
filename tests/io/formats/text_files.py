"""Reading and writing whole text files through a format's own reader and sink."""

import json
import pickle
import tempfile
from pathlib import Path
from types import SimpleNamespace

from rowlift.io.files.input_file import InputFile
from rowlift.io.files.output_file import OutputFile
from rowlift.io.formats.registry import FORMATS
from rowlift.model.flow import Shape, Wanted
from rowlift.model.specs import Limits, ReadOptions, WriteOptions


def crossed(value):
    """The value as another process would get it."""
    return pickle.loads(pickle.dumps(value, protocol=5))


def read(data, *, columnar=False, wanted=None, limits=None, name="in", **options):
    result = SimpleNamespace(rows=[], lines=[], rejects=[], sizes=[])
    options = ReadOptions(**{"format": "csv", **options})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        file = InputFile(str(path), options, limits or Limits())
        try:
            items = FORMATS[options.format].read(file, wanted or Wanted())
            result.sample = next(items)
            line, result.skipped = result.sample.first_line, result.sample.skipped
            for chunk in items:
                decoded = crossed(chunk).decode(columnar)
                rows = decoded.records
                rows = rows if isinstance(rows, list) else rows.rows()
                originals = decoded.originals(range(len(rows)))
                assert [json.loads(it.record) for it in originals] == rows
                result.rows += rows
                result.lines += [line + it.line for it in originals]
                result.rejects += [
                    SimpleNamespace(
                        line=line + it.line, raw=it.raw, context=it.context, problem=problem
                    )
                    for it, problem in decoded.unreadable
                ]
                result.skipped += decoded.skipped
                result.sizes.append(chunk.size)
                line += decoded.line_count
        finally:
            file.close()
    return result


def outcome(result):
    """All that must not depend on the lane or the chunk size."""
    return result.rows, result.lines, result.rejects, result.skipped


def codes(result):
    return [(reject.line, reject.problem.code) for reject in result.rejects]


def write(*batches, shape=None, name="out", **options):
    """The file's bytes, and each batch's refusals."""
    options, shape = WriteOptions(**{"format": "csv", **options}), shape or Shape()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        file = OutputFile(str(path), options, Limits())
        try:
            sink = FORMATS[options.format].write(file, shape)
            parts = [crossed(crossed(sink.encoder).encode(batch, shape)) for batch in batches]
            for part, batch in zip(parts, batches, strict=True):
                assert part.count + len(part.refused) == len(batch)
                sink.write(part)
            sink.prepare()
            sink.commit()
        finally:
            file.abort()
        return path.read_bytes(), [it for part in parts for it in part.refused]

"""Writes a run's report as JSON, whether or not the run succeeds."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from rowlift.io.files.output_file import OutputFile
from rowlift.model.specs import Limits, WriteOptions
from rowlift.runtime.report import Report


@contextmanager
def report_file(path: str | None, report: Report) -> Iterator[None]:
    if path is None:
        yield
        return
    import json

    # Opened first, so that a bad path stops the run before anything is published.
    file = OutputFile(path, WriteOptions(format="json"), Limits())
    try:
        yield
    except KeyboardInterrupt:
        report.error = "interrupted"
        raise
    finally:
        file.write(f"{json.dumps(report.as_dict(), indent=2)}\n".encode())
        file.prepare()
        file.commit()

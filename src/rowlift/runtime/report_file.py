"""Writes a run's report as JSON or as an HTML page, whether or not the run succeeds."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from rowlift.io.files.output_file import OutputFile
from rowlift.model.specs import Limits, WriteOptions
from rowlift.runtime.report import Report


def is_page(path: str) -> bool:
    return path.lower().endswith((".html", ".htm"))


@contextmanager
def report_file(path: str | None, report: Report) -> Iterator[None]:
    if path is None:
        yield
        return
    import json

    from rowlift.runtime.report_page import report_page

    # Opened first, so that a bad path stops the run before anything is published.
    file = OutputFile(path, WriteOptions(format="json"), Limits())
    try:
        yield
    except KeyboardInterrupt:
        report.error = "interrupted"
        raise
    finally:
        if is_page(path):
            text = report_page(report.pipeline, {"": report})
        else:
            text = f"{json.dumps(report.as_dict(), indent=2)}\n"
        file.write(text.encode(errors="backslashreplace"))
        file.prepare()
        file.commit()

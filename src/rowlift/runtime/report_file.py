"""Writes a run's report as JSON or as an HTML page, whether or not the run succeeds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from rowlift.io.files.output_file import OutputFile
from rowlift.model import secrets
from rowlift.model.errors import RowliftError
from rowlift.model.specs import Limits, WriteOptions
from rowlift.runtime.report import Report


class Reported(Protocol):
    error: str | None

    def as_dict(self) -> dict[str, Any]: ...


def is_page(path: str) -> bool:
    return path.lower().endswith((".html", ".htm"))


@contextmanager
def report_file(
    path: str | None, report: Reported, page: Callable[[], str] | None = None
) -> Iterator[None]:
    """`page` gives the HTML for a report that is not of one run."""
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
    except RowliftError as error:
        report.error = report.error or secrets.redact(str(error))
        raise
    finally:
        if is_page(path) and page:
            text = page()
        elif is_page(path) and isinstance(report, Report):
            text = report_page(report.pipeline, {"": report})
        else:
            text = f"{json.dumps(report.as_dict(), indent=2)}\n"
        file.write(text.encode(errors="backslashreplace"))
        file.prepare()
        file.commit()

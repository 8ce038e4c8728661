"""A progress bar, on a terminal, for a run that lasts long enough to need one."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

    from rowlift.runtime.job import Job

_SECONDS_BEFORE_SHOWING = 0.3


@contextmanager
def progress(job: Job, quiet: bool) -> Iterator[Callable[..., None] | None]:
    """Gives a function to call whenever the job's report has moved on."""
    records_on_screen = job.output == "-" and sys.stdout.isatty()
    if quiet or records_on_screen or not sys.stderr.isatty():
        yield None
        return
    due = time.monotonic() + _SECONDS_BEFORE_SHOWING
    bar: Progress | None = None

    def advance(*_: object) -> None:
        nonlocal bar
        if bar is None:
            if time.monotonic() < due:
                return
            bar = shown.enter_context(_bar(job.inputs.size))
        report = job.report
        counts = f"{report.read:,} read, {report.rejected:,} rejected"
        bar.update(bar.task_ids[0], completed=report.bytes_read, description=counts)

    with ExitStack() as shown:
        yield advance


def _bar(total: int | None) -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

    bar = Progress(
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        "{task.description}",
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("", total=total)
    return bar

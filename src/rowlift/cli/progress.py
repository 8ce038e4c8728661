"""A progress bar, on a terminal, for a run that lasts long enough to need one."""

from __future__ import annotations

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from rowlift.runtime.workers.console import Console

if TYPE_CHECKING:
    from rich.progress import Progress

    from rowlift.runtime.job import Job
    from rowlift.runtime.workers.pool import Pool

_SECONDS_BEFORE_SHOWING = 0.3
_SECONDS_BETWEEN_LOOKS = 0.5
"""How often the counts of calls are read, since a chunk that waits can take minutes."""
_SECONDS_OF_THE_RATE = 5.0


@contextmanager
def progress(job: Job, pool: Pool, quiet: bool) -> Iterator[Callable[..., None] | None]:
    """Gives a function to call whenever the job's report has moved on."""
    records_on_screen = job.output == "-" and sys.stdout.isatty()
    if quiet or records_on_screen or not sys.stderr.isatty():
        yield None
        return
    due = time.monotonic() + _SECONDS_BEFORE_SHOWING
    bar: Progress | None = None

    lock, ended = threading.Lock(), threading.Event()
    recent = deque([(time.monotonic(), 0)])
    waiting = ""

    def advance(*_: object) -> None:
        with lock:
            show()

    def watch_calls() -> None:
        nonlocal waiting
        while not ended.wait(_SECONDS_BETWEEN_LOOKS):
            calls, now = job.report.calls + pool.calls(), time.monotonic()
            # A chunk that has ended is in neither count until it has been written.
            if calls.made >= recent[-1][1] and (calls.made or calls.cached):
                recent.append((now, calls.made))
                while len(recent) > 2 and now - recent[0][0] > _SECONDS_OF_THE_RATE:
                    recent.popleft()
                rate = (calls.made - recent[0][1]) / (now - recent[0][0])
                waiting = f"; {calls.made:,} calls, {rate:,.{int(rate < 10)}f}/s"
                waiting += f", {calls.retries:,} retries, {calls.cached:,} cached"
                advance()

    def show() -> None:
        nonlocal bar
        if ended.is_set():
            return
        if bar is None:
            if time.monotonic() < due:
                return
            bar = shown.enter_context(_bar(job.inputs.size))
        report = job.report
        counts = f"{report.read:,} read, {report.rejected:,} rejected{waiting}"
        bar.update(bar.task_ids[0], completed=report.bytes_read, description=counts)

    def hide() -> None:
        with lock:
            ended.set()
            shown.close()

    with ExitStack() as shown:
        Console.before_debugging = hide
        watcher = threading.Thread(target=watch_calls, daemon=True)
        watcher.start()
        try:
            yield advance
        finally:
            ended.set()
            watcher.join()


def _bar(total: int | None) -> Progress:
    import rich.console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

    bar = Progress(
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        "{task.description}",
        console=rich.console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("", total=total)
    return bar

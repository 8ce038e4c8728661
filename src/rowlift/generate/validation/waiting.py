"""The conditions that validations wait for."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import closing

from rowlift.generate.location import filled, local_path
from rowlift.generate.options import OptionMap
from rowlift.model.delivery import Outage
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.sets import Checked
from rowlift.model.specs import is_address
from rowlift.model.tasks import StepSpec, Wait

Probe = Callable[[], str | None]
"""Gives what is lacking, or None if the wait is over."""


def awaited(name: str, wait: Wait, has_record: Callable[[StepSpec, str], bool]) -> list[Checked]:
    """Wait, and give a failed check if the condition never holds."""
    time.sleep(wait.pause)
    if not (found := probe_of(wait, has_record)):
        return []
    what, probe = found
    for tried in range(wait.retries + 1):
        time.sleep(wait.seconds if tried else 0)
        try:
            lacking = probe()
        except (Outage, PipelineError, RunError) as error:
            lacking = error.cause
        if lacking is None:
            return []
    tries = f"{lacking}, after {wait.retries + 1} {'tries' if wait.retries else 'try'}"
    return [Checked(name, what, False, tries, (), str(wait.place) if wait.place else None)]


def probe_of(wait: Wait, has_record: Callable[[StepSpec, str], bool]) -> tuple[str, Probe] | None:
    """What is waited for, in words, and how to look for it. Raises for a mistake in the wait."""
    options = OptionMap("waitCondition", {}, wait.place)
    if wait.path:
        if is_address(path := local_path(filled(options, "path", wait.path), wait.place)):
            raise options.error(
                "path", "an object cannot be waited for", 'wait for an "expr" there'
            )
        return f"the file {path}", lambda: None if os.path.exists(path) else "none"
    if (sql := wait.sql) and (target := wait.target):
        return f"a record with {sql}", lambda: None if has_record(target, sql) else "none"
    if wait.url:
        return f"the status {' or '.join(map(str, wait.statuses))} from the server", _asking(
            wait, options
        )
    return None


def _asking(wait: Wait, options: OptionMap) -> Probe:
    from rowlift.catalog.web import URL
    from rowlift.generate.http_requests import shared_headers
    from rowlift.io.net.http import Client

    try:
        url = URL.read(filled(options, "url", wait.url or ""))
    except ValueError as error:
        raise options.error("url", f'"url" {error}', "correct it") from None
    if not (wait.method.isascii() and wait.method.isalpha()):
        raise options.error("method", '"method" is not a word', "use GET, POST or the like")
    headers = shared_headers(OptionMap.of(wait.target)) if wait.target else {}

    def probe() -> str | None:
        with closing(Client(url, headers)) as client:
            status = client.post(b"", {}, method=wait.method.upper()).status
        return None if status in wait.statuses else str(status)

    return probe

"""This process's connection to a cluster that is already running."""

from __future__ import annotations

import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO
from urllib.parse import urlsplit

from rowlift.model.errors import RunError
from rowlift.model.extras import needs_extra

_SECONDS_TO_CONNECT = 10


class _Diverted:
    """Sends standard output to standard error, so that Ray's notices stay out of the records."""

    def __init__(self, stdout: TextIO) -> None:
        self.fileno = stdout.fileno

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)


@contextmanager
def connected() -> Iterator[None]:
    """Connect to a running cluster. None is started: on one machine, local workers are quicker."""
    with needs_extra("ray"):
        import ray

    if ray.is_initialized():
        yield
        return
    address = os.environ.get("RAY_ADDRESS") or "auto"
    diverted: Any = _Diverted(sys.stdout)
    with redirect_stdout(diverted):
        try:
            # Probe the address first, since Ray itself would go on trying for minutes.
            if (head := urlsplit(f"//{address.rpartition('//')[2]}")).port:
                socket.create_connection((head.hostname, head.port), _SECONDS_TO_CONNECT).close()
            ray.init(address, logging_level=logging.ERROR)
        except (OSError, ValueError) as error:
            raise RunError(
                f"cannot reach a Ray cluster at {address}: {str(error).partition('.')[0]}",
                "run this on one of its nodes, with RAY_ADDRESS set to the head's host:port",
            ) from None
        try:
            yield
        finally:
            ray.shutdown()

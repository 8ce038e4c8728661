"""What this project knows of a session at an MQTT broker, which no broker can be asked.

A file under `.rowlift/mqtt/` lists the session's subscriptions, and is locked while it is in use.
Without the file, a source subscribes at every start, which can repeat but never lose a message.
"""

import fcntl
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, BinaryIO

import msgspec

from rowlift.io.store.folder import FOLDER, make_folder
from rowlift.model import secrets
from rowlift.model.delivery import Site
from rowlift.model.errors import RunError
from rowlift.model.messages import derived_id

_HANDOVER_SECONDS = 3.0


class _Saved(msgspec.Struct):
    filters: list[str]
    format: int = 1


def session_file(config: Mapping[str, Any], site: Site) -> str:
    name = derived_id(config["broker"], config["client_id"])
    return os.path.abspath(os.path.join(site.project.folder, FOLDER, "mqtt", name))


class Session:
    def __init__(self, config: Mapping[str, Any], site: Site) -> None:
        self._path = session_file(config, site)
        self._file: BinaryIO | None = None
        self.filters: list[str] = []
        """The topic filters that the broker has confirmed."""

    def open(self) -> None:
        """Lock and read the session.

        Raises RunError if it is in use, but not for a read-only folder.
        """
        with suppress(OSError, msgspec.DecodeError):
            make_folder(os.path.dirname(folder := os.path.dirname(self._path)))
            os.makedirs(folder, exist_ok=True)
            self._file = open(self._path, "a+b", buffering=0)
            _lock(self._file)
            self._file.seek(0)
            self.filters = msgspec.json.decode(self._file.read(), type=_Saved).filters

    def save(self, filters: list[str]) -> None:
        self.filters = filters
        if self._file:
            with suppress(OSError):
                self._file.truncate(0)
                plain = [it for it in filters if secrets.redact(it) == it]
                self._file.write(msgspec.json.encode(_Saved(plain)))

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()


def _lock(file: BinaryIO) -> None:
    deadline = time.monotonic() + _HANDOVER_SECONDS
    while True:
        with suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if time.monotonic() > deadline:
            cause = "the MQTT session of this client_id is in use by a running pipeline"
            raise RunError(cause, "stop that one, or give this one another client_id")
        time.sleep(0.05)

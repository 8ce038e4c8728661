"""Keeps a run to the workers whose top-level code made the same values as the first one's did."""

from __future__ import annotations

import os
from collections.abc import Mapping
from zlib import crc32

from rowlift.engine.analysis.fingerprints import fingerprint
from rowlift.model.functions import Entry, Function, Loaded, Method, Named, Pickled

Fingerprint = tuple[tuple[str, int], ...]
"""Names with their checksums. One that starts with `$` is an environment variable's."""

_set_by_loading: set[str] = set()
"""Variables that user code set while loading. Like the variables, this outlives a run."""


def is_users(function: Function) -> bool:
    origin = function.origin
    return not isinstance(origin, Entry) or os.path.isabs(origin.location or "")


def runs_top_level(function: Function) -> bool:
    """Whether each worker runs the function's top-level code. A pickled function is only copied."""
    return not isinstance(function.origin, Pickled) and is_users(function)


class TopLevelValues:
    """What top-level code made in this process. Read it before any function is called."""

    def __init__(self, environment_before: Mapping[str, str]) -> None:
        self._environment = dict(os.environ)
        _set_by_loading.update(
            name for name, it in self._environment.items() if environment_before.get(name) != it
        )
        self._values: dict[int, Fingerprint] = {}

    def values(self, function: Function, loaded: Loaded) -> Fingerprint:
        """The fingerprint of the top-level values that the function reaches.

        Raises Incomparable.
        """
        if id(loaded) not in self._values:
            origin = function.origin
            package = origin.module.partition(".")[0] if isinstance(origin, Named | Method) else ""
            self._values[id(loaded)] = tuple(fingerprint(loaded.call, package).items())
        return self._values[id(loaded)]

    def variables(self) -> Fingerprint:
        return tuple((f"${name}", self.variable(name)) for name in sorted(_set_by_loading))

    def variable(self, name: str) -> int:
        return crc32(os.fsencode(self._environment.get(name, "\0")))

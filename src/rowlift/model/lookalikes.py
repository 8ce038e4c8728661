"""Tells the keys of a record that may be meant by a pipeline's field from those that cannot."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from rowlift.model.errors import Problem
from rowlift.model.names import fold, loosely, slip_for
from rowlift.model.paths import EACH, Path, first_keys, is_number, other_key, split_path

_MOST_REMEMBERED = 10_000


class Lookalikes:
    def __init__(
        self, paths: Collection[Path], others: Iterable[str], *, slips: bool, twins: bool = False
    ) -> None:
        """`others` are names of fields in their own right. `slips` counts near spellings too.

        `twins` counts the keys that `find` follows when it is given that option.
        """
        self._form = loosely if twins else fold
        self._numbers = twins and any(len(path) > 1 for path in paths)
        self._parts = {part for path in paths for part in path if part is not EACH}
        ends = (path[at:] for path in paths for at, part in enumerate(path) if part is not EACH)
        self._folded = {self._form(key) for end in ends for key in first_keys(end)}
        self._others = {part for name in others for part in (name, *split_path(name))}
        self._slips = slips
        self.unrelated: set[Any] = set()
        """Keys already seen that are either a path's own or nothing like it."""

    def among(self, keys: Iterable[str]) -> list[str]:
        """The paths' own keys, and those that resemble one."""
        return [it for it in keys if it in self._parts or self._resembles(it)]

    def alike(self, holder: dict[Any, Any], *, remember: bool = True) -> list[str]:
        """The keys that resemble one of the paths' own. The rest are noted as unrelated."""
        alike = []
        for it in holder.keys() - self.unrelated:
            if it not in self._parts and self._resembles(str(it)):
                alike.append(str(it))
            elif remember and len(self.unrelated) < _MOST_REMEMBERED:
                self.unrelated.add(it)
        return alike

    def slip_in(self, holder: dict[Any, Any], key: str, *, remember: bool = True) -> Problem | None:
        """The problem to report if an object lacks `key` but has a likely misspelling of it."""
        alike = set(self.alike(holder, remember=remember)) - self._others
        close = self._slips and slip_for(key, alike)
        if not close:
            return None
        return Problem(None, "missing_field", f"the record {other_key(key, close)}")

    def _resembles(self, key: str) -> bool:
        if key in self.unrelated:
            return False
        if self._form(key) in self._folded or (self._numbers and is_number(key)):
            return True
        return bool(self._slips and slip_for(key, self._parts))

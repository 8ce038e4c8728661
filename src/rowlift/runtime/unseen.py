"""Notices a field that no message has had. A stream has no end at which to fail for a typo."""

from __future__ import annotations

import threading
from collections.abc import Collection, Mapping

from rowlift.engine.bind import missing_field
from rowlift.engine.plan import Need, Plan
from rowlift.model.secrets import printable


class UnseenFields:
    def __init__(self) -> None:
        self._warnings: dict[Need, str | None] = {}
        """The warning for each field, or None once the field has been seen."""
        self._lock = threading.Lock()

    @property
    def seen(self) -> set[Need]:
        with self._lock:
            return {need for need, text in self._warnings.items() if text is None}

    def note(
        self, plan: Plan, found: Collection[Need], missed: Mapping[Need, frozenset[str]]
    ) -> list[str]:
        """Note the fields that a batch had and lacked, and return any new warnings."""
        new = []
        with self._lock:
            self._warnings.update(dict.fromkeys(found))
            for need, others in missed.items():
                if need not in self._warnings:
                    cause = f'no message so far has had the field "{need.name}"'
                    error = missing_field(plan, need, cause, sorted(others))
                    where = f"{error.place}: " if error.place else ""
                    text = printable(f"{where}{error.cause} (fix: {error.fix})")
                    self._warnings[need] = text
                    new.append(text)
        return new

    @property
    def warnings(self) -> list[str]:
        with self._lock:
            return [text for text in self._warnings.values() if text]

"""The ways in which lifting stops."""

from __future__ import annotations

from rowlift.model.errors import Place


class NotLiftable(Exception):
    """The function must run in Python. The interpreter fills in a place that is left out."""

    def __init__(self, reason: str, place: Place | None = None) -> None:
        super().__init__(reason, place)
        self.reason, self.place = reason, place

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}" if self.place else self.reason


class NoForm(NotLiftable):
    """A pure operation has no lifted form for these arguments, though it may for others."""


class Dead(Exception):
    """No row goes past this point: all have returned, raised, or left the loop."""

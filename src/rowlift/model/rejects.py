"""A record that was not delivered, and why."""

from __future__ import annotations

from msgspec import Struct

from rowlift.model.errors import Problem
from rowlift.model.flow import Original
from rowlift.model.identities import Identity, Siblings


class Reject(Struct, frozen=True, gc=False):
    original: Original
    step: str
    """A step's name, or `input` or `output`."""
    errors: tuple[Problem, ...]
    child: tuple[int, ...] = ()
    """Which of the records fanned out from the original: its index at each fan-out."""
    destinations: tuple[str, ...] | None = None
    """The destinations that missed it, where others did not. None means all."""
    among: tuple[Identity, ...] = ()
    siblings: tuple[Siblings, ...] = ()
    """Both as in `Replay`."""

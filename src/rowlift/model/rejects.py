"""A record that was not delivered, and why."""

from __future__ import annotations

from typing import Any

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


class RejectSink:
    """Where a run's rejects go. This one keeps none."""

    path: str | None = None
    written = 0
    moved_aside: str | None = None
    """Where the file that was at `path` is now."""

    def write(self, packed: Any, source: str, first_line: int, run: str = "") -> None:
        """`packed` is what a worker made of a chunk's rejects."""

    def sync(self) -> None:
        """Make those written so far safe, at the end of an epoch."""

    def close(self, *, retire: bool = False) -> None:
        """Make them all safe. `retire` says that the run succeeded, so older ones are stale."""

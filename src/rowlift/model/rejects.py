"""A record that was not delivered, and why."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from msgspec import Struct

from rowlift.model.errors import Problem
from rowlift.model.flow import Replay
from rowlift.model.identities import Identity, Siblings

INPUT = "input"
"""The step of a reject that could not be read, or that no step was given."""
EVERY_FUNCTION = -1
"""In `counted`, says that the record went through the whole pipeline."""


class Reject(Struct, frozen=True, omit_defaults=True, gc=False):
    """Why a record was not delivered, and what is left to do. Its original travels beside it.

    The server's store keeps it as it is, so the names of its fields are part of that format.
    """

    step: str
    """A step's name, or `input` or `output`."""
    errors: tuple[Problem, ...]
    child: tuple[int, ...] = ()
    """For a record made by fanning out, its index at each fan-out since the original."""
    destinations: tuple[str, ...] | None = None
    """The destinations that missed the record, if others got it. None means that all missed it."""
    destination_ids: tuple[str, ...] = ()
    """The ids of those destinations, which store format 1 kept in place of `among`."""
    unrouted: bool = False
    """Whether no served pipeline took it, so that a replay has to look for one."""
    among: tuple[Identity, ...] = ()
    siblings: tuple[Siblings, ...] = ()
    """With `among`, lets a replay find the child and the destinations after an edit.

    See `Replay`.
    """
    counted: tuple[int, ...] = ()
    """The functions with a `key` whose state has the record already. See `Replay`."""

    @staticmethod
    def unrun(problems: Sequence[Problem], left: Replay) -> Reject:
        """For a record that no step was given, which still owes just what it did."""
        owed = None if left.destinations is None else tuple(sorted(left.destinations))
        errors = tuple(problems)
        return Reject(
            INPUT, errors, left.child, owed, (), False, left.among, left.siblings, left.counted
        )

    @property
    def left(self) -> Replay:
        among = self.among or tuple(
            Identity(name, id.partition(".")[0], id=id)
            for name, id in zip_longest(self.destinations or (), self.destination_ids, fillvalue="")
        )
        owed = None if self.destinations is None else frozenset(self.destinations)
        return Replay(owed, self.child, among, self.siblings, counted=self.counted)


class RejectSink:
    """Where a run's rejects go. This base class discards them."""

    path: str | None = None
    written = 0
    moved_aside: str | None = None
    """The new path of an earlier rejects file that was at `path`."""

    def write(self, packed: Any, source: str, first_line: int, run: str = "") -> None:
        """Write one chunk's rejects, as a worker packed them."""

    def sync(self) -> None:
        """Make the rejects written so far durable, at the end of an epoch."""

    def close(self, *, retire: bool = False) -> None:
        """Make all rejects durable.

        `retire` says that the run succeeded, so older ones are stale.
        """

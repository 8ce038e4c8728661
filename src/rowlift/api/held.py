"""What every kind of in-memory data offers to a run: lists of dicts, and tables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from msgspec import Struct

from rowlift.model.errors import Problem
from rowlift.model.flow import Columnar, Sample, Shape, Wanted
from rowlift.model.specs import Limits
from rowlift.model.types import Row

LEAST_ROWS_FOR_THREADS = 50_000

Unreadable = list[tuple[int, Problem]]


class Slice(Protocol):
    """Consecutive records of the caller's. It can be pickled."""

    def records(self, columnar: bool, deep: bool) -> tuple[list[Row] | Columnar, Unreadable]:
        """Copy the records. `deep` also copies objects other than dicts and lists."""

    def originals(self, positions: Sequence[int]) -> list[Any]: ...


class OutputPiece(Struct, frozen=True):
    """What one chunk gave a port."""

    records: list[Row] | Columnar
    start: int
    origins: Any
    """For each record, the position after `start` of the one that it came from."""


class Held(Protocol):
    """The caller's records, of whatever kind."""

    source: str
    columnar: bool

    def __len__(self) -> int: ...

    def sample(self, wanted: Wanted, needed: set[str] | None, limits: Limits) -> Sample:
        """Called first. `needed` are the only fields that steps can see, if that is known."""

    def slice(self, start: int, stop: int) -> Slice: ...

    def originals(self, positions: list[int]) -> Callable[[], list[Any]]:
        """Capture these records as they are now, and return a function that gives them later."""

    def assemble(self, pieces: list[OutputPiece], shape: Shape) -> Any: ...

    def assemble_new(self, pieces: list[OutputPiece], shape: Shape) -> Any:
        """Like `assemble`, for records that a merge made, which have no origins."""

"""What the engine needs to know of a function before it schedules it."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from rowlift.model.errors import Place


class Behaviour(Struct, frozen=True):
    kind: Literal["pure", "unknown", "stateful"]
    """The verdict. A pure function may still change the row that it is given: see `changes_row`."""
    reason: str = ""
    """Why it is not pure, as words that follow "it": "changes the global `seen`"."""
    place: Place | None = None
    """The line that the reason is about."""
    row_reads: tuple[str, ...] | None = None
    """The only top-level keys that the function can read from `row`. None if it may need all."""
    changes_row: bool = True
    """False only if the function provably leaves `row`, and all that is nested in it, unchanged."""
    names: tuple[str, ...] = ()
    """The constant keys that the function reads from `row`, whatever else it does with the row."""
    sees_aliases: bool = False
    """Whether it matters that two names hold one list or dict, as when it changes one in place."""
    calls_unknown: bool = False
    """Whether the function calls code that the analysis cannot read."""
    logs: bool = False
    """Whether the function may print, log or warn."""
    doubts: frozenset[str] = frozenset()
    """Every reason why the function is not pure, other than its state."""
    keeps_row: bool = False
    """Whether a later call can see the row itself, and so what later steps did to it."""
    changes_settings: bool = False
    """Whether the function changes what any step may depend on, such as the decimal context."""

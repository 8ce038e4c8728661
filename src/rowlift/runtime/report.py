"""The account of a run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import Struct, field, to_builtins

from rowlift.engine.plan import Plan
from rowlift.engine.result import Lifting, Reason, Result, Tally
from rowlift.model import secrets
from rowlift.model.calls import CallCounts
from rowlift.model.errors import Place, RowliftError
from rowlift.model.sets import Checked
from rowlift.model.transformation import Transformed

IN_TURN = "since it stands between steps that keep state, or before a batch destination"


class FunctionReport(Struct, frozen=True):
    """How one operation ran."""

    step: str
    field: str | None
    kind: str
    """`schema`, `filter`, `field`, `join` or `transformer`."""
    lifted: bool
    reason: str | None
    """Why the function was not lifted."""
    place: str | None = None
    code: str | None = None
    """The line of source code at `place`."""
    fallback: float | None = None
    """The share of its rows that Python had to take, if it was lifted."""
    stateful: bool = False
    mapped: tuple[str, ...] = ()
    """The library functions that Python called for each value, while the rest was lifted."""
    branch: str | None = None
    """Why the rows that reach `place` run in Python, though the function was lifted."""


class Report(Struct, kw_only=True):
    """For each destination, read + added = written + filtered + rejected + merged.

    After a failure, the right side also has what is `undelivered` and `unsaved`.
    """

    pipeline: str
    run: str = ""
    """The run's id, which its rejects keep."""
    read: int = 0
    rejected: int = 0
    skipped: int = 0
    """How many blank lines and titles were skipped."""
    destinations: dict[str, Tally] = field(default_factory=dict)
    published: list[str] = field(default_factory=list)
    """The destinations that hold what was written: all of them, unless the run failed."""
    undelivered: dict[str, int] = field(default_factory=dict)
    """By destination, the records that were read and that a failed run could not deliver."""
    unsaved: dict[str, int] = field(default_factory=dict)
    """By destination, the records of a file or a transaction that a failure undid."""
    commits: int = 0
    """How many epochs were committed, in a run that goes on from the last."""
    saved: dict[str, int] = field(default_factory=dict)
    """By destination, the records that those epochs wrote, which stay even if the run fails."""
    committed: bool = False
    """Whether every destination has committed, so that nothing can undo the run."""
    repeats: int = 0
    """The rejects that a replay held back from a destination which had them already."""
    blank_inputs: list[str] = field(default_factory=list)
    """The inputs that held nothing, not even a header."""
    unrelated_inputs: list[str] = field(default_factory=list)
    """The inputs with no field that the pipeline names, although it has a schema."""
    error_pages: list[str] = field(default_factory=list)
    """The inputs that look like a server's error rather than data."""
    checks: list[Checked] = field(default_factory=list)
    collected: dict[str, str] = field(default_factory=dict)
    """By step over many records, what did its work."""
    omitted: dict[str, int] = field(default_factory=dict)
    """By aggregate or query, how many rejected records its totals lack."""
    open_windows: int | None = None
    """How many windows are open, where they are kept from one chunk to the next."""
    transformed: list[Transformed] = field(default_factory=list)
    reasons: dict[Reason, tuple[int, str]] = field(default_factory=dict)
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)
    """By input and field, the spellings of numbers and dates that the data settled."""
    absent: dict[str, list[str]] = field(default_factory=dict)
    """By input, the optional fields of a schema that its header lacks."""
    lacking: dict[str, dict[str, int]] = field(default_factory=dict)
    """By step and field, how many records came to the step without it."""
    widened: dict[str, list[str]] = field(default_factory=dict)
    """By destination, the columns that are text because no other type holds all their values."""
    versions: list[str] = field(default_factory=list)
    functions: list[FunctionReport] = field(default_factory=list)
    rejects_file: str | None = None
    moved_aside: str | None = None
    """The new path of an earlier rejects file."""
    diverged: str | None = None
    """Why some workers took no part."""
    notes: list[str] = field(default_factory=list)
    """What an incremental run has to say, such as that nothing is new."""
    calls: CallCounts = field(default_factory=CallCounts)
    """What the functions that wait have done."""
    bytes_read: int = 0
    seconds: float = 0
    error: str | None = None

    @property
    def _last(self) -> Tally:
        return next(reversed(self.destinations.values()), Tally())

    @property
    def written(self) -> int:
        """The records written to the output, or to the last destination if there is no output."""
        return self._last.written

    @property
    def filtered(self) -> int:
        return self._last.filtered

    @property
    def merged(self) -> int:
        return self._last.merged

    def add(self, result: Result) -> None:
        self.read += result.read
        self.rejected += result.rejected
        self.skipped += result.skipped
        self.bytes_read += result.size
        if result.calls:
            self.calls += result.calls
        if result.open_windows is not None:
            self.open_windows = result.open_windows
        self.diverged = self.diverged or result.diverged
        for total, tally in zip(self.destinations.values(), result.tallies, strict=True):
            total.written += tally.written
            total.filtered += tally.filtered
            total.rejected += tally.rejected
            total.added += tally.added
            total.merged += tally.merged
        for (step, name), count in result.lacking.items():
            counts = self.lacking.setdefault(step, {})
            counts[name] = counts.get(name, 0) + count
        for reason, (count, message) in result.reasons.items():
            before, first = self.reasons.get(reason, (0, message))
            self.reasons[reason] = before + count, first

    @contextmanager
    def noting_errors(self) -> Iterator[None]:
        try:
            yield
        except RowliftError as error:
            self.error = secrets.redact(str(error))
            raise

    def count_unsaved(self) -> None:
        """Stop counting as written what went to a destination that did not commit."""
        for name, tally in self.destinations.items():
            saved = self.saved.get(name, 0)
            if tally.written > saved and name not in self.published:
                self.unsaved[name] = self.unsaved.get(name, 0) + tally.written - saved
                tally.written = saved

    def commonest(self, most: int | None = None) -> list[dict[str, Any]]:
        ranked = sorted(self.reasons.items(), key=lambda item: -item[1][0])[:most]
        return [
            {"count": count, "step": step, "field": name, "code": code, "example": message}
            for (step, name, code, _), (count, message) in ranked
        ]

    def as_dict(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in self.__struct_fields__}
        plain |= {"written": self.written, "filtered": self.filtered, "merged": self.merged}
        plain["reasons"] = self.commonest()
        return dict(to_builtins(plain))


class Liftings:
    """Adds up, chunk by chunk, how each operation fared."""

    def __init__(self) -> None:
        self._lifted: dict[int, tuple[int, int]] = {}
        self._refused: dict[int, Lifting] = {}
        self._mapped: dict[int, dict[str, None]] = {}
        self._branches: dict[int, Lifting] = {}

    def add(self, liftings: dict[int, Lifting]) -> None:
        for index, lifting in liftings.items():
            if lifting.reason:
                self._refused.setdefault(index, lifting)
            if lifting.mapped:
                self._mapped.setdefault(index, {}).update(dict.fromkeys(lifting.mapped))
            if lifting.branch:
                self._branches.setdefault(index, lifting)
            if not lifting.reason or index in self._lifted:
                rows, in_python = self._lifted.get(index, (0, 0))
                self._lifted[index] = rows + lifting.rows, in_python + lifting.in_python

    def reports(self, plan: Plan, otherwise: str) -> list[FunctionReport]:
        """`otherwise` is the reason for an operation that no table ever reached."""
        reports = []
        for index, (op, traits) in enumerate(zip(plan.ops, plan.traits, strict=True)):
            kind = op.kind
            if kind not in ("schema", "join") and not op.functions:
                continue
            if index in self._lifted:
                rows, in_python = self._lifted[index]
                left = self._branches.get(index) or Lifting(0, 0)
                lifted = FunctionReport(
                    *(op.step, op.field, kind, True, None, *_located(left.place)),
                    fallback=in_python / rows,
                    mapped=tuple(self._mapped.get(index, ())),
                    branch=left.branch,
                )
                reports.append(lifted)
                continue
            refusal = self._refused.get(index)
            reason, place = (refusal.reason, refusal.place) if refusal else (otherwise, None)
            if traits.waits:
                reason, place = "it waits on a service or a model", None
                if plan.waits_in_turn(index):
                    reason += f", one call at a time, {IN_TURN}"
            stateful = traits.stateful and not plan.only_by_key(index)
            if traits.state and not stateful:
                reason, place = "it keeps state by key", None
            elif traits.state:
                why, place = traits.state
                reason = f"it keeps state ({why}), so it runs in one process, in input order"
            told = (op.step, op.field, kind, False, reason, *_located(place))
            reports.append(FunctionReport(*told, stateful=stateful))
        return reports


def _located(place: Place | None) -> tuple[str | None, str | None]:
    """A place as text, and its line of source code."""
    return (str(place), place.text.strip() or None) if place else (None, None)

"""What can go wrong: with a pipeline, with a run, or with one record."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct


class Place(Struct, frozen=True):
    """A position in a file that a person wrote. Lines and columns count from 1; 0 is unknown."""

    file: str
    line: int = 0
    column: int = 0
    width: int = 0
    text: str = ""
    """The line as written, for the excerpt under a message."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class RowliftError(Exception):
    """A failure that is shown as place, cause and fix, with no traceback."""

    status = 1

    def __init__(self, cause: str, fix: str = "", place: Place | None = None) -> None:
        super().__init__(cause, fix, place)
        self.cause, self.fix, self.place = cause, fix, place

    def __str__(self) -> str:
        place = self.place
        lines = [f"{place}: {self.cause}" if place else self.cause]
        if place and place.text:
            lines.append(f"  {place.line} | {place.text}")
            if place.column:
                margin = " " * len(str(place.line))
                lines.append(f"  {margin} | {' ' * (place.column - 1)}{'^' * max(place.width, 1)}")
        if self.fix:
            lines.append(f"  fix: {self.fix}")
        return "\n".join(lines)


class PipelineError(RowliftError):
    """The pipeline or the command is wrong, so nothing was read."""

    status = 2


class RunError(RowliftError):
    """The run cannot go on. No output file is replaced.

    Raised under a step or while decoding a chunk, it stops the run rather than rejecting the
    record. Raised with no place, it is given the record's file and line.
    """

    def placed(self, source: str, first_line: int) -> RunError:
        """Add the file and the absolute line, which a worker with one chunk cannot know."""
        if self.place and self.place.file:
            return self
        line = first_line + self.place.line - 1 if self.place and self.place.line else 0
        return RunError(self.cause, self.fix, Place(source, line))


class TwoReadings(RunError):
    """A value is ambiguous, and only a setting of its field can settle it. `cause` quotes it."""

    field = ""

    @classmethod
    def of(cls, field: str, readings: str, fix: str) -> TwoReadings:
        error = cls(f'in the field "{field}", {readings}', fix)
        error.field = field
        return error

    def within(self, name: str) -> TwoReadings:
        """The same error, with `name` as the parent of its nested field."""
        return self.of(f"{name}.{self.field}", self.cause.partition('", ')[2], self.fix)


class ServiceDown(RunError):
    """The service that a function calls, or its cache, is failing. No record is at fault."""


class Diverged(RunError):
    """Top-level code made different values in this worker than in the first. No function ran."""


class Problem(Struct, frozen=True, gc=False, omit_defaults=True):
    """One reason for a reject. `field` is a path such as `lines[1].qty`, or None for the record."""

    field: str | None
    code: str
    message: str
    traceback: str = ""
    """The whole traceback of a function that raised, if the run asked for it."""


class Invalid(ValueError):
    """Rejects the record with stable codes. Any other exception rejects it as `exception`.

    The fields of its problems are relative to the value under work: None is that value,
    `[1].qty` and `qty` are parts of it.
    """

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    @classmethod
    def because(cls, code: str, message: str) -> Invalid:
        return cls(Problem(None, code, message))

    def under(self, parent: str | None) -> list[Problem]:
        """The problems, with paths that start at `parent`."""
        return [
            Problem(_join(parent, problem.field), problem.code, problem.message)
            for problem in self.problems
        ]

    def __str__(self) -> str:
        return "; ".join(problem.message for problem in self.problems)


class Retry(Exception):
    """Asks for another try of a call, which the function's `retries` must allow.

    `after` is the seconds to wait, as a number or as a Retry-After header gives them.
    """

    def __init__(self, after: float | str | None = None) -> None:
        super().__init__("the function asked for another try, and `retries` allows no more")
        try:
            self.after = max(0.0, float(after or 0))
        except ValueError:
            self.after = 0.0


def _join(parent: str | None, child: str | None) -> str | None:
    if parent is None or child is None:
        return child if parent is None else parent
    return parent + child if child.startswith("[") else f"{parent}.{child}"


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a slip for, or that completes it.

    One letter may be wrong or out of place, and a little more in a long name.
    """
    from difflib import SequenceMatcher

    wanted, ranked = name.casefold(), []
    for candidate in known:
        short, long = sorted((wanted, candidate.casefold()), key=len)
        # A wrong or misplaced letter leaves two unmatched, one in each name.
        unmatched = len(long) - len(short)
        allowed = 2 * (len(long) > 2) + (len(long) > 6)
        is_part = len(short) > 2 and (long.startswith(short) or long.endswith(f".{short}"))
        if not is_part and unmatched <= allowed:
            blocks = SequenceMatcher(None, short, long).get_matching_blocks()
            unmatched += 2 * (len(short) - sum(block.size for block in blocks))
        if is_part or unmatched <= allowed:
            ranked.append((unmatched, short[:1] != long[:1], candidate))
    return min(ranked)[2] if ranked else None

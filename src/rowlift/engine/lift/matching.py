"""The `match` statement."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from functools import partial

from rowlift.engine.lift.dispatch import apply, truth
from rowlift.engine.lift.errors import NotLiftable
from rowlift.engine.lift.frames import BranchState, Frame, handles
from rowlift.engine.lift.iteration import unpack
from rowlift.engine.lift.values import Const, Value

_SELF_MATCHING = (str, int, float, bool, list, tuple, dict)


@handles(ast.Match)
def _match(frame: Frame, node: ast.Match) -> None:
    subject = frame.evaluate(node.subject)
    waiting, ends = frame.state(), list[BranchState]()
    for case in node.cases:
        entering, waiting = waiting, []
        matched = frame.attempt(entering, partial(_try_case, frame, case, subject, waiting))
        ends += frame.attempt(matched, partial(frame.execute, case.body))
    frame.join(ends + waiting)


def _try_case(
    frame: Frame, case: ast.match_case, subject: Value, missed: list[BranchState]
) -> None:
    # Names are bound only once the whole pattern has matched.
    before, unmatched = dict(frame.variables), list[BranchState]()
    try:
        _pattern(frame, case.pattern, subject, unmatched)
    finally:
        missed += [BranchState(state.active, before) for state in unmatched]
    if case.guard:
        yes, no = frame.fork(case.guard)
        missed += no
        frame.join(yes)


def _pattern(frame: Frame, pattern: ast.pattern, subject: Value, missed: list[BranchState]) -> None:
    """Go on with the rows that match, and add the others to `missed`."""
    rows = frame.rows

    def require(key: Callable[..., object], *arguments: object) -> None:
        yes, no = frame.part(truth(rows, apply(rows, key, *arguments)))
        missed.extend(no)
        frame.join(yes)

    match pattern:
        case ast.MatchValue():
            require(operator.eq, subject, frame.evaluate(pattern.value))
        case ast.MatchSingleton():
            require(operator.is_, subject, Const(pattern.value))
        case ast.MatchAs() | ast.MatchStar():
            if inner := getattr(pattern, "pattern", None):
                _pattern(frame, inner, subject, missed)
            if pattern.name:
                frame.variables[pattern.name] = subject
        case ast.MatchOr():
            waiting, matched = frame.state(), list[BranchState]()
            for option in pattern.patterns:
                entering, waiting = waiting, []
                matched += frame.attempt(
                    entering, partial(_pattern, frame, option, subject, waiting)
                )
            missed += waiting
            frame.join(matched)
        case ast.MatchSequence(parts):
            star = next((at for at, it in enumerate(parts) if isinstance(it, ast.MatchStar)), None)
            if any(part.kind is range for _, part in rows.split(subject)):
                raise NotLiftable("matching a range has no lifted form")
            require(isinstance, subject, (list, tuple))
            compare = operator.eq if star is None else operator.ge
            require(compare, apply(rows, len, subject), len(parts) - (star is not None))
            for part, item in zip(parts, unpack(rows, subject, len(parts), star), strict=True):
                _pattern(frame, part, item, missed)
        case ast.MatchMapping(keys, parts, None):
            require(isinstance, subject, dict)
            for key, part in zip(map(frame.evaluate, keys), parts, strict=True):
                require(operator.contains, subject, key)
                _pattern(frame, part, apply(rows, operator.getitem, subject, key), missed)
        case ast.MatchClass(name, parts, []) if len(parts) < 2:
            cls = frame.evaluate(name)
            if not isinstance(cls, Const) or (parts and cls.value not in _SELF_MATCHING):
                raise NotLiftable("this pattern has no lifted form", frame.source.place(pattern))
            require(isinstance, subject, cls)
            for part in parts:
                _pattern(frame, part, subject, missed)
        case _:
            raise NotLiftable("this pattern has no lifted form", frame.source.place(pattern))

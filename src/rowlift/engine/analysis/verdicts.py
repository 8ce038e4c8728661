"""Tracing functions together until nothing more is learned, and judging each."""

from __future__ import annotations

import gc
import linecache
from collections.abc import Sequence
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from rowlift.engine.analysis import library
from rowlift.engine.analysis.behaviour import Behaviour
from rowlift.engine.analysis.calls import call
from rowlift.engine.analysis.objects import use
from rowlift.engine.analysis.sharing import share
from rowlift.engine.analysis.trace import Finding, Shared, Trace, Unreadable
from rowlift.engine.analysis.values import DATA, PART, ROW, Arguments, just, known
from rowlift.model.errors import Place
from rowlift.model.functions import ROLE_ARGUMENTS, Loaded, Role

_SEARCHED_OBJECTS = 50_000
_KEYED = Behaviour("stateful", "remembers its keys", changes_row=False)
"""The behaviour of a built-in that declares its state, and so needs no analysis."""


def analyse(functions: Sequence[tuple[Loaded, Role]]) -> list[Behaviour]:
    """Judge functions that will run in one process, without calling them. Never raises.

    They go together, in the order of their steps, because one that reads what another changes is
    stateful too.
    """
    declared = [loaded.state and not loaded.takes_state for loaded, _ in functions]
    found = iter(_analysed([it for it, own in zip(functions, declared, strict=True) if not own]))
    return [_KEYED if own else next(found) for own in declared]


def _analysed(functions: Sequence[tuple[Loaded, Role]]) -> list[Behaviour]:
    shared = Shared({"rowlift", *(_package(loaded.call) for loaded, _ in functions)})
    traces = [Trace(shared, call) for _ in functions]
    while True:
        before = len(shared.changed), len(shared.grown)
        for trace, (loaded, role) in zip(traces, functions, strict=True):
            _follow(trace, loaded, role)
        share(traces)
        if before == (len(shared.changed), len(shared.grown)):
            return [_judge(trace) for trace in traces]


def _package(function: Any) -> str:
    """The installed package that a function comes from, whose helpers are the user's own."""
    try:
        while library.is_a(function, partial):
            function = function.func
        package = str(function.__module__).partition(".")[0]
    except Exception:
        return ""
    return "" if library.is_library_package(package) else package


def _follow(trace: Trace, loaded: Loaded, role: Role) -> None:
    given = [just(ROW if name == "row" else PART) for name in ROLE_ARGUMENTS[role]]
    if loaded.edits:
        given = [just(ROW), just(DATA)]
    for position in range(len(given) if loaded.batched else 0):
        trace.offset = -2 - position
        given[position] = just(trace.fresh("list", given[position]))
    # A key's state is a copy that is made for the call, and is copied again after it.
    given += [just(DATA)] * loaded.takes_state
    extra = [known(value, "config") for value in loaded.extra]
    trace.grew = True
    try:
        while trace.grew:
            trace.grew, trace.visited, trace.code = False, set(), None
            result = trace.call(known(loaded.call, "self"), Arguments((*given, *extra)))
            use(trace, result, ordered=False)
            if role in ("field", "record"):
                trace.given |= result
    # Looking at a strange object can raise anything, and the cautious answer is always right.
    except Exception as error:
        trace.keep_state(str(error) if isinstance(error, Unreadable) else "cannot be examined")
        trace.whole_row = trace.changes_row = trace.sees_aliases = trace.keeps_row = True


def _judge(trace: Trace) -> Behaviour:
    state = trace.changes or trace.follows or _holds_changed(trace)
    finding = state or trace.impure
    return Behaviour(
        "stateful" if state else "unknown" if finding else "pure",
        finding[0] if finding else "",
        _place(finding) if finding else None,
        row_reads=None if trace.whole_row else tuple(trace.keys),
        changes_row=trace.changes_row,
        names=tuple(trace.keys),
        sees_aliases=trace.sees_aliases or bool(trace.changes_part),
        calls_unknown=trace.calls_unknown,
        logs=trace.logs,
        doubts=frozenset(trace.doubts),
        keeps_row=trace.keeps_row,
        changes_settings=trace.changes_settings,
    )


def _holds_changed(trace: Trace) -> Finding | None:
    """Where the function reads a whole object, part of which is changed under another name."""
    for atom, (_, code, line) in trace.touched.items() if trace.shared.changed else ():
        waiting, seen = [atom.real], set[int]()
        while waiting and len(seen) < _SEARCHED_OBJECTS:
            real = waiting.pop()
            if id(real) in trace.shared.changed:
                return f"reads `{atom.name}`, part of which another function changes", code, line
            if id(real) not in seen and not library.is_a(real, (type, ModuleType, FunctionType)):
                seen.add(id(real))
                if not library.is_harmless(real):
                    waiting.extend(it for it in gc.get_referents(real) if type(it) is not str)
    return None


def _place(finding: Finding) -> Place | None:
    _, code, line = finding
    if code is None:
        return None
    return Place(code.co_filename, line, text=linecache.getline(code.co_filename, line).rstrip())

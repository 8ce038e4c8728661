"""Entering a function: binding its arguments, and remembering what it gave for them."""

from __future__ import annotations

from operator import or_
from types import CodeType, FunctionType
from typing import Any

from rowlift.engine.analysis.bytecode import BytecodeFrame
from rowlift.engine.analysis.instructions import CLOSURE, DEFAULTS, GLOBALS, step
from rowlift.engine.analysis.objects import contents, item
from rowlift.engine.analysis.trace import ANY, KEYS, Trace
from rowlift.engine.analysis.values import (
    DATA,
    NOTHING,
    Arguments,
    Fresh,
    Known,
    Value,
    just,
    known,
    union,
)

_SEPARATE_CALLS = 4
_TAKES_REST, _TAKES_KEYWORDS = 0x04, 0x08


def enter_function(trace: Trace, function: FunctionType, arguments: Arguments) -> Value:
    code = function.__code__
    positional = code.co_varnames[: code.co_argcount]
    given = dict(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
    given.update(function.__kwdefaults__ or {})
    defaults = {name: known(value, name) for name, value in given.items()}
    cells = tuple(map(known, function.__closure__ or (), code.co_freevars))
    return _enter(trace, code, function.__globals__, cells, defaults, arguments)


def enter_closure(trace: Trace, function: Fresh, arguments: Arguments) -> Value:
    """Call a function that was defined during the call."""
    assert function.maker
    code = function.maker.real
    closure = trace.get(function, CLOSURE)
    cells = tuple(item(trace, closure, known(i, "")) for i in range(len(code.co_freevars)))
    defaults = dict.fromkeys(code.co_varnames, contents(trace, trace.get(function, DEFAULTS)))
    return union(
        _enter(trace, code, namespace.real, cells, defaults, arguments)
        for namespace in trace.get(function, GLOBALS)
        if isinstance(namespace, Known)
    )


def _enter(
    trace: Trace,
    code: CodeType,
    namespace: dict[str, Any],
    cells: tuple[Value, ...],
    defaults: dict[str, Value],
    arguments: Arguments,
) -> Value:
    caller = trace.code, trace.line, trace.offset
    trace.code, trace.offset = code, -1
    variables = _bind(trace, code, defaults, arguments)
    own = len({*code.co_varnames, *code.co_cellvars})
    variables += [NOTHING] * (own - len(variables)) + list(cells)
    key = (id(code), id(namespace), trace.filling_cache, *_widened(trace, code, variables))
    # A recursive call gets the result so far, and another pass follows if that was too little.
    if trace.first_visit(key):
        result = BytecodeFrame(trace, code, namespace).run(variables, step)
        old = trace.results.get(key, NOTHING)
        trace.grew |= not result <= old and ("again", key) in trace.visited
        trace.results[key] = old | result
    else:
        trace.first_visit("again", key)
    trace.code, trace.line, trace.offset = caller
    return trace.results.get(key, NOTHING)


def _widened(trace: Trace, code: CodeType, variables: list[Value]) -> list[Value]:
    """After a few different calls, one call with all later arguments stands for the rest."""
    calls = trace.calls.setdefault(id(code), set())
    if len(calls) < _SEPARATE_CALLS:
        calls.add(tuple(variables))
    if tuple(variables) not in calls:
        merged = trace.merged_calls.get(id(code), variables)
        variables[:] = trace.merged_calls[id(code)] = list(map(or_, merged, variables))
    return variables


def _bind(
    trace: Trace, code: CodeType, defaults: dict[str, Value], arguments: Arguments
) -> list[Value]:
    count = code.co_argcount
    names = code.co_varnames[: count + code.co_kwonlyargcount]
    keywords = dict(arguments.keywords)
    variables = list(arguments.positional[:count])
    for position, name in enumerate(names[len(variables) :], len(variables)):
        if name in keywords and position >= code.co_posonlyargcount:
            variables.append(keywords.pop(name))
        else:
            variables.append(defaults.get(name, NOTHING) | arguments.spread)
    if code.co_flags & _TAKES_REST:
        rest = arguments.positional[count:]
        variables.append(trace.tuple_of(*rest, tag=f"{len(rest)} more"))
        for made in variables[-1]:
            assert isinstance(made, Fresh)
            trace.put(made, ANY, arguments.spread)
    if code.co_flags & _TAKES_KEYWORDS:
        mapping = trace.fresh("dict", union(keywords.values()) | arguments.spread)
        trace.put(mapping, KEYS, just(DATA))
        variables.append(just(mapping))
    return variables

"""The interpreter's statements. Each raises `Dead` if no row reaches the one after it."""

from __future__ import annotations

import ast
import operator
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from types import ModuleType

from rowlift.engine.lift.calls import attribute, call
from rowlift.engine.lift.dispatch import apply, some_cases
from rowlift.engine.lift.errors import Dead, NoForm, NotLiftable
from rowlift.engine.lift.expressions import OPERATORS, closure_of
from rowlift.engine.lift.frames import UNBOUND, BranchState, Frame, Loop, Unusable, handles
from rowlift.engine.lift.iteration import another_turn, changeable, steps, unpack
from rowlift.engine.lift.masks import Mask, any_of, without
from rowlift.engine.lift.rows import Rows
from rowlift.engine.lift.values import NONE, Const, Value

Handler = tuple[Callable[[], Value], Callable[[], None]]
"""What an `except` catches, and its body."""


def assign(frame: Frame, target: ast.expr, value: Value) -> None:
    match target:
        case ast.Name():
            frame.variables[target.id] = value
        case ast.Starred():
            assign(frame, target.value, value)
        case ast.Subscript():
            owner = frame.evaluate(target.value)
            apply(frame.rows, operator.setitem, owner, frame.evaluate(target.slice), value)
        case ast.Tuple() | ast.List():
            stars = (at for at, part in enumerate(target.elts) if isinstance(part, ast.Starred))
            parts = unpack(frame.rows, value, len(target.elts), next(stars, None))
            for element, part in zip(target.elts, parts, strict=True):
                assign(frame, element, part)
        case _:
            raise NotLiftable(f"it sets `{ast.unparse(target)}`, which may outlive the call")


@handles(ast.Assign)
def _assign(frame: Frame, node: ast.Assign) -> None:
    value = frame.evaluate(node.value)
    names = {target.id for target in node.targets if isinstance(target, ast.Name)}
    if _makes_new_list(node.value) and not names.isdisjoint(frame.changed):
        value = changeable(frame.rows, value)
    for target in node.targets:
        assign(frame, target, value)


def _makes_new_list(node: ast.expr) -> bool:
    match node:
        case ast.ListComp() | ast.Subscript(slice=ast.Slice()):
            return True
        case ast.Call(ast.Attribute(attr="split" | "rsplit" | "splitlines" | "findall")):
            return True
    return False


@handles(ast.AnnAssign)
def _annotated(frame: Frame, node: ast.AnnAssign) -> None:
    if node.value:
        assign(frame, node.target, frame.evaluate(node.value))


@handles(ast.AugAssign)
def _augmented(frame: Frame, node: ast.AugAssign) -> None:
    rows, target, op = frame.rows, node.target, OPERATORS[type(node.op)]
    store: Callable[[Value], object]
    if isinstance(target, ast.Subscript):
        owner, key = frame.evaluate(target.value), frame.evaluate(target.slice)
        old = apply(rows, operator.getitem, owner, key)
        store = partial(apply, rows, operator.setitem, owner, key)
    else:
        old, store = frame.evaluate(target), partial(assign, frame, target)
    change = frame.evaluate(node.value)
    arms = [(mask, partial(_in_place, rows, op, part, change)) for mask, part in rows.split(old)]
    store(some_cases(rows, arms))


def _in_place(rows: Rows, op: object, old: Value, change: Value) -> Value:
    if old.kind not in (list, dict, set):
        return apply(rows, op, old, change)
    if old.kind is list and op is operator.add:
        apply(rows, list.extend, old, change)
    elif old.kind is dict and op is operator.or_:
        apply(rows, dict.update, old, change)
    else:
        raise NotLiftable(f"this change to a {old.kind.__name__} has no lifted form")
    return old


@handles(ast.Delete)
def _delete(frame: Frame, node: ast.Delete) -> None:
    for target in node.targets:
        if isinstance(target, ast.Subscript):
            owner = frame.evaluate(target.value)
            apply(frame.rows, operator.delitem, owner, frame.evaluate(target.slice))
        elif isinstance(target, ast.Name):
            frame.lookup(target.id)
            frame.variables[target.id] = UNBOUND
        else:
            raise NotLiftable(f"deleting `{ast.unparse(target)}` has no lifted form")


@handles(ast.Expr)
def _expression(frame: Frame, node: ast.Expr) -> None:
    frame.evaluate(node.value)


@handles(ast.Pass, ast.Global, ast.Nonlocal)
def _nothing(frame: Frame, node: ast.stmt) -> None:
    if isinstance(node, ast.Global) and isinstance(frame.outer, Frame):
        raise NotLiftable("`global` in a nested function has no lifted form")


@handles(ast.Return)
def _return(frame: Frame, node: ast.Return) -> None:
    value = frame.evaluate(node.value) if node.value else NONE
    frame.leave(value)
    raise Dead


@handles(ast.Raise)
def _raise(frame: Frame, node: ast.Raise) -> None:
    frame.rows.stop()


@handles(ast.Assert)
def _assert(frame: Frame, node: ast.Assert) -> None:
    yes, no = frame.fork(node.test)
    frame.attempt(no, frame.rows.stop)
    frame.join(yes)


@handles(ast.If)
def _if(frame: Frame, node: ast.If) -> None:
    yes, no = frame.fork(node.test)
    ends = frame.attempt(yes, partial(frame.execute, node.body))
    frame.join(ends + frame.attempt(no, partial(frame.execute, node.orelse)))


@handles(ast.For)
def _for(frame: Frame, node: ast.For) -> None:
    if isinstance(node.iter, ast.Set):
        raise NoForm("the order of a loop over a set is not known")
    items = steps(frame.rows, frame.evaluate(node.iter))
    loop = Loop([], [])

    def turns() -> None:
        for mask, item in items:
            entering, waiting = frame.part(mask)
            entering = frame.attempt(entering, partial(assign, frame, node.target, item))
            frame.join(waiting + _turn(frame, loop, entering, node.body))
        frame.execute(node.orelse)

    ends = frame.attempt(frame.state(), turns)
    frame.join(ends + loop.breaks)


@handles(ast.While)
def _while(frame: Frame, node: ast.While) -> None:
    rows, loop = frame.rows, Loop([], [])
    going, finished, turn = frame.state(), [], 0
    while going:
        frame.join(going)
        yes, no = frame.fork(node.test)
        finished += no
        rows.active = any_of(state.active for state in yes)
        if not another_turn(rows, rows.vouched, turn):
            # A trial stops early, but what follows the loop has still to be tried.
            finished += yes if rows.trial and not isinstance(node.test, ast.Constant) else []
            break
        going, turn = _turn(frame, loop, yes, node.body), turn + 1
    frame.join(frame.attempt(finished, partial(frame.execute, node.orelse)) + loop.breaks)


def _turn(
    frame: Frame, loop: Loop, entering: list[BranchState], body: list[ast.stmt]
) -> list[BranchState]:
    frame.loops.append(loop)
    ends = frame.attempt(entering, partial(frame.execute, body)) + loop.continues
    frame.loops.pop()
    loop.continues.clear()
    return ends


@handles(ast.Break, ast.Continue)
def _leave_turn(frame: Frame, node: ast.stmt) -> None:
    loop = frame.loops[-1]
    (loop.breaks if isinstance(node, ast.Break) else loop.continues).extend(frame.state())
    raise Dead


@handles(ast.Try)
def _try(frame: Frame, node: ast.Try) -> None:
    if node.finalbody:
        raise NotLiftable("`finally` has no lifted form", frame.source.place(node.finalbody[0]))

    def caught(handler: ast.ExceptHandler) -> Value:
        return frame.evaluate(handler.type) if handler.type else Const(BaseException)

    def handle(handler: ast.ExceptHandler) -> None:
        if handler.name:
            frame.variables[handler.name] = Unusable()
        frame.execute(handler.body)

    handlers = [(partial(caught, handler), partial(handle, handler)) for handler in node.handlers]
    _guarded(frame, node.body, handlers, node.orelse)


@handles(ast.With)
def _with(frame: Frame, node: ast.With) -> None:
    match node.items:
        case [ast.withitem(ast.Call(function, classes, []), None)]:
            manager = frame.evaluate(function)
            if isinstance(manager, Const) and manager.value is suppress:
                caught = frame.evaluate(ast.copy_location(ast.Tuple(classes), node))
                _guarded(frame, node.body, [(lambda: caught, lambda: None)], [])
                return
    raise NotLiftable("`with` has no lifted form")


def _guarded(
    frame: Frame, body: list[ast.stmt], handlers: Sequence[Handler], otherwise: list[ast.stmt]
) -> None:
    rows, start = frame.rows, frame.state()
    raised: list[tuple[type[BaseException], BranchState]] = []

    def catch(mask: Mask, error: type[BaseException]) -> None:
        raised.append((error, BranchState(mask, dict(frame.variables))))

    with rows.catching(catch):
        passed = frame.attempt(start, partial(frame.execute, body))
    ends = frame.attempt(passed, partial(frame.execute, otherwise))
    for caught, handle in handlers:
        frame.join(start)
        classes = _exception_classes(caught())
        taken = [state for error, state in raised if issubclass(error, classes)]
        raised[:] = [(error, state) for error, state in raised if not issubclass(error, classes)]
        if rows.trial and not taken:
            # Rows in doubt may reach the handler in Python, so it too has to be pure.
            some = without(rows.active, rows.unknown())
            taken = [BranchState(some, state.variables) for state in start + passed]
        ends += frame.attempt(taken, handle)
    for error, state in raised:
        frame.attempt([state], partial(rows.stop, error))
    frame.join(ends)


def _exception_classes(value: Value) -> tuple[type, ...]:
    named = value.value if isinstance(value, Const) else None
    classes = named if isinstance(named, tuple) else (named,)
    if not all(isinstance(cls, type) and issubclass(cls, BaseException) for cls in classes):
        raise NotLiftable("`except` is lifted only with classes of exception")
    return classes


@handles(ast.FunctionDef)
def _define(frame: Frame, node: ast.FunctionDef) -> None:
    decorators = [frame.evaluate(decorator) for decorator in node.decorator_list]
    function = closure_of(frame, node)
    for decorator in reversed(decorators):
        function = call(frame.rows, decorator, function)
    frame.variables[node.name] = function


@handles(ast.Import)
def _import(frame: Frame, node: ast.Import) -> None:
    for alias in node.names:
        module, top = _module(alias.name), alias.name.partition(".")[0]
        frame.variables[alias.asname or top] = Const(module if alias.asname else _module(top))


@handles(ast.ImportFrom)
def _import_from(frame: Frame, node: ast.ImportFrom) -> None:
    module = Const(_module("." * node.level + (node.module or "")))
    for alias in node.names:
        frame.variables[alias.asname or alias.name] = attribute(frame.rows, module, alias.name)


def _module(name: str) -> ModuleType:
    # Importing anything else would run code that Python might never have reached.
    if name in sys.modules or name.partition(".")[0] in sys.stdlib_module_names:
        with suppress(ImportError):
            return import_module(name)
    raise NotLiftable(f"it imports {name} while it runs")

"""The variables of one call, and the parting and meeting of rows at its branches."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import product
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

from rowlift.engine.analysis.definitions import SourceFile
from rowlift.engine.lift.dispatch import truth
from rowlift.engine.lift.errors import Dead, NoForm, NotLiftable
from rowlift.engine.lift.masks import Mask, all_of, any_of, both, without
from rowlift.engine.lift.rows import Case, Rows
from rowlift.engine.lift.values import Const, Mixed, Stored, Value, Vec, choose

F = TypeVar("F", bound=Callable[..., Any])

HANDLERS: dict[type[ast.AST], Callable[[Frame, Any], Any]] = {}
UNBOUND = Const(object())
_MAX_NARROWED = 3


def handles(*nodes: type[ast.AST]) -> Callable[[F], F]:
    def register(handler: F) -> F:
        HANDLERS.update(dict.fromkeys(nodes, handler))
        return handler

    return register


class Unusable(Value):
    """What a name holds when the lifter does not keep track of it."""

    kind = object


class BranchState(NamedTuple):
    """Some rows, and the variables as those rows have them."""

    active: Mask
    variables: dict[str, Value]


class Loop(NamedTuple):
    breaks: list[BranchState]
    continues: list[BranchState]


class Frame:
    def __init__(
        self,
        rows: Rows,
        source: SourceFile,
        outer: Frame | FunctionType,
        names: Iterable[str],
    ) -> None:
        self.rows, self.source, self.outer, self.names = rows, source, outer, names
        self.variables: dict[str, Value] = {}
        self.changed: frozenset[str] = frozenset()
        self.returns: list[Case] = []
        self.exits: list[BranchState] | None = None
        """The exit states, kept if a closure or a generator may read the variables later."""
        self.loops: list[Loop] = []

    def evaluate(self, node: ast.AST) -> Value:
        try:
            handler = HANDLERS.get(type(node))
            if handler is None:
                word = ast.unparse(node).split()[0].rstrip(":")
                raise NotLiftable(f"`{word}` has no lifted form")
            value: Value = handler(self, node)
        except NotLiftable as refusal:
            refusal.place = refusal.place or self.source.place(node)
            raise
        return value

    def execute(self, body: Iterable[ast.stmt]) -> None:
        for statement in body:
            self.rows.step()
            entering = self.rows.active
            try:
                self.evaluate(statement)
            except NoForm as refusal:
                self.rows.active = entering
                self._decline(refusal)
                raise Dead from None

    def _decline(self, refusal: NoForm) -> None:
        # A comprehension that fails on all its items at once may yet succeed item by item.
        if self.rows.parent:
            raise refusal
        self.rows.decline(refusal)

    def lookup(self, name: str) -> Value:
        scope: Frame | FunctionType = self
        while isinstance(scope, Frame) and name not in scope.names:
            scope = scope.outer
        if not isinstance(scope, Frame):
            return self._global(scope, name)
        value = self.rows.bring(scope.variables.get(name, UNBOUND), scope.rows)
        for mask, part in value.cases if isinstance(value, Mixed) else [(True, value)]:
            if isinstance(part, Unusable):
                raise NoForm(f"`{name}` cannot be used here on whole columns")
            if part is UNBOUND and without(self.rows.active, mask) is False:
                self.rows.stop()
            if part is UNBOUND:
                self.rows.doubt(mask)
                self.rows.active = without(self.rows.active, mask)
        if isinstance(value, Mixed) and any(part is UNBOUND for _, part in value.cases):
            return choose(case for case in value.cases if case[1] is not UNBOUND)
        return value

    def _global(self, function: FunctionType, name: str) -> Value:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if name in cells:
            with suppress(ValueError):
                return Const(cells[name].cell_contents)
        else:
            for namespace in (function.__globals__, function.__builtins__):  # type: ignore[attr-defined, unused-ignore]
                if name in namespace:
                    return Const(namespace[name])
        raise NotLiftable(f"`{name}` is not defined")

    def leave(self, result: Value) -> None:
        self.returns.append((self.rows.active, result))
        if self.exits is not None:
            self.exits += self.state()

    def capture(self) -> Frame:
        if self.exits is None:
            self.exits = []
            self.rows.hold(self)
        return self

    def state(self, mask: Mask = True) -> list[BranchState]:
        """The active rows in the mask, as a list that is empty if there are none."""
        active = both(self.rows.active, mask)
        return [] if active is False else [BranchState(active, dict(self.variables))]

    def join(self, states: list[BranchState]) -> None:
        """Merge these states, and continue with all of their rows."""
        if not states:
            raise Dead
        self.rows.active = any_of(state.active for state in states)
        self.variables = dict(states[0].variables)
        for name in {name for state in states[1:] for name in state.variables} | {*self.variables}:
            cases = [(state.active, state.variables.get(name, UNBOUND)) for state in states]
            if any(value is not cases[0][1] for _, value in cases):
                self.variables[name] = choose(cases)

    def attempt(self, states: list[BranchState], work: Callable[[], object]) -> list[BranchState]:
        """Do the work on these rows, and give those that reach its end."""
        try:
            self.join(states)
            work()
        except Dead:
            return []
        except NoForm as refusal:
            self.join(states)
            self._decline(refusal)
            return []
        return self.state()

    def fork(self, test: ast.expr) -> tuple[list[BranchState], list[BranchState]]:
        """Split the active rows into those where the test is true and those where it is false."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            no, yes = self.fork(test.operand)
            return yes, no
        if isinstance(test, ast.BoolOp):
            order = 1 if isinstance(test.op, ast.And) else -1
            going, decided = self.state(), []
            for operand in test.values:
                if going:
                    self.join(going)
                    going, stopped = self.fork(operand)[::order]
                    decided += stopped
            return (going, decided) if order == 1 else (decided, going)
        yes, no = [], []

        def decide() -> None:
            passed, failed = self.part(self.test(test))
            yes.extend(passed)
            no.extend(failed)

        for state in self._narrowed(test):
            self.attempt([state], decide)
        return yes, no

    def test(self, node: ast.expr) -> Mask:
        try:
            return truth(self.rows, self.evaluate(node))
        except NotLiftable as refusal:
            refusal.place = refusal.place or self.source.place(node)
            raise

    def part(self, mask: Mask) -> tuple[list[BranchState], list[BranchState]]:
        rest = without(self.rows.active, mask)
        return self.state(mask), [] if rest is False else [BranchState(rest, dict(self.variables))]

    def _narrowed(self, test: ast.expr) -> list[BranchState]:
        """A state for each class that the test's variables may have.

        A trial has no rows to tell it that `x` is text after `if x is not None`, so this does.
        """
        if not self.rows.trial:
            return self.state()
        names = dict.fromkeys(node.id for node in ast.walk(test) if isinstance(node, ast.Name))
        options = {
            name: self.rows.split(value)
            for name in names
            if isinstance(value := self.variables.get(name), Vec | Stored | Mixed)
        }
        chosen = [name for name, cases in options.items() if len(cases) > 1][:_MAX_NARROWED]
        return [
            BranchState(
                both(self.rows.active, all_of(mask for mask, _ in cases)),
                self.variables | {name: case[1] for name, case in zip(chosen, cases, strict=True)},
            )
            for cases in product(*(options[name] for name in chosen))
        ]

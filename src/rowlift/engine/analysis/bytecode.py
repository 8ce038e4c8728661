"""Following every path through a function's bytecode, with values in place of objects.

Bytecode is read because a function from a prompt has no source.
"""

from __future__ import annotations

import dis
from collections.abc import Callable
from functools import lru_cache
from types import CodeType
from typing import Any

from rowlift.engine.analysis.trace import Trace, Unreadable
from rowlift.engine.analysis.values import DATA, NOTHING, Value, just

_STEP_LIMIT = 100_000
_GENERATOR, _COROUTINE = 0x20, 0x80
_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_ALWAYS_JUMP = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")

State = tuple[list[Value], list[Value]]
Step = Callable[["BytecodeFrame", dis.Instruction], None]


@lru_cache(maxsize=512)
def _read(code: CodeType, _: int) -> tuple[list[dis.Instruction], dict[int, int], list[Any]]:
    listing = dis.Bytecode(code)
    instructions = list(listing)
    index = {instruction.offset: i for i, instruction in enumerate(instructions)}
    return instructions, index, listing.exception_entries  # type: ignore[attr-defined]


class BytecodeFrame:
    def __init__(self, trace: Trace, code: CodeType, namespace: dict[str, Any]) -> None:
        self.trace, self.code, self.namespace = trace, code, namespace
        # The id is part of the cache key, since code objects from different files can be equal.
        self.instructions, self.index, self.handlers = _read(code, id(code))
        self.awaits = bool(code.co_flags & _COROUTINE)
        self.states: dict[int, State] = {}
        self.waiting: set[int] = set()
        self.stack: list[Value] = []
        self.variables: list[Value] = []
        self.keyword_names: tuple[str, ...] = ()
        self.result = self.first_argument = NOTHING

    def run(self, variables: list[Value], step: Step) -> Value:
        self.variables, self.first_argument = variables, variables[0] if variables else NOTHING
        self.reach(0, [])
        while self.waiting:
            offset = min(self.waiting)
            self.waiting.remove(offset)
            self.stack, self.variables = map(list, self.states[offset])
            self._run_block(self.index[offset], step)
        if not self.code.co_flags & _GENERATOR:
            return self.result
        self.trace.offset = -1
        return just(self.trace.fresh("list", self.result))

    def _run_block(self, start: int, step: Step) -> None:
        trace = self.trace
        for position in range(start, len(self.instructions)):
            it = self.instructions[position]
            if it.is_jump_target and position > start:
                return self.reach(it.offset, self.stack)
            trace.steps += 1
            if trace.steps > _STEP_LIMIT:
                raise Unreadable("is too large to examine")
            trace.offset = it.offset
            trace.line = (it.positions and it.positions.lineno) or self.code.co_firstlineno
            for handler in self.handlers:
                if handler.start <= it.offset < handler.end:
                    # A generator's handler also covers its return, when the stack has shrunk.
                    kept = [*self.stack, *[NOTHING] * handler.depth][: handler.depth]
                    self.reach(handler.target, kept + [just(DATA)] * (1 + handler.lasti))
            step(self, it)
            if it.opname in _ALWAYS_JUMP:
                return self.reach(it.argval, self.stack)
            if it.opname in _ENDS:
                return None
        return None

    def reach(self, offset: int, stack: list[Value]) -> None:
        state = list(stack), list(self.variables)
        if old := self.states.get(offset):
            merged = [list(map(_merge, a, b)) for a, b in zip(old, state, strict=True)]
            if len(stack) != len(old[0]):
                raise Unreadable("has bytecode that cannot be followed")
            state = merged[0], merged[1]
        if state != old:
            self.states[offset] = state
            self.waiting.add(offset)

    def pop(self, count: int) -> list[Value]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def push(self, *values: Value) -> None:
        self.stack.extend(values)


def _merge(old: Value, new: Value) -> Value:
    return old if old is new else old | new

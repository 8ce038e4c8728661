"""The interpreter of the five operations, which defines what a pipeline does.

A span of operations becomes one Python loop, written out here, that takes each record through all
of them. That costs a record little more than the calls to its functions. Names and values from
the pipeline reach the loop as variables, never as source text.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from rowlift.engine.blame import conform
from rowlift.engine.ledger import Halt, Ledger
from rowlift.engine.paths import EACH, Path, path_of, slots
from rowlift.engine.plan import Check, Emit, Keep, Map, Plan, Set
from rowlift.engine.watch import IDLE, OP, RECORD, Mark
from rowlift.model.functions import Loaded
from rowlift.model.rows import snapshot
from rowlift.model.types import PYTHON_CLASSES, Row

if TYPE_CHECKING:
    from rowlift.schema import Checks

LOOP_FILE = "<rowlift row lane>"

Loop = Callable[[Iterable[Row], Iterable[int], Ledger, Mark, list[Row], list[int]], None]

_LOOP = f"""
def loop(rows, numbers, ledger, mark, kept_rows, kept_numbers):
    found, missed, filtered = ledger.found, ledger.missed, ledger.filtered
    value, where = ..., ''
    {{setup}}
    for row, number in zip(rows, numbers):
        mark[{RECORD}] = number
        try:
{{body}}
        except Halt:
            raise
        except BaseException as error:
            index, mark[{OP}] = mark[{OP}], {IDLE}
            ledger.fail(number, index, error, value, where)
            where = ''
        else:
            kept_rows.append(row)
            kept_numbers.append(number)
    mark[{OP}] = {IDLE}
"""


class RowLane:
    _SETUP = ""
    _ARRIVAL: tuple[str, ...] = ()
    """The lines that each record starts with."""
    _NOTED = "row"

    def __init__(self, plan: Plan, loaded: list[list[Loaded]], checks: dict[int, Checks]) -> None:
        self._plan, self._loaded, self._checks = plan, loaded, checks
        self._loops: dict[tuple[int, int, bool], Loop] = {}
        self._names: dict[str, Any] = {it.__name__: it for it in (snapshot, slots, Halt)}

    def run(
        self,
        span: range,
        rows: Iterable[Row],
        numbers: Iterable[int],
        ledger: Ledger,
        mark: Mark,
        *,
        observe: bool = False,
    ) -> tuple[list[Row], list[int]]:
        """The records that come through. With `observe`, the next operation is shown them."""
        kept: tuple[list[Row], list[int]] = [], []
        self._loop(span.start, span.stop, observe)(rows, numbers, ledger, mark, *kept)
        return kept

    def _loop(self, start: int, stop: int, observe: bool) -> Loop:
        if (start, stop, observe) not in self._loops:
            lines = list(self._ARRIVAL)
            for index in range(start, stop):
                if not isinstance(self._plan.ops[index], Emit):
                    lines.append(f"mark[{OP}] = {index}")
                lines += self._operation(index, stop, observe)
                if self._plan.trace:
                    lines.append(f"ledger.note(number, {index}, {self._NOTED})")
            if observe:
                lines += [f"mark[{OP}] = {stop}", *self._observation(stop)]
            source = _LOOP.format(setup=self._SETUP, body="\n".join(indent(lines or ["pass"], 3)))
            exec(compile(source, LOOP_FILE, "exec"), self._names)
            self._loops[start, stop, observe] = self._names["loop"]
        return self._loops[start, stop, observe]

    def _name(self, value: Any) -> str:
        name = f"given_{len(self._names)}"
        self._names[name] = value
        return name

    def _call(self, function: Loaded, *arguments: str) -> str:
        listed = ", ".join([*arguments, *map(self._name, function.extra)])
        return f"{self._name(function.call)}({listed})"

    def _operation(self, index: int, stop: int, observe: bool) -> list[str]:
        match op := self._plan.ops[index]:
            case Set():
                return self._set(index, op)
            case Check():
                return [f"{self._name(self._checks[index].record)}(row)"]
            case Keep():
                test = self._call(self._loaded[index][0], *self._keep_arguments(op))
                return [f"if not {test}:", f"    filtered[{index}] += 1", "    continue"]
            case Map():
                return self._map(index, partial(self._loop, index + 1, stop, observe))
            case Emit():
                return self._emit(index)

    def _keep_arguments(self, op: Keep) -> list[str]:
        return ["row"] if op.field is None else [f"row.get({self._name(op.field)})", "row"]

    def _observation(self, index: int) -> list[str]:
        op, function = self._plan.ops[index], self._loaded[index][0]
        assert function.observe
        arguments = self._keep_arguments(op) if isinstance(op, Keep) else ["row"]
        return [self._call(Loaded(function.observe, function.extra), *arguments)]

    def _set(self, index: int, op: Set) -> list[str]:
        name, path = self._name(op.rule.name), path_of(op.rule)
        direct = self._assignment(index, op, "row", name)
        if len(path) == 1 and op.rule.new:
            return direct
        lines = [f"if {name} in row:", f"    found[{index}] = True", *indent(direct), "else:"]
        lines.append(f"    missed[{index}] = True")
        if len(path) == 1:
            return lines
        nested = [f"found[{index}] = True", *self._assignment(index, op, "holder", "key")]
        if EACH in path:
            places = f"slots(row, {self._name(path)}, {op.rule.new})"
            lines += indent([f"for holder, key, where in {places}:", *indent(nested), "where = ''"])
        else:
            present = "holder is not None" + ("" if op.rule.new else " and key in holder")
            lines += indent([*self._descent(path, op.rule.new), f"if {present}:", *indent(nested)])
        return lines

    def _descent(self, path: Path, create: bool) -> list[str]:
        """Lines that find the one place at a path of keys, and copy on the way as `slots` does."""
        lines = [f"holder, key = row, {self._name(path[-1])}"]
        for key in map(self._name, path[:-1]):
            lines += [
                f"inner = ... if holder is None else holder.get({key})",
                "if isinstance(inner, dict):",
                f"    holder[{key}] = holder = {{**inner}}",
                *(["elif inner is None:", f"    holder[{key}] = holder = {{}}"] if create else []),
                "else:",
                "    holder = None",
            ]
        return lines

    def _assignment(self, index: int, op: Set, holder: str, key: str) -> list[str]:
        rule, (function, *when) = op.rule, self._loaded[index]
        slot = f"{holder}[{key}]"
        if function.edits:
            lines = [self._call(function, holder, key)]
        elif op.expect:
            exact = self._name(PYTHON_CLASSES[op.expect])
            fit = self._name(partial(conform, kind=op.expect, named=rule.returns is not None))
            lines = [f"result = {self._call(function, 'value', 'row')}"]
            lines += [f"{slot} = result if type(result) is {exact} else {fit}(result, value)"]
        else:
            lines = [f"{slot} = {self._call(function, 'value', 'row')}"]
        if self._plan.traits[index].stateful and not function.edits:
            # The result may be the function's own list, which its next call would change.
            lines.append(f"{slot} = snapshot({slot})")
        tests = ["value is not None"] if rule.skip_nulls else []
        tests += [self._call(condition, "value", "row") for condition in when]
        if tests:
            lines = [f"if {' and '.join(tests)}:", *indent(lines)]
        creates = rule.new and (holder == "row" or path_of(rule)[-1] is not None)
        if tests and creates and not function.edits:
            lines += ["else:", f"    {holder}.setdefault({key})"]
        return [f"value = {holder}.get({key})" if creates else f"value = {slot}", *lines]

    def _map(self, index: int, rest: Callable[[], Loop]) -> list[str]:
        note = f"    for each in zip(*children): ledger.note(each[1], {index}, each[0])"
        copy = "snapshot" if self._plan.traits[index].stateful else "dict"
        function, *when = self._loaded[index]
        unless = "".join(f"row if not {self._call(it, 'row')} else " for it in when)
        return [
            f"result = {unless}{self._call(function, 'row')}",
            "if type(result) is not dict:",
            f"    children = ledger.fan_out(number, {index}, result)",
            *([note] if self._plan.trace else []),
            f"    {self._name(rest)}()(*children, ledger, mark, kept_rows, kept_numbers)",
            "    continue",
            # Another dict may be one that the function keeps, and later steps change rows.
            "if result is not row:",
            f"    row = {copy}(result)",
        ]

    def _emit(self, index: int) -> list[str]:
        copy = "snapshot(row)"
        if not self._loaded[index]:
            emit = f"ledger.emit({index}, [{copy}], [number])"
        else:
            result = self._call(self._loaded[index][0], copy)
            emit = f"ledger.emit({index}, *ledger.fan_out(number, {index}, {result}))"
        return [f"if ledger.owes(number, {index}):", *indent(isolated(index, [emit]))]


def isolated(index: int, lines: list[str]) -> list[str]:
    """Lines whose failure rejects the record for one port, and lets it go on to the others."""
    # Setting the mark is what fails a call that cost an earlier attempt its process.
    lines = [f"mark[{OP}] = {index}", *lines]
    failed = [f"mark[{OP}] = {IDLE}", f"ledger.fail(number, {index}, error)"]
    return ["try:", *indent(lines), "except BaseException as error:", *indent(failed)]


def indent(lines: list[str], levels: int = 1) -> list[str]:
    return ["    " * levels + line for line in lines]

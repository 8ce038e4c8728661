"""The interpreter of the five operations, which defines what a pipeline does.

A span of operations becomes one Python loop, written out here, that takes each record through all
of them. That costs a record little more than the calls to its functions. Names and values from
the pipeline reach the loop as variables, never as source text.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from sys import intern
from typing import TYPE_CHECKING, Any

from rowlift.engine.blame import conform
from rowlift.engine.key_turns import firsts_in_turn, in_turn
from rowlift.engine.ledger import Halt, Ledger
from rowlift.engine.operations import Check, Collect, Join, Keep, Map, Set, Windowed, path_of
from rowlift.engine.plan import Plan
from rowlift.engine.reach import Reach, reaches_of
from rowlift.engine.remainders import batches
from rowlift.engine.watch import IDLE, OP, RECORD, Mark
from rowlift.model.functions import Loaded, truth
from rowlift.model.paths import EACH, Path, root_of
from rowlift.model.rows import snapshot
from rowlift.model.types import PYTHON_CLASSES, Row

if TYPE_CHECKING:
    from rowlift.engine.function_state import FunctionState
    from rowlift.steps.schema import Checks

LOOP_FILE = "<rowlift row lane>"

Loop = Callable[[Iterable[Row], Iterable[int], Ledger, Mark, list[Row], list[int]], None]

_LOOP = f"""
def loop(rows, numbers, ledger, mark, kept_rows, kept_numbers):
    found, lacking, filtered = ledger.found, ledger.lacking, ledger.filtered
    value, where = ..., ()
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
            where = ()
        else:
            kept_rows.append(row)
            kept_numbers.append(number)
    mark[{OP}] = {IDLE}
"""


class RowLane:
    _SETUP = ""
    _ARRIVAL: tuple[str, ...] = ()
    """The generated lines that run first for each record."""
    _PAUSE: tuple[str, ...] = ()
    """The generated lines that run last, where another loop may go on with the record."""
    _NOTED = "row"

    def __init__(
        self,
        plan: Plan,
        loaded: list[list[Loaded]],
        checks: dict[int, Checks],
        *,
        unshared: bool = False,
    ) -> None:
        """`unshared` says that records arrive as plain JSON whose parts nothing else holds."""
        self._unshared = unshared
        self._plan, self._loaded, self._checks = plan, loaded, checks
        self._loops: dict[tuple[int, int, bool], Loop] = {}
        self._names: dict[str, Any] = {it.__name__: it for it in (snapshot, truth, Halt)}
        self.reaches = reaches_of(plan)
        self._stateful = [index for index, it in enumerate(plan.traits) if it.stateful]
        self._exchanged = plan.exchanges
        self._waiting = [index for index, it in enumerate(plan.traits) if it.waits]
        self._shares_row = len(self._stateful) > 1 or any(
            plan.traits[index].reshapes for index in self._stateful
        )
        """Whether any field may hold a function's own list, which a later call would change."""

    def run(
        self,
        span: range,
        rows: Sequence[Row],
        numbers: Sequence[int],
        ledger: Ledger,
        mark: Mark,
        *,
        observe: bool = False,
        all_left: bool = False,
    ) -> tuple[list[Row], list[int]]:
        """The records that come through. With `observe`, the next operation is shown them.

        `all_left` says that the chunk has no other records, so that the last may be deferred.
        """
        kept: tuple[list[Row], list[int]] = [], []
        if most := self._plan.policy.most_in_python:
            rows, numbers = rows[:most], numbers[:most]
        if len(span) + observe > 1 and (keyed := [it for it in self._exchanged if it in span]):
            at = keyed[0]
            for part in filter(None, (range(span.start, at), range(at, at + 1))):
                rows, numbers = self.run(part, rows, numbers, ledger, mark)
            rest = range(at + 1, span.stop)
            return self.run(rest, rows, numbers, ledger, mark, observe=observe, all_left=all_left)
        if self._waiting and any(it in span for it in self._waiting):
            from rowlift.engine.waiting.spans import WaitingSpan

            waiting = WaitingSpan(self._loaded, self._loop, ledger, mark)
            return waiting.run(span, (rows, numbers), partial(self.run, all_left=all_left), observe)
        for index in span if len(rows) else ():
            if isinstance(self._plan.ops[index], Join):
                # Indexing the other input is no call, and so has no timeout.
                self.joiner(index).load()
        loop = self._loop(span.start, span.stop, observe)
        if span and span.start in self._exchanged:
            state: Any = self._loaded[span.start][0].state
            if not self._plan.ops[span.start].key:
                state.undecided.clear()
                loop(rows, numbers, ledger, mark, *kept)
                return firsts_in_turn(span.start, state, kept, ledger)
            slots = self._slots(state, rows, numbers, ledger)
            return in_turn(span.start, state, slots, (rows, numbers), ledger, mark, loop)
        # A deferred record would come too late for its chunk's turn at the state of its key.
        all_left &= all(it < span.start for it in self._exchanged)
        divides = (
            all_left and ledger.may_defer() and any(self._plan.ops[it].may_fan_out for it in span)
        )
        for some in batches(span.start, rows, numbers, ledger) if divides else [(rows, numbers)]:
            loop(*some, ledger, mark, *kept)
        return kept

    def joiner(self, index: int) -> Any:
        return self._loaded[index][0].call

    def _slots(
        self, state: FunctionState, rows: Sequence[Row], numbers: Sequence[int], ledger: Ledger
    ) -> list[Any]:
        return state.slots_of(rows)

    def _loop(self, start: int, stop: int, observe: bool) -> Loop:
        if (start, stop, observe) not in self._loops:
            lines = list(self._ARRIVAL)
            for index in range(start, stop):
                if not self._plan.ops[index].emits:
                    lines.append(f"mark[{OP}] = {index}")
                lines += [*self._recount(index), *self._operation(index, stop, observe)]
                # Stateful steps must share the same objects, so the row is copied only after the
                # last one.
                if self._shares_row and [index] == [it for it in self._stateful if it < stop][-1:]:
                    lines.append("row = snapshot(row)")
                if self._plan.policy.trace:
                    lines.append(f"ledger.note(number, {index}, {self._NOTED})")
            if observe:
                lines += [f"mark[{OP}] = {stop}", *self._observation(stop)]
            stages = self._plan.all_stages or self._plan.stages[1:]
            lines += self._PAUSE if self._exchanged or self._waiting or stages else ()
            source = _LOOP.format(setup=self._SETUP, body="\n".join(indent(lines or ["pass"], 3)))
            exec(compile(source, LOOP_FILE, "exec"), self._names)
            self._loops[start, stop, observe] = self._names["loop"]
        return self._loops[start, stop, observe]

    def _recount(self, index: int) -> list[str]:
        """Lines that keep a replayed record from changing a state for the second time."""
        if not self._plan.ops[index].key:
            return []
        state: Any = self._loaded[index][0].state
        place = sum(bool(op.key) for op in self._plan.ops[:index])
        note = self._name(partial(state.note_replay, place))
        return ["if ledger.replays:", f"    {note}(ledger.replay_of(ledger.lineage(number)))"]

    def _name(self, value: Any) -> str:
        name = f"given_{len(self._names)}"
        self._names[name] = intern(value) if type(value) is str else value
        return name

    def _call(self, function: Loaded, *arguments: str) -> str:
        if function.takes_state:
            state: Any = function.state
            # The function may change its record, of which a view is only a copy.
            own = ("row" if it == "view" else it for it in arguments)
            return f"{self._name(state.calling(function))}({', '.join(own)})"
        listed = ", ".join([*arguments, *map(self._name, function.extra)])
        return f"{self._name(function.call)}({listed})"

    def _test(self, function: Loaded, *arguments: str) -> str:
        call = self._call(function, *arguments)
        return f"((said := {call}) is True or said is not False and truth(said))"

    def _operation(self, index: int, stop: int, observe: bool) -> list[str]:
        match op := self._plan.ops[index]:
            case Set():
                return self._set(index, op)
            case Check():
                return [f"{self._name(self._checks[index].record)}(row)"]
            case Keep():
                lines, row = self._view(index)
                test = self._test(self._loaded[index][0], *self._keep_arguments(op, row))
                return [*lines, f"if not {test}:", f"    filtered[{index}] += 1", "    continue"]
            case Map() | Join():
                rest = partial(self._loop, index + 1, stop, observe)
                return [*self._view(index)[0], *self._map(index, rest)]
            case Windowed():
                return [f"ledger.collect({index}, row, number)", "continue"]
            case Collect():
                return [] if op.skipped else [f"ledger.collect({index}, snapshot(row), number)"]
            case _:
                return self._emit(index)

    def _keep_arguments(self, op: Keep, row: str) -> list[str]:
        return [row] if op.field is None else [f"{row}.get({self._name(op.field)})", row]

    def _observation(self, index: int) -> list[str]:
        op, function = self._plan.ops[index], self._loaded[index][0]
        assert function.observe
        # The record meets this operation again when it decides, and is counted then.
        lines, row = self._view(index)
        lines += [f"lacking[{it.position}] = 0" for it in self.reaches[index]]
        arguments = self._keep_arguments(op, row) if isinstance(op, Keep) else [row]
        return [*lines, self._call(Loaded(function.observe, function.extra), *arguments)]

    def _view(self, index: int) -> tuple[list[str], str]:
        """Lines that find the fields that entries' parameters name, and the row to give them."""
        lines = []
        for reach in self.reaches[index]:
            if not reach.need.is_set:
                view = f"view = {self._name(reach.view)}(view, ledger, where)"
                lines += self._by_key(reach, [], [view])
        # The fields of a cache are only looked for. Its function gets the record as it is.
        own = any(it.waits for it in self._loaded[index][:1])
        return (["view = row", *lines], "row" if own else "view") if lines else ([], "row")

    def _by_key(self, reach: Reach, direct: list[str], search: list[str]) -> list[str]:
        """Generate the lookup of a field, with a fast path for a plain or absent key."""
        need, at = reach.need, reach.position
        present = f"{self._name(need.name)} in row"
        if need.conceals and len(need.path) > 1:
            present += f" and {self._name(need.path[0])} not in row"
        if need.conceals:
            present += f" and ({self._unrelated(reach)}(row) or {self._name(reach.is_plain)}(row))"
        seen = [] if need.optional else [f"found[{at}] = True"]
        lines = [f"if {present}:", *indent([*seen, *direct] or ["pass"])]
        if len(need.path) == 1:
            absent = direct if reach.creates else [f"lacking[{at}] += 1"]
            lines += [f"elif row and {self._unrelated(reach)}(row):", *indent(absent)]
        return [*lines, "else:", *indent(search)]

    def _unrelated(self, reach: Reach) -> str:
        return self._name(reach.unrelated.issuperset)

    def _set(self, index: int, op: Set) -> list[str]:
        direct = self._assignment(index, op, "row", self._name(op.rule.name))
        reach = next((it for it in self.reaches[index] if it.need.is_set), None)
        if reach is None:
            return direct
        path, at = reach.need.path, reach.position
        nested = self._assignment(index, op, "holder", "key")
        slots = f"{self._name(reach.slots)}(row, ledger)"
        search = [f"for holder, key, where in {slots}:", *indent(nested), "where = ()"]
        conceals = reach.need.conceals
        if len(path) > 1 and EACH not in path and not (conceals and op.rule.new):
            present = "holder is not None" + ("" if op.rule.new else " and key in holder")
            absent = f"(gap := holder or gap) and {self._unrelated(reach)}(gap)"
            if conceals:
                plain = f" and {self._name(reach.is_plain)}(row)"
                present += f" and {self._name(op.rule.name)} not in row{plain}"
                absent += plain
            search = [
                *self._descent(path, op.rule.new),
                f"if {present}:",
                *indent([f"found[{at}] = True", *nested]),
                f"elif {absent}:",
                f"    lacking[{at}] += 1",
                "else:",
                *indent(search),
            ]
            if self._owns(index, path) and not conceals:
                search = self._in_place(path, [f"found[{at}] = True", *nested], search)
        return self._by_key(reach, direct, search)

    def _owns(self, index: int, path: Path) -> bool:
        """Whether only its record holds each object on a path, which then needs no copy."""
        earlier = zip(self._plan.ops[:index], self._plan.traits, strict=False)
        return self._unshared and all(
            not (traits.stateful or traits.keyed or traits.reshapes)
            and traits.reads is not None
            and all(root_of(name) != path[0] for name in traits.reads)
            and not (op.rule and (own := path_of(op.rule)) == path[: len(own)] != path)
            for op, traits in earlier
        )

    def _in_place(self, path: Path, present: list[str], otherwise: list[str]) -> list[str]:
        holder = "".join(f"[{self._name(key)}]" for key in path[:-1])
        return [
            "try:",
            f"    (holder := row{holder})[key := {self._name(path[-1])}]",
            "except (KeyError, TypeError):",
            "    holder = None",
            "if holder is not None:",
            *indent(present),
            "else:",
            *indent(otherwise),
        ]

    def _descent(self, path: Path, create: bool) -> list[str]:
        """Lines that follow a path through plain objects, and copy on the way as `find` does.

        They leave `holder` None if they meet anything else, and `gap` is the object that had no
        value to go on with.
        """
        lines = [f"holder, key, gap = row, {self._name(path[-1])}, None"]
        for key in map(self._name, path[:-1]):
            lines += [
                f"inner = ... if holder is None else holder.get({key})",
                "if isinstance(inner, dict):",
                f"    holder[{key}] = holder = {{**inner}}",
                "elif inner is None:",
                f"    holder[{key}] = holder = {{}}"
                if create
                else "    gap, holder = holder, None",
                "else:",
                "    holder = None",
            ]
        return lines

    def _assignment(self, index: int, op: Set, holder: str, key: str) -> list[str]:
        rule, (function, *when) = op.rule, self._loaded[index]
        slot, (viewing, row) = f"{holder}[{key}]", self._view(index)
        if function.edits:
            lines = [self._call(function, holder, key)]
        elif op.expect:
            exact = self._name(PYTHON_CLASSES[op.expect])
            fit = self._name(partial(conform, kind=op.expect, named=rule.returns is not None))
            lines = [f"result = {self._call(function, 'value', row)}"]
            lines += [f"{slot} = result if type(result) is {exact} else {fit}(result, value)"]
        else:
            lines = [f"{slot} = {self._call(function, 'value', row)}"]
        if self._stateful == [index] and not (self._shares_row or function.edits):
            # The result may be the function's own list, which its next call would change.
            lines.append(f"{slot} = snapshot({slot})")
        tests = ["value is not None"] if rule.skip_nulls else []
        tests += [self._test(condition, "value", row) for condition in when]
        if tests:
            lines = [f"if {' and '.join(tests)}:", *indent(lines)]
        creates = rule.new and (holder == "row" or path_of(rule)[-1] is not None)
        if tests and creates and not function.edits:
            lines += ["else:", f"    {holder}.setdefault({key})"]
        return [f"value = {holder}.get({key})" if creates else f"value = {slot}", *viewing, *lines]

    def _map(self, index: int, rest: Callable[[], Loop]) -> list[str]:
        note = f"    for each in zip(*children): ledger.note(each[1], {index}, each[0])"
        function, *when = self._loaded[index]
        unless = "".join(f"row if not {self._test(it, 'row')} else " for it in when)
        return [
            f"result = {unless}{self._call(function, 'row')}",
            "if type(result) is not dict:",
            f"    children = ledger.fan_out(number, {index}, result)",
            *([note] if self._plan.policy.trace else []),
            f"    {self._name(rest)}()(*children, ledger, mark, kept_rows, kept_numbers)",
            "    continue",
            # Another dict may be one that the function keeps, and later steps change rows.
            "if result is not row:",
            "    row = dict(result)",
        ]

    def _emit(self, index: int) -> list[str]:
        copy = "snapshot(row)"
        if not self._loaded[index]:
            emit = f"ledger.emit({index}, [{copy}], [number])"
        else:
            result = self._call(self._loaded[index][0], copy)
            emit = f"ledger.emit({index}, *ledger.fan_out(number, {index}, {result}))"
        return [
            f"if ledger.owes(number, {index}):",
            *indent(isolated(index, [*self._view(index)[0], emit])),
        ]


def isolated(index: int, lines: list[str]) -> list[str]:
    """Lines whose failure rejects the record for one port, and lets it go on to the others."""
    # Setting the mark raises if this call killed the worker in an earlier attempt.
    lines = [f"mark[{OP}] = {index}", *lines]
    failed = [f"mark[{OP}] = {IDLE}", f"ledger.fail(number, {index}, error)"]
    return ["try:", *indent(lines), "except BaseException as error:", *indent(failed)]


def indent(lines: list[str], levels: int = 1) -> list[str]:
    return ["    " * levels + line for line in lines]

"""The tasks that a worker performs. None of them delivers anything."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from msgspec.structs import replace

from rowlift.engine.fan_outs import FanOuts
from rowlift.engine.functions import Functions
from rowlift.engine.key_turns import Asking
from rowlift.engine.ledger import Failure, Ledger
from rowlift.engine.plan import Need, Plan, Traits
from rowlift.engine.program import Program
from rowlift.engine.projection import projection_of
from rowlift.engine.remainders import Batch
from rowlift.engine.result import (
    Reason,
    Result,
    reasons_of,
    rejects_of,
)
from rowlift.engine.stage_run import StageRun
from rowlift.engine.user_modules import user_files
from rowlift.engine.watch import Mark
from rowlift.model.current import CURRENT
from rowlift.model.errors import Problem
from rowlift.model.flow import Chunk, Lineage
from rowlift.model.projection import projected

if TYPE_CHECKING:
    from rowlift.io.rejects import Packed

_MOST_SERVED = 256
"""How many served pipelines keep their loaded code, and so their state, in one process."""


class Engine:
    """One process's loaded code and compiled lanes, which last from chunk to chunk.

    Each public method is a task for a pool. It takes a plan, and the mark to note calls in.
    """

    def __init__(self, ask: Callable[..., Any] | None = None) -> None:
        """`ask` puts a request to the supervisor in the middle of a task."""
        self.ask = ask
        self._functions: Functions | None = None
        self._program: Program | None = None
        self._served: dict[str, Program] = {}

    def survey(self, plan: Plan, mark: Mark) -> tuple[Traits, ...]:
        return self._load(plan, mark).traits(plan)

    def reshape(
        self, plan: Plan, mark: Mark, index: int, columns: tuple[str, ...]
    ) -> dict[str, str | None] | None:
        return self._load(plan, mark).reshape(plan, index, columns)

    def compile(self, plan: Plan, mark: Mark) -> None:
        self._compiled(plan, mark, False)

    def execute(
        self,
        plan: Plan,
        mark: Mark,
        work: Chunk | Batch,
        found: Collection[Need] = (),
        time: int = 0,
        divisible: bool = False,
        stage: int = 0,
    ) -> Result | Batch:
        """Run one stage. The last gives a result, and the others a batch for the next.

        `found` are the plan's needs that the input is already known to meet.
        `time` is that of the first record, if a file's records must become messages.
        `divisible` says that the caller runs a result's `rest`.

        A RunError about a record has a place with no file, and a line that counts from 1 at the
        start of the chunk.
        """
        CURRENT.from_file, CURRENT.limits = not plan.messages, plan.limits
        program = self._compiled(plan, mark, plan.stages[stage].pinned)
        if plan.ops and plan.ops[0].on_lines:
            from rowlift.engine.line_lane import Lines, map_lines

            return map_lines(program.loaded[0][0], plan.ports[0], mark, cast(Lines, work))
        earlier = work if isinstance(work, Batch) else Batch(None)
        CURRENT.exchange = asking = Asking(self.ask, earlier.answers)
        states = program.states if plan.stages[stage].pinned else {}
        # The server has either saved the last batch's changes, or given that batch up.
        for state in states.values() if plan.policy.served else ():
            state.reset()
        try:
            runner = StageRun
            if program.windows:
                from rowlift.engine import windows

                runner = windows.WindowRun
            done = runner(program, mark, work, time, divisible).run(stage, found)
            for own in program.function_states:
                own.store(own.release())
            if isinstance(done, Batch) and not done.progress:
                done = replace(done, answers=asking.answers)
            changes = earlier.changes | {key: it.take_changes() for key, it in states.items()}
            return replace(done, changes=changes) if changes else done
        finally:
            CURRENT.message = None
            for own in program.function_states:
                own.drop()

    def refuse(
        self,
        plan: Plan,
        mark: Mark,
        chunk: Chunk,
        refused: Sequence[tuple[int, Lineage, Problem]],
        fan_outs: FanOuts | None = None,
    ) -> tuple[Packed, dict[Reason, tuple[int, str]]]:
        """The rejects for records of an executed chunk that ports refused. Calls no function."""
        from rowlift.io.rejects import pack

        with projected(projection_of(plan)):
            decoded = chunk.decode(False)
        # A port was owed whatever it refused, so what a replay had left to do no longer matters.
        ledger = Ledger(plan, len(decoded.records), {})
        ledger.fan_outs = fan_outs or ledger.fan_outs
        emits = {op.port: index for index, op in enumerate(plan.ops) if op.port is not None}
        ledger.failures = [Failure(lineage, emits[port], (it,)) for port, lineage, it in refused]
        rejects = rejects_of(ledger, decoded)
        return pack(rejects, plan.spellings), reasons_of(plan, rejects)

    def keeps(self, plan: Plan) -> bool:
        """Whether it still has this served plan's code, and so will load nothing. It is no task."""
        return plan.run in self._served

    def _compiled(self, plan: Plan, mark: Mark, pinned: bool) -> Program:
        program = self._served.pop(plan.run, None) if plan.policy.served else self._program
        current = program and (plan.policy.served or program.plan == plan)
        if not (program and current) or (pinned and program.skipped):
            functions = self._load(plan, mark, frozenset() if pinned else plan.pinned_ops)
            functions.compare(plan)
            program = Program(plan, functions)
        if not plan.policy.served:
            self._program = program
            return program
        self._served[plan.run] = program
        if len(self._served) > _MOST_SERVED:
            del self._served[next(iter(self._served))]
        return program

    def sources(self, plan: Plan, mark: Mark) -> list[str]:
        """The files of the user's own modules that loading the plan has imported."""
        self._load(plan, mark)
        return user_files()

    def warm(self, plan: Plan, mark: Mark, columns: bool, arrow: bool) -> None:
        """Import what chunks will need, while the supervisor is still looking at the input."""
        if columns:
            import rowlift.engine.column_lane
            from rowlift.engine.lift.kernel import load_lifter

            if any(op.functions or op.schema for op in plan.ops):
                load_lifter()
        if arrow:
            import rowlift.io.formats.arrow.batches  # noqa: F401

    def call(self, plan: Plan | None, mark: Mark, function: Any, *arguments: Any) -> Any:
        return function(*arguments)

    def apply(self, plan: Plan, mark: Mark, task: Any, *arguments: Any) -> Any:
        """Give one of rowlift's own functions the plan's first function, loaded, and the mark."""
        return task(self._load(plan, mark).loaded[0][0], mark, *arguments)

    def lend(self, plan: Plan, mark: Mark, task: Any, *arguments: Any) -> Any:
        """Give one of rowlift's own functions the plan, and the means to bind it."""
        return task(plan, partial(self.reshape, plan, mark), *arguments)

    def _load(self, plan: Plan, mark: Mark, skipped: frozenset[int] = frozenset()) -> Functions:
        if self._functions is None or self._functions.run != plan.run:
            self._functions = Functions(plan, mark, skipped)
        elif self._functions.skipped and not skipped:
            self._functions.load_skipped(plan, mark)
        return self._functions

"""A plan as one worker has it, ready to run."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from rowlift.engine.blame import problems_of
from rowlift.engine.functions import Functions
from rowlift.engine.ledger import Ledger
from rowlift.engine.operations import Check, Join, Op
from rowlift.engine.plan import Plan, SavedState
from rowlift.engine.projection import projection_of
from rowlift.engine.row_lane import RowLane
from rowlift.model.flow import Decoded
from rowlift.model.functions import Function, Loaded, State

if TYPE_CHECKING:
    from rowlift.engine.kernels import Kernels
    from rowlift.engine.path_lane import PathLane
    from rowlift.steps.schema import Checks


class Program:
    """A plan with its functions loaded, and its lanes compiled as they are needed."""

    def __init__(self, plan: Plan, functions: Functions) -> None:
        self.plan, self.skipped = plan, functions.skipped
        self.windows = [at for at, op in enumerate(plan.ops) if op.keeps_open]
        for index in self.windows:
            # They are kept with the functions, which outlast a change from one input to the next.
            if not (functions.loaded[index] or index in self.skipped):
                functions.loaded[index] = [_open_windows(plan.ops[index], plan)]
        self.loaded = loaded = list(map(_callables, plan.ops, functions.loaded))
        self.states = _resumed_states(plan, loaded)
        self.function_states: list[Any] = [it.state for op in loaded for it in op if it.takes_state]
        for state in self.function_states:
            state.run_time = plan.saved_state.time if plan.saved_state else 0
        self.checks = {
            index: _compile(op, loaded[index], plan.endless)
            for index, op in enumerate(plan.ops)
            if isinstance(op, Check) and index not in self.skipped
        }
        self.projection = projection_of(plan)
        self.columns_read = projection_of(plan, "takes_runs")
        self.rows = RowLane(plan, loaded, self.checks)
        self.json_rows = RowLane(plan, loaded, self.checks, unshared=True)
        self.kernels: Kernels | None = None
        self.paths: PathLane | None = None
        self.decoded: tuple[bytes, Decoded] | None = None
        """The last chunk that was decoded for a remainder's rejects, cached for the next."""
        self.first_on_messages = plan.first_on_messages
        last = len(plan.ops) - 1
        self.ends_as_records = self.first_on_messages is None or (
            self.first_on_messages == last
            and not (plan.messages or plan.splits(last) or plan.policy.trace)
        )
        """Whether no operation before the last needs messages."""
        self.ledger, self.messages = Ledger, self.rows
        if self.first_on_messages is not None:
            from rowlift.engine.message_lane import MessageLane
            from rowlift.engine.message_ledger import MessageLedger

            self.ledger, self.messages = MessageLedger, MessageLane(plan, loaded, self.checks)


def _callables(op: Op, loaded: list[Loaded]) -> list[Loaded]:
    if not isinstance(op, Join):
        return loaded
    from rowlift.steps.sets.joining import Joiner

    return [Loaded(Joiner(op.matching, op.other, op.typed))]


def _open_windows(op: Any, plan: Plan) -> Loaded:
    from rowlift.steps.windows.open_windows import OpenWindows

    windows = OpenWindows(op.spec, plan.limits.group_records)
    return Loaded(windows.add, (windows,), state=windows.state)


def state_owners(plan: Plan, saved: SavedState) -> dict[int, str]:
    """By operation, the key under which its state is saved, which its position does not affect."""
    from rowlift.model.identities import given_name

    owners: dict[int, str] = {}
    for index, (op, traits) in enumerate(zip(plan.ops, plan.traits, strict=True)):
        for identity in traits.states:
            owner = f"{saved.owner}/{given_name(op.step)}/{identity}{op.field or ''}"
            while owner in owners.values():
                owner += "+"
            owners[index] = owner
    return owners


def _resumed_states(plan: Plan, loaded: list[list[Loaded]]) -> dict[str, State]:
    """Resume the saved states that this worker holds, and return them by owner."""
    found = {at: it.state for at, functions in enumerate(loaded) for it in functions if it.state}
    for index, state in found.items():
        state.lent = index in plan.exchanges
    found = {index: state for index, state in found.items() if not state.lent}
    if not (found and plan.saved_state):
        return {}
    owners = state_owners(plan, plan.saved_state)
    if plan.saved_state.replay and not plan.messages:
        # With no message's id to know it by, `dedupe` would take a reject for a repeat of itself.
        found = {at: it for at, it in found.items() if plan.ops[at].key or plan.ops[at].keeps_open}
    for index, state in found.items():
        state.resume(plan.saved_state.path, owners[index])
    return {owners[index]: state for index, state in found.items()}


def _compile(op: Check, loaded: list[Loaded], endless: bool) -> Checks:
    from rowlift.steps.schema import compile_schema

    written = [pair[0] for pair in op.rules + op.nested]

    def load(function: Function) -> Loaded:
        return loaded[written.index(function)]

    blame = partial(problems_of, field=None)
    return compile_schema(op.schema, op.spellings, load, blame, flat=op.flat, slips=endless)

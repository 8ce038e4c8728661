"""Lets a replay use, and add to, the state that the pipeline's own runs have saved."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack

from msgspec.structs import replace

from rowlift.engine.plan import Plan
from rowlift.engine.result import Result
from rowlift.engine.stages import staged
from rowlift.engine.windows import kept_open
from rowlift.model.errors import PipelineError
from rowlift.model.functions import Change
from rowlift.model.specs import Endpoint, PipelineSpec
from rowlift.runtime.report import Report
from rowlift.runtime.resuming.checkpoints import FILE, Checkpoints, Identity, Pending


def replayed_state(
    plan: Plan, spec: PipelineSpec, destinations: Sequence[Endpoint], folder: str, stack: ExitStack
) -> ReplayedState | None:
    """None if there is none and only windows would use it. Raises unless it is up to date."""
    step = next(op.step for op in plan.ops if op.key or op.has_window)
    if spec.input and os.path.exists(os.path.join(folder, FILE)):
        identity = Identity.of(spec.name, spec.input, destinations, spec.folder)
        checkpoints = Checkpoints(folder, identity)
        stack.callback(checkpoints.close)
        if checkpoints.pending:
            cause = f'the last run was cut off as it saved the state of step "{step}"'
            raise PipelineError(cause, "run the pipeline once more, and then replay")
        if not checkpoints.is_new:
            return ReplayedState(plan, checkpoints, not spec.input.parameters.get("stop_at_end"))
    for step in (op.step for op in plan.ops if op.key):
        raise PipelineError(
            f'step "{step}" has a key, and no run to this output has saved its state for a replay',
            "fix the input, and run the pipeline on all of it again",
        )
    return None


class ReplayedState:
    def __init__(self, plan: Plan, checkpoints: Checkpoints, keeps_open: bool) -> None:
        """`keeps_open` says that the runs have saved their windows, if they have any."""
        # One worker holds the state, since each stretch of like rejects has a feed of its own.
        saved = replace(checkpoints.saved_state(), replay=True)
        plan = staged(replace(plan, saved_state=saved), shared=False)
        self.plan = kept_open(plan, shared=False, endless=False) if keeps_open else plan
        self._checkpoints = checkpoints
        self._changes: dict[str, list[Change]] = {}

    def note(self, result: Result) -> None:
        for owner, changes in result.changes.items():
            self._changes.setdefault(owner, []).extend(changes)

    def save(self, report: Report) -> None:
        """Save the changes, unless the replay failed before it had delivered anything."""
        if report.committed or report.published:
            self._checkpoints.apply(Pending(self._checkpoints.head.last, {}, self._changes))

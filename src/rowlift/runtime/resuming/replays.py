"""Lets a replay use, and add to, the state that the pipeline's own runs have saved."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack

from rowlift.engine.plan import Plan
from rowlift.engine.result import Result
from rowlift.model.errors import PipelineError
from rowlift.model.functions import Change
from rowlift.model.specs import Endpoint, PipelineSpec
from rowlift.runtime.report import Report
from rowlift.runtime.resuming.checkpoints import FILE, Checkpoints, Identity, Pending


class ReplayedState:
    def __init__(
        self,
        plan: Plan,
        spec: PipelineSpec,
        destinations: Sequence[Endpoint],
        folder: str,
        stack: ExitStack,
    ) -> None:
        """Raises unless the state is saved, and up to date with its destinations."""
        step = next(op.step for op in plan.ops if op.key)
        unsaved = PipelineError(
            f'step "{step}" has a key, and no run to this output has saved its state for a replay',
            "fix the input, and run the pipeline on all of it again",
        )
        if not (spec.input and os.path.exists(os.path.join(folder, FILE))):
            raise unsaved
        identity = Identity.of(spec.name, spec.input, destinations, spec.folder)
        self._checkpoints = checkpoints = Checkpoints(folder, identity)
        stack.callback(checkpoints.close)
        if checkpoints.is_new:
            raise unsaved
        if checkpoints.pending:
            cause = f'the last run was cut off as it saved the state of step "{step}"'
            raise PipelineError(cause, "run the pipeline once more, and then replay")
        self.saved = checkpoints.saved
        self._changes: dict[str, list[Change]] = {}

    def note(self, result: Result) -> None:
        for owner, changes in result.changes.items():
            self._changes.setdefault(owner, []).extend(changes)

    def save(self, report: Report) -> None:
        """Save the changes, unless the replay failed before it had delivered anything."""
        if report.committed or report.published:
            self._checkpoints.apply(Pending(self._checkpoints.head.last, {}, self._changes))

"""One pipeline, loaded and ready for batches of messages. It delivers nothing itself."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.engine.bind import bind
from rowlift.engine.fan_outs import FanOuts
from rowlift.engine.lower import lower
from rowlift.engine.plan import Need, Plan, Policy
from rowlift.engine.result import Dropped, Result
from rowlift.io.formats.messages import MessageChunk
from rowlift.model.errors import Diverged, PipelineError, Problem, RunError
from rowlift.model.flow import Lineage, Replay, Sample
from rowlift.model.messages import Message
from rowlift.model.specs import Endpoint, PipelineSpec
from rowlift.runtime.running import prepare
from rowlift.runtime.workers.pool import Pool

__all__ = ["Dropped", "Flow", "Outlet", "Routed"]


class Outlet(NamedTuple):
    name: str
    endpoint: Endpoint
    """With its exact version. Secrets are still `$NAME`."""


class Routed(Struct):
    """What became of one batch. An origin is a message's position in it."""

    deliveries: dict[int, list[Message]] = field(default_factory=dict)
    """By port, in order. A port that gets nothing is left out."""
    lineages: dict[int, list[Lineage]] = field(default_factory=dict)
    fan_outs: FanOuts = field(default_factory=FanOuts)
    rejects: list[Dropped] = field(default_factory=list)
    filtered: int = 0
    """By the route or by a step. What only one destination's transformer removes is left out."""
    found: set[Need] = field(default_factory=set)
    missed: dict[Need, frozenset[str]] = field(default_factory=dict)
    """The fields that some message has had by now, and those that none has, as in a result."""


class Flow:
    def __init__(self, spec: PipelineSpec, catalog: Catalog, pool: Pool, *, timeout: float) -> None:
        """Loads the code in a worker. Raises PipelineError. Needs no destination's secrets."""
        self.name, self.route, self._pool = spec.name, spec.route, pool
        policy = Policy(timeout=timeout, served=True, lift=False)
        plan = lower(spec, catalog, policy, output=spec.output is not None)
        _require_an_effect(plan)
        self.ports = tuple(Outlet(it.name, it.endpoint) for it in plan.ports if it.endpoint)
        try:
            plan = prepare(plan, pool)
            sample = Sample(spec.name, stream=True, messages=True, endless=True)
            self.plan = bind(plan, sample, lambda index, columns: None)
        except RunError as error:
            raise PipelineError(error.cause, error.fix, error.place) from None

    def run(
        self,
        messages: Sequence[Message],
        replays: Mapping[int, Replay] = {},
        seen: Collection[Need] = (),
    ) -> Routed:
        """Blocks. What a message or a call does costs only that message.

        `seen` are the fields that messages of earlier batches have had.

        Raises PipelineError if a new worker can no longer load the code, Diverged if it loads other
        values, and CancelledError once the pool is closed. No message has been dealt with then.
        """
        routed = Routed(found=set(seen))
        if messages:
            self._run(list(messages), dict(replays), 0, routed)
        return routed

    def _run(
        self, messages: list[Message], replays: dict[int, Replay], start: int, routed: Routed
    ) -> None:
        """A worker that fails outside any call names no message, so halving finds the one."""
        # A worker may have died while it had nothing to do, so one failure proves nothing.
        for _ in range(2):
            try:
                chunk = MessageChunk(messages, replays)
                future = self._pool.submit("execute", self.plan, chunk, routed.found)
                return _add(future.result(), start, routed)
            except Diverged:
                raise
            except (RunError, RuntimeError) as error:
                problem = Problem(None, "crash", str(error))
        if len(messages) == 1:
            return routed.rejects.append(Dropped.unrun(start, [problem], replays.get(0, Replay())))
        half = len(messages) // 2
        later = {origin - half: it for origin, it in replays.items() if origin >= half}
        earlier = {origin: it for origin, it in replays.items() if origin < half}
        self._run(messages[:half], earlier, start, routed)
        return self._run(messages[half:], later, start + half, routed)


def _add(result: Result, start: int, routed: Routed) -> None:
    for port, part in sorted(result.parts.items()):
        if part.count:
            moved = ((origin + start, child) for origin, child in part.lineages)
            routed.deliveries.setdefault(port, []).extend(part.data)
            routed.lineages.setdefault(port, []).extend(moved if start else part.lineages)
    routed.rejects += [replace(it, origin=it.origin + start) for it in result.dropped]
    if result.fan_outs:
        routed.fan_outs.extend(result.fan_outs, start)
    routed.filtered += result.filtered
    routed.found |= result.found
    routed.missed = result.missed | routed.missed


def _require_an_effect(plan: Plan) -> None:
    if not any(op.emits or op.calls_out for op in plan.ops):
        raise PipelineError(
            f'the pipeline "{plan.name}" has no destination, so its messages would be lost',
            'add a step such as "- destination: {type: lightdb-stream}"',
        )

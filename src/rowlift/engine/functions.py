"""Loads a plan's functions in this process, and works out how each operation behaves."""

from __future__ import annotations

import os
from collections.abc import Iterator

from msgspec.structs import replace

from rowlift.catalog.snapshot import SNAPSHOT
from rowlift.engine.analysis import Behaviour, analyse
from rowlift.engine.analysis.fingerprints import Incomparable
from rowlift.engine.loading import load
from rowlift.engine.loads import Fingerprint, TopLevelValues, is_users, runs_top_level
from rowlift.engine.operations import Check, Collect, Join, Map, Op, path_of
from rowlift.engine.plan import Plan, Traits
from rowlift.engine.projection import read_by
from rowlift.engine.user_modules import user_files
from rowlift.engine.watch import IDLE, LOADING, OP, RECORD, Mark, Overtime
from rowlift.model.errors import Diverged, Invalid, PipelineError
from rowlift.model.functions import Entry, Function, Loaded
from rowlift.model.paths import root_of


class Functions:
    """The loaded functions of one run, by operation, in the order of `Op.functions`."""

    def __init__(self, plan: Plan, mark: Mark, skipped: frozenset[int] = frozenset()) -> None:
        """`skipped` are operations that only another worker runs. They have no functions here."""
        self.run, self.skipped = plan.run, skipped
        if plan.policy.served:
            SNAPSHOT.use(plan.sources)
        environment, descriptors = dict(os.environ), _open_descriptors()
        self.loaded = [
            [] if index in skipped else _load(index, op, mark) for index, op in enumerate(plan.ops)
        ]
        self._opens_files = _open_descriptors() > descriptors
        self._made = TopLevelValues(environment)
        self._surveyed: tuple[Traits, ...] | None = None

    def load_skipped(self, plan: Plan, mark: Mark) -> None:
        for index in sorted(self.skipped):
            self.loaded[index] = _load(index, plan.ops[index], mark)
        self.skipped = frozenset()

    def behaviours(self, plan: Plan) -> list[list[Behaviour]]:
        """Analyse each function, except payload transformers, which declare their behaviour."""
        written = [[] if op.on_payload else op.functions for op in plan.ops]
        pairs = [
            (loaded.waits.inner if loaded.waits else loaded, role)
            for op_written, op_loaded in zip(written, self.loaded, strict=True)
            for (_, role), loaded in zip(op_written, op_loaded, strict=False)
        ]
        found = (
            _declared(it, loaded) for it, (loaded, _) in zip(analyse(pairs), pairs, strict=True)
        )
        return [
            [
                _overridden(_while_waiting(next(found), loaded), function)
                for (function, _), loaded in zip(op_written, op_loaded, strict=False)
            ]
            for op_written, op_loaded in zip(written, self.loaded, strict=True)
        ]

    def traits(self, plan: Plan) -> tuple[Traits, ...]:
        if any(op.names_model for op in plan.ops):
            from rowlift.engine.models.named import ops_of

            named = [(op.step, op.functions[0][0]) for op in plan.ops]
            return tuple(Traits(stands_for=tuple(ops_of(*it))) for it in named)
        if self._surveyed is None:
            behaviours = self.behaviours(plan)
            traits = list(map(_traits, plan.ops, self.loaded, behaviours))
            waits = (tuple(it.waits.calls for it in each if it.waits) for each in self.loaded)
            traits = [replace(it, waits=next(waits)) for it in traits]
            traits = list(_in_order(plan, traits, behaviours))
            if plan.policy.served:
                from rowlift.engine.sharing import calls_cleanly

                clean = map(calls_cleanly, plan.ops, self.loaded, behaviours)
                traits = [replace(it, shareable=next(clean) and not it.limited) for it in traits]
            traits = [
                it if it.stateful or it.limited else self._fingerprinted(plan, at, it)
                for at, it in enumerate(traits)
            ]
            # Another stage may import the same modules, whose top level would open the same files.
            once = self._opens_files and bool(user_files())
            self._surveyed = tuple(replace(it, loads_once=once and it.stateful) for it in traits)
        return self._surveyed

    def _fingerprinted(self, plan: Plan, index: int, traits: Traits) -> Traits:
        functions = self._compared(plan, index)
        try:
            found = self._values(plan, index)
        except Incomparable as name:
            reason = f"uses `{name}`, which cannot be compared between processes"
            return replace(traits, stateful=True, state=(reason, functions[0][0].place))
        variables = self._made.variables() if functions and not traits.pure else ()
        return replace(traits, fingerprint=found + variables)

    def _compared(self, plan: Plan, index: int) -> list[tuple[Function, Loaded]]:
        pairs = zip(plan.ops[index].functions, self.loaded[index], strict=True)
        return [(it, loaded) for (it, _), loaded in pairs if runs_top_level(it) and not it.parallel]

    def _values(self, plan: Plan, index: int) -> Fingerprint:
        return tuple(it for pair in self._compared(plan, index) for it in self._made.values(*pair))

    def compare(self, plan: Plan) -> None:
        """Raise Diverged unless top-level code made here what it made in the surveying worker."""
        for index, traits in enumerate(plan.traits):
            if index in self.skipped:
                continue
            own = self._values(plan, index) if traits.fingerprint else ()
            for name, checksum in traits.fingerprint:
                variable = name.startswith("$") and self._made.variable(name[1:]) == checksum
                if not variable and (name, checksum) not in own:
                    raise Diverged(
                        f'step "{plan.ops[index].step}" uses `{name}`, which differs each time '
                        "the code is loaded, and only one worker had the first value",
                        "pass the value in as a parameter, or set `parallel: true`",
                    )

    def reshape(
        self, plan: Plan, index: int, columns: tuple[str, ...]
    ) -> dict[str, str | None] | None:
        """Follow the columns through a catalogue entry that moves them without reading them."""
        op = plan.ops[index]
        function = op.function if isinstance(op, Map) and not op.when else None
        key: tuple[str, ...] = ()
        if op.rule and not (op.rule.when or op.rule.skip_nulls):
            if not self.loaded[index][0].edits or len(path_of(op.rule)) > 1:
                return None
            function, key = op.rule.function, (op.rule.name,)
        if not (function and isinstance(function.origin, Entry) and plan.traits[index].pure):
            return None
        loaded = self.loaded[index][0]
        row = {name: _Cell(name) for name in columns}
        try:
            result = loaded.call(row, *key, *loaded.extra)
            after = row if key else result
            return {new: it.name if type(it) is _Cell else None for new, it in after.items()}
        except Exception:
            return None


class _Cell:
    """A value that can be moved, but fails any attempt to look at it."""

    def __init__(self, name: str) -> None:
        self.name = name

    def _refuse(self, *_: object) -> bool:
        raise TypeError

    __bool__ = __eq__ = _refuse
    # isinstance() falls back on this attribute.
    __class__ = property(_refuse)


def _load(index: int, op: Op, mark: Mark) -> list[Loaded]:
    loaded = []
    for function, role in op.functions:
        try:
            mark[RECORD] = LOADING
            mark[OP] = index
            loaded.append(load(function, role))
        except (Invalid, Overtime) as error:
            cause = f'step "{op.step}": the code did not finish loading: {error}'
            fix = "check what it does outside its functions, or raise --timeout"
            raise PipelineError(cause, fix, function.place) from None
        finally:
            mark[OP] = IDLE
    return loaded


def _open_descriptors() -> int:
    return len(os.listdir("/dev/fd"))


def _declared(behaviour: Behaviour, loaded: Loaded) -> Behaviour:
    wrongly_stateful = loaded.stateless and behaviour.kind == "stateful"
    return replace(behaviour, kind="unknown") if wrongly_stateful else behaviour


def _while_waiting(behaviour: Behaviour, loaded: Loaded) -> Behaviour:
    """Calls that overlap have no order, so what they keep, such as a client, is not state."""
    if not loaded.waits:
        return behaviour
    calls = loaded.waits.calls
    keeps = behaviour.kind == "stateful" and (calls.concurrency or 1) == 1
    behaviour = replace(behaviour, kind="stateful" if keeps else "unknown", keeps_row=False)
    adapted: object = loaded.call
    if calls.cache or adapted is not loaded.waits:
        behaviour = replace(behaviour, row_reads=None)
    return behaviour


def _overridden(behaviour: Behaviour, function: Function) -> Behaviour:
    if function.parallel is False and behaviour.kind != "stateful":
        return replace(behaviour, kind="stateful", reason="`parallel: false`", place=function.place)
    if function.parallel and behaviour.kind == "stateful":
        return replace(behaviour, kind="unknown")
    return behaviour


def _in_order(
    plan: Plan, traits: list[Traits], behaviours: list[list[Behaviour]]
) -> Iterator[Traits]:
    """Mark as stateful the steps that must see records in order because of another step's state."""
    stateful = [[it for it in each if it.kind == "stateful"] for each in behaviours]
    setting = next((it for each in stateful for it in each if it.changes_settings), None)
    for index, (op, own) in enumerate(zip(plan.ops, traits, strict=True)):
        earlier = [it for each in stateful[:index] for it in each]
        cause = setting or next((it for it in earlier if it.keeps_row or own.sees_aliases), None)
        if cause and not own.stateful and op.computes and not op.collects:
            own = replace(own, stateful=True, state=(f"another step {cause.reason}", cause.place))
        yield own


def _traits(op: Op, loaded: list[Loaded], behaviours: list[Behaviour]) -> Traits:
    if isinstance(op, Collect | Join):
        from rowlift.engine.sets import traits_of

        return traits_of(op)
    if op.on_payload:
        return Traits(pure=not op.calls_out, reads=None, reshapes=op.replaces_record)
    reads = [behaviour.row_reads for behaviour in behaviours]
    observes = any(function.observe for function in loaded)
    if op.key:
        reads.append((*op.key.fields, *map(root_of, op.key.fields)))
    stateful = [behaviour for behaviour in behaviours if behaviour.kind == "stateful"]
    changes = any(it.changes_row for it in behaviours) or any(it.edits for it in loaded)
    projection, passes_unread = read_by(op, loaded, behaviours)
    return Traits(
        projection=projection,
        passes_unread=passes_unread,
        stateful=observes or bool(stateful),
        pure=all(behaviour.kind == "pure" for behaviour in behaviours),
        reads=None if None in reads else tuple(name for it in reads for name in it or ()),
        names=tuple(name for behaviour in behaviours for name in behaviour.names),
        reshapes=not op.emits and (changes or op.replaces_record),
        observes=observes,
        states=tuple(it.state.identity for it in loaded if it.state),
        sees_aliases=not op.emits and any(it.sees_aliases for it in behaviours),
        calls_unknown=any(
            behaviours[at].calls_unknown and is_users(function)
            for at, (function, _) in enumerate(op.functions)
            if not (isinstance(op, Check) and at in op.after_problems)
        ),
        logs=any(behaviour.logs for behaviour in behaviours),
        state=(stateful[0].reason, stateful[0].place) if stateful else None,
        sets_key=op.replaces_record and bool(loaded and loaded[0].on_message),
    )

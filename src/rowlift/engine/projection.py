"""Works out how much of each record a plan needs decoded. In doubt, that is all of it."""

from __future__ import annotations

from collections.abc import Sequence

from rowlift.engine.analysis import Behaviour
from rowlift.engine.loads import is_users
from rowlift.engine.operations import Check, Collect, Emit, Keep, Map, Op, Set, Windowed, path_of
from rowlift.engine.plan import Plan, Port
from rowlift.model.functions import Entry, Function, Loaded, Role
from rowlift.model.paths import split_path
from rowlift.model.projection import EVERYTHING, Projection

_UNDERSTOOD = (Set, Check, Keep, Map, Emit)
_MOVERS = ("select", "explode")
"""Built-ins that copy the whole row, but look only at the fields that they name."""


def read_by(
    op: Op, loaded: Sequence[Loaded], behaviours: Sequence[Behaviour]
) -> tuple[Projection, bool]:
    """What an operation reads beside the plan's named fields, and whether it passes on the rest."""
    if type(op) not in _UNDERSTOOD or op.on_payload or any(it.waits for it in loaded):
        return EVERYTHING, True
    projection, passes = Projection.of([path_of(op.rule)] if op.rule else []), True
    for (function, role), call, behaviour in zip(op.functions, loaded, behaviours, strict=False):
        own, returns_rest = _read_by_function(function, role, call, behaviour)
        projection |= own
        if role == "record":
            selects = op.keeps and not is_users(function)
            passes = (returns_rest and not selects) or len(loaded) > 1
    if op.schema:
        from rowlift.steps.schema import declared_types, fields_of, root_extra_fields

        paths = list(map(split_path, declared_types(op.schema)))
        extra = root_extra_fields(op.schema)
        # The reject then lists the unexpected fields at every depth.
        lists_all = extra == "reject" and any(len(it) > 1 for it in paths)
        aliases = [(name,) for it in fields_of(op.schema) for name in it.aliases]
        projection |= EVERYTHING if lists_all else Projection.of([*paths, *aliases])
        passes = extra == "keep"
    return projection, passes


def _read_by_function(
    function: Function, role: Role, loaded: Loaded, behaviour: Behaviour
) -> tuple[Projection, bool]:
    origin, keys = function.origin, behaviour.row_reads
    if isinstance(origin, Entry) and not is_users(function):
        if loaded.edits or origin.key in _MOVERS:
            return Projection(), True
        return (EVERYTHING if keys is None else Projection.of(map(split_path, keys))), False
    if keys != () and not behaviour.keeps_row:
        from rowlift.engine.analysis.paths import paths_read

        if not (found := paths_read(loaded.call, role))[0].everything:
            return found
    return (EVERYTHING if keys is None else Projection.of((it,) for it in keys)), False


def projection_of(plan: Plan, ability: str = "takes_raw") -> Projection:
    """It depends only on the steps and the destinations, and so is the same on every path.

    `ability` is the attribute by which an encoder says that it can write what was not decoded.
    """
    ops = plan.ops
    # A trace shows whole records, and a payload that is transformed or split is decoded afresh.
    if plan.policy.trace or any(op.on_payload or plan.splits(at) for at, op in enumerate(ops)):
        return EVERYTHING
    if plan.start:
        return EVERYTHING
    projection = Projection()
    for index, (op, traits) in enumerate(zip(ops, plan.traits, strict=True)):
        if isinstance(op, Collect | Windowed) and traits.reads is not None:
            projection |= Projection.of(split_path(it.name) for it in op.spec.fields)
            if op.merges:
                break
            continue
        named = Projection.of(need.path for need in plan.named if need.op == index)
        projection |= traits.projection | named
        if op.port is None and not traits.passes_unread:
            break
        if op.port is not None and traits.passes_unread and not _can(plan.ports[op.port], ability):
            return EVERYTHING
    return EVERYTHING if projection.everything else projection


def _can(port: Port, ability: str) -> bool:
    return getattr(port.encoder, ability, port.messages and ability == "takes_raw")

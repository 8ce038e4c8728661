"""Objects that outlive a call and get into a record, where a later step can change them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from types import ModuleType

from rowlift.engine.analysis import library
from rowlift.engine.analysis.objects import as_data, contents, within
from rowlift.engine.analysis.trace import Trace
from rowlift.engine.analysis.values import Fresh, Known, Value, Within, just


def share(traces: Sequence[Trace]) -> None:
    """Note that a function which changes a record's lists may be changing a module's.

    `traces` are in the order of their steps.
    """
    for position, giver in enumerate(traces):
        changers = [it for it in traces[position + 1 :] if it.changes_part]
        for target in _lasting(giver, giver.given | giver.loose) if changers else ():
            giver.shared.changed.setdefault(id(target.real), target.real)
            reason = f"gives out part of `{target.name}`, which a later step may change"
            giver.follows = giver.follows or (reason, None, 0)
            for changer in changers:
                assert changer.changes_part
                reason = f"changes a value that may be part of `{target.name}`"
                changer.changes = changer.changes or (reason, *changer.changes_part[1:])


def _lasting(trace: Trace, value: Value) -> Iterator[Known]:
    """The objects in a value that can be changed, and that the next call will see again."""
    waiting, seen = [value], set[Known]()
    for part in waiting:
        for atom in as_data(within(trace, part)):
            if isinstance(atom, Fresh) and atom in trace.cached:
                yield trace.cached[atom]
            elif isinstance(atom, Within):
                yield atom.owner
            elif isinstance(atom, Known) and atom not in seen and _holds_data(atom.real):
                seen.add(atom)
                if library.is_a(atom.real, library.CONTAINERS):
                    waiting.append(contents(trace, just(atom)))
                if not library.is_a(atom.real, (tuple, frozenset)):
                    yield atom


def _holds_data(real: object) -> bool:
    return not (library.is_constant(real) or callable(real) or library.is_a(real, ModuleType))

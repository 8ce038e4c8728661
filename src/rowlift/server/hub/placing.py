"""Decides which pipeline takes a replayed reject, and to which of its destinations it goes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from rowlift.engine.destinations import present_names
from rowlift.model.flow import Replay
from rowlift.model.identities import unknown_siblings
from rowlift.server.hub.version import Version

Versions = Mapping[str, Version | None]
"""The version of each pipeline that a file defines, at one moment. None if it has yet to load."""


class Target(Struct, frozen=True):
    pipeline: str
    destination: str | None = None
    """The destination's name, or None for the pipeline as a whole."""


class Choice(NamedTuple):
    """What the user has decided for the rejects that cannot be placed otherwise."""

    targets: Mapping[Target | None, Target] = {}
    """The replacement for each missing target. The key None stands for all the others."""
    by_position: bool = False
    """Whether a child of a fan-out is whichever record now has its position."""


def missing(versions: Versions, name: str, left: Replay) -> list[Target]:
    """The targets that a reject still has to reach, and that are gone or unsure."""
    if name not in versions:
        return [Target(name)]
    return [Target(name, old) for old, now in _names(versions[name], left).items() if now is None]


def place(versions: Versions, name: str, left: Replay, choice: Choice) -> tuple[str, Replay] | None:
    """Choose a reject's pipeline and replay, or None if a target is missing and it must stay."""
    if choice.by_position:
        left = replace(left, siblings=())
    elif not left.siblings:
        left = replace(left, siblings=unknown_siblings(left.child))
    targets = [Target(name, it) for it in _names(versions.get(name), left).values() if it]
    for gone in missing(versions, name, left):
        if not (chosen := choice.targets.get(gone) or choice.targets.get(None)):
            return None
        targets.append(chosen)
    # One reject is one replay, so all its targets must be in a single pipeline.
    taker, *others = {it.pipeline for it in targets} or {name}
    if others or taker not in versions:
        return None
    version, owed = versions[taker], {it.destination for it in targets}
    if None in owed:
        owed = (owed - {None}) | set(_names(version, left).values())
    if not (owed or left.destinations):
        return taker, left
    if None in owed or not version:
        return None
    # Record the present identities, since the pipeline may be edited again before the replay runs.
    names = frozenset(filter(None, owed))
    return taker, replace(left, destinations=names, among=version.identities)


def _names(version: Version | None, left: Replay) -> Mapping[str, str | None]:
    """The present names of a replay's destinations. An unloaded pipeline is taken to lack none."""
    if not (version and left.destinations):
        return {}
    return present_names(left.destinations, left.among, version.identities)

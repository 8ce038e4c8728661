"""Tells which pipelines and destinations of newly loaded files are ones that were there before."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b

from msgspec import msgpack

from rowlift.engine.destinations import successors
from rowlift.io.store.outbox import Destination
from rowlift.io.store.routes import Claim
from rowlift.model.identities import Identity
from rowlift.model.specs import Endpoint
from rowlift.server.hub.version import Version

Described = tuple[Claim, Sequence[Identity]]


def renamed(gone: Iterable[Described], new: Iterable[Described]) -> dict[str, str]:
    """Map old pipeline names to new ones, pairing those with one filter and alike destinations."""
    return successors(list(map(_as_one, gone)), list(map(_as_one, new)))


def _as_one(pipeline: Described) -> Identity:
    claim, destinations = pipeline
    kind = repr((claim.route, sorted(it.type for it in destinations)))
    settings = repr(sorted(it.settings for it in destinations))
    # The pipelines' other steps are not known, so `function` keeps any two from being identical.
    return Identity(claim.name, kind, settings, function=claim.name)


def destination_ids(
    version: Version, before: Sequence[Identity], served: Mapping[str, Destination]
) -> list[str]:
    """Each port's lasting id.

    `before` is the last version's, and `served` has all with a sender.
    """
    pipeline, names = version.spec.name, successors(before, version.identities)
    ids = {names[it.name]: it.id for it in before if it.name in names}
    for name, endpoint in zip(version.names, version.endpoints, strict=True):
        if name in ids:
            continue
        # A destination that was taken out, and is put back, joins the backlog that it left.
        left = (
            it.id
            for it in served.values()
            if (it.pipeline, it.endpoint) == (pipeline, Destination.portable(endpoint))
            and it.id not in ids.values()
        )
        taken = {*ids.values(), *served, *(it.id for it in before)}
        ids[name] = next(left, None) or _new_id(pipeline, endpoint, taken)
    return [ids[name] for name in version.names]


def _new_id(pipeline: str, endpoint: Endpoint, taken: set[str]) -> str:
    """Make a destination's id. Do not change how: rejects of store format 1 rely on these ids."""
    identity = msgpack.encode([pipeline, endpoint.type, endpoint.parameters])
    while (key := f"{endpoint.type}.{blake2b(identity, digest_size=8).hexdigest()}") in taken:
        identity += b"+"
    return key

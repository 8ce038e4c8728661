"""The secrets that a run needs."""

from __future__ import annotations

from collections.abc import Sequence

from rowlift.engine.plan import Plan
from rowlift.model import secrets
from rowlift.model.errors import Place
from rowlift.model.functions import Function
from rowlift.model.specs import Endpoint


def secrets_of(plan: Plan, endpoints: Sequence[Endpoint]) -> list[tuple[object, Place | None]]:
    functions = [function for op in plan.ops for function, _ in op.functions]
    holders: list[Function | Endpoint] = [*functions, *endpoints]
    last = [it.transformation for it in endpoints if it.transformation]
    return [
        *((holder.parameters, holder.place) for holder in holders if holder.parameters),
        *((it.options, it.place) for it in last if it.enabled),
    ]


def require_secrets(plan: Plan, endpoints: Sequence[Endpoint]) -> None:
    """Raise for a missing secret. Resolving also tells this process what to hide in messages."""
    for parameters, place in secrets_of(plan, endpoints):
        secrets.resolve(parameters, place)

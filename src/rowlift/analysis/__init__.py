"""Whether a function is pure, unknown or stateful, and which fields it reads."""

from collections.abc import Sequence

from rowlift.analysis.behaviour import Behaviour
from rowlift.model.functions import Loaded, Role

__all__ = ["Behaviour", "analyse"]


def analyse(functions: Sequence[tuple[Loaded, Role]]) -> list[Behaviour]:
    return [Behaviour("stateful", "is not known to be free of state") for _ in functions]

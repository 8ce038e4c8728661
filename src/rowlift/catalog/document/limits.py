"""How large and how deep a YAML document may be."""

from __future__ import annotations

from rowlift.model.errors import PipelineError, Place
from rowlift.model.specs import MIB, Limits

LARGEST = Limits().pipeline_bytes
DEEPEST = Limits().nesting


def too_large(what: str, limit: int, place: Place) -> PipelineError:
    shown = f"{limit // MIB} MiB" if limit % MIB == 0 else f"{limit} bytes"
    return PipelineError(
        f"{what} is larger than the limit of {shown}",
        "move data out of it, or raise the limit with --set limits.pipeline_bytes=SIZE",
        place,
    )


def too_deep(place: Place) -> PipelineError:
    return PipelineError(
        f"the nesting is deeper than the limit of {DEEPEST} levels", "flatten it", place
    )

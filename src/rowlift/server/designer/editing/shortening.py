"""A pipeline's text without its later steps. Every other line keeps its number."""

from __future__ import annotations

from rowlift.catalog.document import parse
from rowlift.catalog.document.syntax import Text
from rowlift.server.designer.editing.spans import Span, spans_of


def first_steps(text: str, count: int) -> str:
    return _blanked(*_steps(text), count)


def steps_above(text: str, line: int) -> str:
    """The text without the step at `line` and later ones, or without all if none is there."""
    text, steps = _steps(text)
    if not steps or line > text.count("\n", 0, steps.end) + 1:
        return _blanked(text, steps, 0)
    begun = sum(text.count("\n", 0, entry.start) < line for entry in steps.entries)
    return _blanked(text, steps, max(begun - 1, 0))


def _steps(text: str) -> tuple[str, Span | None]:
    text = Text(text, "").text
    parse(text, "")
    span = spans_of(text)
    for key in "spec", "steps":
        if span and (at := span.find(key)) is not None:
            span = span.entries[at].value
    return text, span if span and span.kind == "list" else None


def _blanked(text: str, steps: Span | None, kept: int) -> str:
    if not steps or kept >= len(steps.entries):
        return text
    start, end = steps.entries[kept].start, steps.end - steps.flow
    return text[:start] + "\n" * text.count("\n", start, end) + text[end:]

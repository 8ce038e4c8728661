"""Words a failure for a summary, a report or a log, without a value that a later step conceals.

The reject keeps the whole message. Elsewhere, the part that may quote such a value is left out
rather than searched, since a message can hold a value shortened, escaped or in other letters.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from rowlift.engine.operations import Op
from rowlift.engine.plan import Plan
from rowlift.model.errors import Problem, RunError, TwoReadings
from rowlift.model.functions import Entry
from rowlift.model.names import fold
from rowlift.model.paths import SHAPE

WITHHELD = "(the rest is only in the reject, since it may quote a concealed value)"

_WITHOUT_VALUES = (SHAPE, "missing_field", "timeout", "crash")
_INDEX = re.compile(r"\[\d*\]")
_BEFORE_A_VALUE = re.compile(r"[;,]? found |: ")
_EXCEPTION = re.compile(r"([\w.]+): .*?( \([^()\n]+:\d+\))?(; the value is null, .*)?", re.S)


def told(plan: Plan, step: str, problem: Problem) -> str:
    """A problem's message, without any value that a later step conceals."""
    message, field = problem.message, problem.field
    indices = [at for at, op in enumerate(plan.ops) if op.step == step]
    own = [at for at in indices if field and _overlap(plan.ops[at].field, field)]
    if problem.code in _WITHOUT_VALUES:
        return message
    if not indices:
        # A reader quotes a value only where it names the value's field.
        return _cut(message) if field and _is_concealed(plan, 0, field) else message
    for index in own or indices:
        op = plan.ops[index]
        if _is_ours(op, problem):
            if _is_concealed(plan, index, field):
                return _cut(message)
        elif _reads_concealed(plan, index, field):
            known = problem.code == "exception" and _EXCEPTION.fullmatch(message)
            return f"{known[1] + (known[2] or '') if known else problem.code} {WITHHELD}"
    return message


def told_error(plan: Plan, index: int, error: RunError) -> RunError:
    """An error that ends the run, without any value that a later step conceals."""
    if isinstance(error, TwoReadings):
        if not _is_concealed(plan, index, error.field):
            return error
        return RunError(f'in the field "{error.field}", a value has two readings', error.fix)
    if _is_built_in(plan.ops[index]) or not _reads_concealed(plan, index, None):
        return error
    cause = f'step "{plan.ops[index].step}" raised RunError, whose text may quote a concealed value'
    return RunError(cause, "to read it, try the record with rowlift preview")


def gets_concealed(plan: Plan, port: int) -> bool:
    """Whether the port is sent values that a later step conceals."""
    return any(_is_concealed(plan, at, None) for at, op in enumerate(plan.ops) if op.port == port)


def concealed_among(plan: Plan, index: int, fields: Iterable[str | None]) -> set[str | None]:
    """Those of the fields that may be concealed from this operation on. None stands for any."""
    return {field for field in fields if _is_concealed(plan, index, field)}


def _cut(message: str) -> str:
    start, *rest = _BEFORE_A_VALUE.split(message, maxsplit=1)
    return start if rest else message


def _is_ours(op: Op, problem: Problem) -> bool:
    """Whether rowlift wrote the problem's message, in which case any value comes last."""
    if problem.code == "exception" or op.on_payload or op.emits:
        return False
    if op.schema and op.functions:
        name = _INDEX.sub("", problem.field or "").rpartition(".")[2]
        subject = problem.message.partition(" ")[0].rpartition(".")[2]
        return subject == name or problem.message.startswith(("Record ", f"{name} "))
    return _is_built_in(op)


def _is_built_in(op: Op) -> bool:
    origins = (function.origin for function, _ in op.functions)
    return all(isinstance(it, Entry) and not os.path.isabs(it.location or "") for it in origins)


def _reads_concealed(plan: Plan, index: int, field: str | None) -> bool:
    op, reads = plan.ops[index], plan.traits[index].reads
    fields: Iterable[str | None]
    if op.emits and not op.functions:
        fields = [field]
    elif reads is None or op.passes_records:
        fields = [None]
    else:
        fields = [*reads, *filter(None, [op.field])]
    return any(_is_concealed(plan, index, it) for it in fields)


def _is_concealed(plan: Plan, start: int, field: str | None) -> bool:
    """Whether the field may be concealed from this operation on. None stands for any field.

    A later function of the user's that can reshape a record may drop any of its fields.
    """
    for index in range(start, len(plan.ops)):
        op, traits = plan.ops[index], plan.traits[index]
        hidden: Iterable[str] = ()
        if op.rule and op.rule.function.conceals:
            hidden = [op.rule.name]
        elif op.port is not None:
            hidden = plan.ports[op.port].encrypted
        if any(field is None or _overlap(it, field) for it in hidden):
            return True
        if op.schema:
            from rowlift.steps.schema import may_drop

            if may_drop(op.schema, field and _INDEX.sub("", field)):
                return True
        elif op.keeps is not None:
            if not any(_is_within(field, it) for it in op.keeps):
                return True
        elif traits.reshapes and not hidden:
            if index > start and not _is_built_in(op):
                return True
            # From here on, the value may be under any name.
            field = None
    return False


def _is_within(inner: str | None, outer: str | None) -> bool:
    if inner is None or outer is None:
        return False
    return fold(_INDEX.sub("", inner) + ".").startswith(fold(_INDEX.sub("", outer) + "."))


def _overlap(one: str | None, other: str | None) -> bool:
    return _is_within(one, other) or _is_within(other, one)

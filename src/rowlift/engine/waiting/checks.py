"""Refuses call settings that cannot work for the function that they stand beside."""

from __future__ import annotations

from rowlift.catalog.declaration import Declaration
from rowlift.engine.operations import Op
from rowlift.model.errors import PipelineError
from rowlift.model.functions import Function, Role


def check_calls(op: Op, function: Function, role: Role, entry: Declaration | None) -> None:
    assert function.calls
    calls, first = function.calls, function.calls.given[0]
    has_value = role in ("field", "condition") and not (op.rule and op.rule.new)
    if function.key:
        cause = f'"key" cannot be used with "{first}", since calls for one key must stay in order'
        fix = "wait in one step, and keep state in the next"
    elif entry and not (entry.is_plugin or entry.calls_out):
        cause = f'"{first}" is for a function that waits, and {entry.key} never does'
        fix = "remove it"
    elif entry and entry.calls_out and calls.batch and not entry.on_batches:
        cause = f'{entry.key} sends one message in each request, so it cannot take "batch"'
        fix = 'use "concurrency" to send several at once'
    elif calls.cache and calls.cache.by is not None and function.on_group:
        cause, fix = "a group's result depends on all its rows", 'write "cache: true"'
    elif calls.cache and calls.cache.by == () and not (has_value or role == "payload"):
        cause = '"cache" names no field, so every record would get the same result'
        fix = "list the fields that decide the result, or write true for the whole record"
    else:
        return
    raise PipelineError(f'step "{op.step}": {cause}', fix, function.place)

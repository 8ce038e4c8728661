"""Runs a user's test case, and says how the outcome differs from what it expects."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator
from decimal import Decimal
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.config.cases import Case
from rowlift.engine.lower import has_output
from rowlift.engine.plan import OUTPUT, Policy
from rowlift.io.formats.json.codec import dumps
from rowlift.io.formats.message_lines import as_data
from rowlift.model.errors import Invalid, RunError
from rowlift.model.flow import Columnar, Part, Shape
from rowlift.model.messages import Message
from rowlift.model.specs import PipelineSpec
from rowlift.model.types import Row
from rowlift.runtime.dry_runs.running import (
    DryRun,
    dry_plan,
    dry_run,
    source_of,
    stand_ins,
)
from rowlift.runtime.options import Options
from rowlift.runtime.workers.pool import Pool


class _AsJson(Struct, frozen=True):
    """Encodes records as JSON for comparison, so a date equals its ISO text."""

    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        texts, refused = [], []
        for position, row in enumerate(records if isinstance(records, list) else records.rows()):
            try:
                texts.append(dumps(row))
            except Invalid as error:
                refused.append((position, error.problems[0]))
        return Part(texts, len(texts), refused=refused)


def faults(
    case: Case,
    spec: PipelineSpec,
    catalog: Catalog,
    pool: Pool,
    timeout: float,
    *,
    call_out: bool = False,
) -> list[str]:
    """Run a case, and return the lines that describe its failures. An empty list is a pass."""
    with tempfile.TemporaryDirectory() as scratch:
        path = case.input if isinstance(case.input, str) else os.path.join(scratch, "input.jsonl")
        try:
            if case.messages or isinstance(case.input, list):
                spec = replace(spec, input=None)
            if isinstance(case.input, list):
                with open(path, "wb") as file:
                    file.writelines(dumps(record) + b"\n" for record in case.input)
            output = _has_output(case, spec)
            policy = Policy(timeout=timeout, call_out=call_out, lift=False)
            plan = dry_plan(spec, catalog, policy, output=output)
            options = Options(inputs=[path], input_format="messages" if case.messages else None)
            source = source_of(spec, catalog, options)
            sinks = stand_ins(plan, spec, catalog, _AsJson())
            done = dry_run(plan, source, pool, sinks)
        except (Invalid, RunError) as error:
            return f"the run failed: {error}".replace(scratch + os.sep, "").splitlines()
    found = [*_record_faults(case, done), *_reject_faults(case, done)]
    skipped = [op.step for op in plan.ops if op.skipped]
    notes = [f'step "{it}" uses the network, so only --call-out calls it' for it in skipped]
    return found + notes if found else []


def _has_output(case: Case, spec: PipelineSpec) -> bool:
    """Whether the case needs an output. A needless one would reject binary payloads."""
    asked = OUTPUT in case.records or any(it.get("step") == OUTPUT for it in case.rejects)
    return asked or has_output(spec)


def _compared(given: bytes | Message) -> Any:
    """The form to compare: a message's payload if it is a JSON object, else its form in a case."""
    if isinstance(given, Message):
        shown = as_data(given)
        given = dumps(shown["data"] if isinstance(shown.get("data"), dict) else shown)
    return json.loads(given, parse_float=Decimal)


def _record_faults(case: Case, done: DryRun) -> Iterator[str]:
    ports = [port.name for port in done.plan.ports]
    for name, expected in case.records.items():
        if name not in ports:
            yield f'there is no destination "{name}", only {", ".join(ports)}'
            continue
        parts = (result.parts.get(ports.index(name)) for _, result in done.results)
        actual = [_compared(it) for part in parts if part for it in part.data]
        matcher = SequenceMatcher(None, list(map(_key, expected)), list(map(_key, actual)), False)
        for verb, start, end, first, last in matcher.get_opcodes():
            pairs = zip_longest(expected[start:end], actual[first:last]) if verb != "equal" else ()
            for offset, (wanted, got) in enumerate(pairs):
                if wanted is None:
                    yield f"{name}, record {first + offset + 1}: not expected: {_shown(got)}"
                elif got is None:
                    yield f"{name}, expected record {start + offset + 1}: missing: {_shown(wanted)}"
                else:
                    yield f"{name}, record {first + offset + 1}:"
                    yield from (f"  {line}" for line in _differences(wanted, got, ""))


def _key(value: Any) -> Any:
    """A key that is equal for equal values of one type, whatever the order of their keys."""
    if isinstance(value, dict):
        return frozenset((key, _key(item)) for key, item in value.items())
    return tuple(map(_key, value)) if isinstance(value, list) else (type(value), value)


def _differences(wanted: Any, got: Any, path: str) -> Iterator[str]:
    if isinstance(wanted, dict) and isinstance(got, dict):
        for key in wanted | got:
            inner = f"{path}.{key}" if path else key
            yield from _differences(wanted.get(key, ...), got.get(key, ...), inner)
    elif isinstance(wanted, list) and isinstance(got, list) and len(wanted) == len(got):
        for index, pair in enumerate(zip(wanted, got, strict=True)):
            yield from _differences(*pair, f"{path}[{index}]")
    elif _key(wanted) != _key(got):
        yield f"{path}: expected {_shown(wanted)}, got {_shown(got)}"


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return str(value)
    return "no such field" if value is ... else dumps(value).decode()


def _reject_faults(case: Case, done: DryRun) -> Iterator[str]:
    actual = [
        json.loads(line)
        for first_line, result in done.results
        if result.rejects
        for line in result.rejects.placed("", first_line).splitlines()
    ]
    for wanted in case.rejects:
        if (found := next((it for it in actual if _matches(wanted, it)), None)) is None:
            yield f"no reject matches {_shown(wanted)}"
        else:
            actual.remove(found)
    for reject in actual:
        yield f"line {reject['line']} was rejected by {reject['step']}:"
        for error in reject["errors"]:
            yield f"  {error['field'] or 'the record'}: {error['code']}: {error['message']}"


def _matches(wanted: dict[str, Any], reject: dict[str, Any]) -> bool:
    """Whether a reject has each key that the case gives. A `message` matches as a substring."""
    return any(
        all(
            str(value) in error[key]
            if key == "message"
            else str((reject | error)[key]) == str(value)
            for key, value in wanted.items()
        )
        for error in reject["errors"]
    )

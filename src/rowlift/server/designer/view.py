"""A preview as the page draws it. Every value is text, so a browser rounds no number."""

from __future__ import annotations

import linecache
import os
import re
from base64 import b64decode
from contextlib import suppress
from typing import Any

from rowlift.engine.lower import lower
from rowlift.formats.messages import record_of
from rowlift.model.errors import Invalid, Place, RowliftError
from rowlift.model.messages import Message
from rowlift.model.specs import Limits, PipelineSpec
from rowlift.model.types import Row
from rowlift.runtime.preview import Body, Change, StepPreview
from rowlift.runtime.report import FunctionReport
from rowlift.server.designer.benches import Bench
from rowlift.server.designer.editing import steps_above
from rowlift.server.designer.previews import Preview, changed_fields, previewed
from rowlift.server.designer.requests import Draft
from rowlift.server.designer.values import as_cell, as_name, safe_text
from rowlift.server.designer.workspace import Workspace
from rowlift.store.times import time_text

Shown = dict[str, Any]

_LONGEST_TEXT = 20_000
_MOST_ROWS = 2000
"""A step that fans out can give many more than the sample has."""


class Viewer:
    def __init__(self, workspace: Workspace, draft: Draft) -> None:
        self._workspace, self._draft = workspace, draft
        self._file = str(workspace.files.pipeline(draft.path))
        self._records: list[Shown] = []
        self._cells: dict[tuple[object, int], tuple[object, tuple[str, str, str]]] = {}
        self._positions: dict[tuple[int, Body | None], int] = {}

    def view(self, bench: Bench, records: int) -> Shown:
        """After an error, it still shows the steps above the one that has it."""
        try:
            spec = self._draft.written(self._workspace)
            return self._shown(self._preview(spec, bench, records)) | self._endpoint_error(spec)
        except RowliftError as error:
            failure = self.error(error)
        with suppress(RowliftError):
            if self._draft.sample and bench.reusable:
                text = steps_above(self._draft.yaml, failure["line"] or 0)
                spec = self._draft.written(self._workspace, text)
                return self._shown(self._preview(spec, bench, records)) | {"error": failure}
        return self._shown(Preview([])) | {"error": failure}

    def _preview(self, written: PipelineSpec, bench: Bench, records: int) -> Preview:
        spec, catalog = self._draft.on_sample(self._workspace, written), self._workspace.catalog()
        if spec.input:
            return previewed(spec, catalog, bench, records)
        lower(spec, catalog)
        return Preview([])

    def _endpoint_error(self, spec: PipelineSpec) -> Shown:
        """A preview has no use for the output, and reads a sample in place of the input."""
        catalog = self._workspace.catalog()
        try:
            if spec.input:
                catalog.resolve_endpoint(spec.input, "source")
            if spec.output:
                catalog.resolve_endpoint(spec.output, "destination")
        except RowliftError as error:
            return {"error": self.error(error)}
        return {}

    def _shown(self, preview: Preview) -> Shown:
        steps = [self._step(step) for step in preview.steps]
        return {"steps": steps, "records": self._records, "stopped": preview.stopped}

    def _step(self, step: StepPreview) -> Shown:
        delivered = [
            {"line": number, "outcome": "kept", "after": self._received(it)}
            for number, it in enumerate(step.delivered[:_MOST_ROWS], 1)
        ]
        return {
            "name": step.name,
            "rows": [self._row(change, step.number) for change in step.changes[:_MOST_ROWS]],
            "hidden": max(len(step.changes) - _MOST_ROWS, 0),
            "delivered": delivered if step.delivers else None,
            "absent": step.absent,
            "not_called": step.not_called,
        }

    def _row(self, change: Change, number: int) -> Shown:
        row: Shown = {"line": change.line, "outcome": change.outcome}
        # What could not be read has no record, and what was read has nothing before it.
        if number or (change.after is None and (change.before or change.before_message)):
            row["before"] = self._record(change.before, change.before_message)
        if change.raw:
            row["before"] = len(self._records)
            self._records.append({"fields": [], "payload": {"text": _cut(change.raw)}})
        if change.after is not None:
            row["after"] = self._record(change.after, change.after_message)
            row["changed"] = [as_name(name) for name in changed_fields(change)]
        if change.problems:
            where = self._code_at(change.place)
            suffix = f" ({change.place})" if where.get("line") else ""
            row["errors"] = [
                {
                    "field": problem.field and safe_text(problem.field),
                    "code": safe_text(problem.code),
                    "message": self._workspace.shown(problem.message.replace(suffix, "")),
                    **where,
                }
                for problem in change.problems
            ]
        return row

    def _code_at(self, place: Place | None) -> Shown:
        if place is None or not place.line:
            return {}
        if line := self._own_line(place):
            written = "".join(self._draft.yaml.split("\n")[line - 1 : line])
            return {"line": line, "source": safe_text(written.strip())}
        linecache.checkcache(place.file)
        return {"source": safe_text(linecache.getline(place.file, place.line).strip())}

    def _own_line(self, place: Place | None) -> int | None:
        return place.line if place and os.path.abspath(place.file) == self._file else None

    def _received(self, given: Row | Body) -> int:
        if not isinstance(given, Body):
            return self._record(given, None)
        payload = b64decode(given.base64 or "") if given.text is None else given.text.encode()
        try:
            row = record_of(Message(payload, given.content_type), Limits().nesting)
        except Invalid:
            row = {}
        self._records.append(self._described(row, given))
        return len(self._records) - 1

    def _record(self, row: Row, body: Body | None) -> int:
        """What one step leaves is what the next finds, and is sent once."""
        if (id(row), body) not in self._positions:
            self._positions[id(row), body] = len(self._records)
            self._records.append(self._described(row, body))
        return self._positions[id(row), body]

    def _described(self, row: Row, body: Body | None) -> Shown:
        fields = [self._cell(*pair) for pair in row.items()]
        return {"fields": fields, **(_message(body) if body else {})}

    def _cell(self, name: object, value: object) -> tuple[str, str, str]:
        """Most values pass most steps as the same object, which is spelt once."""
        if not (known := self._cells.get((name, id(value)))):
            kind, text = as_cell(value)
            # Holding the value keeps its id from passing to another.
            known = self._cells[name, id(value)] = value, (as_name(name), kind, _cut(text))
        return known[1]

    def error(self, error: RowliftError) -> Shown:
        shown, place = self._workspace.shown, error.place
        return {
            "message": shown(error.cause),
            "fix": shown(error.fix),
            "line": self._own_line(place) or None,
            "place": place and shown(str(place)),
            "excerpt": place and shown(place.text),
            "column": place.column if place else 0,
            "width": place.width if place else 0,
        }

    def badge(self, function: FunctionReport) -> Shown:
        found = re.fullmatch(r"(.*):(\d+)", function.place or "")
        return {
            "step": function.step,
            "field": function.field,
            "lifted": function.lifted,
            "fallback": function.fallback,
            "reason": function.reason and self._workspace.shown(function.reason),
            "line": self._own_line(Place(found[1], int(found[2]))) if found else None,
        }


def _message(body: Body) -> Shown:
    when = time_text(body.time) if 0 < body.time < 2**63 else None
    facts = body.device, body.path, body.content_type, f"{body.size:,} B", when
    if body.text is None:
        payload = {"hex": b64decode(body.base64 or "")[: _LONGEST_TEXT // 4].hex()}
    else:
        payload = {"text": _cut(body.text)}
    return {"about": [safe_text(fact) for fact in facts if fact], "payload": payload}


def _cut(text: str) -> str:
    if len(text) <= _LONGEST_TEXT:
        return text
    return f"{text[:_LONGEST_TEXT]}… ({len(text) - _LONGEST_TEXT:,} more characters)"

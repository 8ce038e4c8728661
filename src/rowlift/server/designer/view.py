"""A preview as the page draws it. Every value is text, so a browser rounds no number."""

from __future__ import annotations

import linecache
import os
import re
from base64 import b64decode
from collections import Counter
from contextlib import suppress
from typing import Any

from rowlift.engine.lower import lower
from rowlift.io.formats.messages import record_of
from rowlift.io.store.times import time_text
from rowlift.model.errors import Invalid, Place, RowliftError
from rowlift.model.messages import Message
from rowlift.model.specs import Limits, PipelineSpec
from rowlift.model.types import Row
from rowlift.runtime.dry_runs.preview import Body, Change, StepPreview
from rowlift.runtime.report import FunctionReport
from rowlift.server.designer.editing import steps_above
from rowlift.server.designer.preview_workers import PreviewWorker
from rowlift.server.designer.previews import Preview, changed_fields, previewed
from rowlift.server.designer.profiles import Cell, field_paths, profiles
from rowlift.server.designer.requests import Draft
from rowlift.server.designer.values import as_cell, as_name, safe_text
from rowlift.server.designer.workspace import Workspace
from rowlift.server.errors import ApiError

Shown = dict[str, Any]

_LONGEST_TEXT = 20_000
_MOST_ROWS = 2000
"""The most rows of each kind. A step that fans out can give many more than the sample has."""


class Viewer:
    def __init__(self, workspace: Workspace, draft: Draft) -> None:
        self._workspace, self._draft = workspace, draft
        self._file = str(workspace.files.pipeline(draft.path))
        self._records: list[Shown] = []
        self._cells: dict[tuple[object, int], tuple[object, Cell]] = {}
        self._fields: dict[int, tuple[Row, list[Cell]]] = {}
        self._positions: dict[tuple[int, Body | None], int] = {}

    def view(self, worker: PreviewWorker, records: int) -> Shown:
        """The preview to draw. After an error, it still has the steps above the one that failed."""
        try:
            spec = self._draft.written(self._workspace)
            return self._shown(self._preview(spec, worker, records)) | self._endpoint_error(spec)
        except RowliftError as error:
            failure = self.error(error)
        with suppress(RowliftError):
            if self._draft.sample and worker.reusable:
                text = steps_above(self._draft.yaml, failure["line"] or 0)
                spec = self._draft.written(self._workspace, text)
                return self._shown(self._preview(spec, worker, records)) | {"error": failure}
        return self._shown(Preview([])) | {"error": failure}

    def _preview(self, written: PipelineSpec, worker: PreviewWorker, records: int) -> Preview:
        spec, catalog = self._draft.on_sample(self._workspace, written), self._workspace.catalog()
        if spec.input:
            return previewed(spec, catalog, worker, records)
        lower(spec, catalog)
        return Preview([])

    def _endpoint_error(self, spec: PipelineSpec) -> Shown:
        """Check the input and the output, which the preview itself never opens."""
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
        output = preview.output and self._step(preview.output)
        return {
            "steps": steps,
            "output": output,
            "records": self._records,
            "stopped": preview.stopped,
        }

    def _step(self, step: StepPreview) -> Shown:
        counts, rows = Counter[str](), []
        # What went into a merge is the table of the step before, and has other columns.
        changes = [it for it in step.changes if it.outcome != "merged"]
        counts["merged"] = len(step.changes) - len(changes)
        counts["failing"] = sum(it.startswith("fails") for it in step.notes)
        for change in changes:
            new = step.merges and change.after is not None
            changed = [] if new else changed_fields(change)
            counts[kind := "changed" if changed else change.outcome] += 1
            if counts[kind] <= _MOST_ROWS:
                rows.append(self._row(change, changed, 0 if new else step.number))
        kept = [it.after for it in step.changes if it.after is not None]
        return {
            "name": step.name,
            "rows": rows,
            "counts": {"all": len(changes), **+counts, "kept": len(kept)},
            "columns": self._profiles(kept or [it.before for it in step.changes]),
            "paths": field_paths(kept),
            "delivered": self._delivered(step.delivered) if step.delivers else None,
            "absent": step.absent,
            "not_called": step.not_called,
            "notes": [self._workspace.shown(it) for it in step.notes],
        }

    def _delivered(self, given: list[Row | Body]) -> Shown:
        received = [(_row_in(it), it) if isinstance(it, Body) else (it, None) for it in given]
        return {
            "rows": [
                {"line": number, "outcome": "kept", "after": self._record(*pair)}
                for number, pair in enumerate(received[:_MOST_ROWS], 1)
            ],
            "counts": {"all": len(given), "kept": len(given)},
            "columns": self._profiles([row for row, _ in received]),
        }

    def _profiles(self, rows: list[Row]) -> list[Shown]:
        return profiles([self._cells_of(row) for row in rows])

    def _row(self, change: Change, changed: list[str], number: int) -> Shown:
        row: Shown = {"line": change.line, "outcome": change.outcome}
        if change.source:
            row["source"] = self._workspace.shown(change.source)
        # What could not be read has no record, and what was read has nothing before it.
        if number or (change.after is None and (change.before or change.before_message)):
            row["before"] = self._record(change.before, change.before_message)
        if change.raw:
            row["before"] = len(self._records)
            self._records.append({"fields": [], "payload": {"text": _cut(change.raw)}})
        if change.after is not None:
            row["after"] = self._record(change.after, change.after_message)
            row["changed"] = [as_name(name) for name in changed]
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
        source = safe_text(linecache.getline(place.file, place.line).strip())
        return {"place": self._workspace.shown(f"{place.file}:{place.line}"), "source": source}

    def _own_line(self, place: Place | None) -> int | None:
        return place.line if place and os.path.abspath(place.file) == self._file else None

    def _record(self, row: Row, body: Body | None) -> int:
        """A record's index in the reply.

        One step's result is the next one's input, and is sent once.
        """
        if (id(row), body) not in self._positions:
            self._positions[id(row), body] = len(self._records)
            self._records.append(self._described(row, body))
        return self._positions[id(row), body]

    def _described(self, row: Row, body: Body | None) -> Shown:
        return {"fields": self._cells_of(row), **(_message(body) if body else {})}

    def _cells_of(self, row: Row) -> list[Cell]:
        if id(row) not in self._fields:
            # Keep the row alive, so that its id is not reused.
            self._fields[id(row)] = row, [self._cell(*pair) for pair in row.items()]
        return self._fields[id(row)][1]

    def _cell(self, name: object, value: object) -> Cell:
        """Format a cell. It is cached, since most values pass most steps as the same object."""
        if not (known := self._cells.get((name, id(value)))):
            kind, text = as_cell(value)
            # Keep the value alive, so that its id is not reused.
            known = self._cells[name, id(value)] = value, (as_name(name), kind, _cut(text))
        return known[1]

    def error(self, error: RowliftError) -> Shown:
        shown, place = self._workspace.shown, error.place
        return {
            "code": error.code if isinstance(error, ApiError) else None,
            "message": shown(error.cause),
            "fix": shown(error.fix),
            "line": self._own_line(place) or None,
            "place": place and shown(str(place)),
            "excerpt": place and shown(place.text),
            "column": place.column if place else 0,
            "width": place.width if place else 0,
        }

    def badge(self, function: FunctionReport) -> Shown:
        found = None if function.lifted else re.fullmatch(r"(.*):(\d+)", function.place or "")
        return {
            "step": function.step,
            "field": function.field,
            "lifted": function.lifted,
            "fallback": function.fallback,
            "reason": function.reason and self._workspace.shown(function.reason),
            "line": self._own_line(Place(found[1], int(found[2]))) if found else None,
        }


def _row_in(body: Body) -> Row:
    payload = b64decode(body.base64 or "") if body.text is None else body.text.encode()
    try:
        return record_of(Message(payload, body.content_type), Limits().nesting)
    except Invalid:
        return {}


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

"""Draws a preview: a table for each step, with `old → new` in every cell that changed."""

from __future__ import annotations

import json
import sys
from base64 import b64decode
from datetime import date, time
from decimal import Decimal
from typing import Any

from msgspec.structs import replace
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rowlift.cli.terminal import printable
from rowlift.engine.plan import OUTPUT
from rowlift.io.net.cloudevents import rfc3339
from rowlift.model import secrets
from rowlift.runtime.dry_runs.preview import Body, Change, StepPreview, differs

_WIDTH_WHEN_PIPED = 160
_LONGEST_VALUE = 60
_ABSENT = "(absent)"


def show(steps: list[StepPreview]) -> None:
    width = None if sys.stdout.isatty() else _WIDTH_WHEN_PIPED
    console = Console(width=width, markup=False, highlight=False, emoji=False)
    if not steps:
        console.print("there is nothing to show: the input has no records, or there are no steps")
    for count, step in enumerate(steps):
        if count:
            console.print()
        console.print(Text(_heading(step), "bold"))
        hidden, step = 0, _with_payloads(_as_result(step))
        if any(change.before or change.after for change in step.changes):
            table, hidden = _table(step, console.width)
            console.print(table)
        for note, style in _notes(step, hidden):
            console.print(Text(printable(f"  {note}"), style), soft_wrap=True)


def _as_result(step: StepPreview) -> StepPreview:
    """Show what a merge made as plain records, since they are no change to any other."""
    if not step.merges:
        return step
    changes = [it for it in step.changes if it.outcome != "merged"]
    return replace(step, changes=[replace(it, before=it.after or it.before) for it in changes])


def _with_payloads(step: StepPreview) -> StepPreview:
    """Show a message's parts in place of its fields, where fields would not tell what happened."""
    opaque = any(it.before_message and not it.before for it in step.changes)
    if not (opaque or step.on_payloads):
        return step
    changes = [
        replace(
            it,
            before=_parts(it.before_message),
            after=None if it.after is None else _parts(it.after_message),
        )
        for it in step.changes
    ]
    return replace(step, changes=changes)


class _Verbatim(str):
    __slots__ = ()


def _parts(body: Body | None) -> dict[str, Any]:
    if body is None:
        return {}
    parts = {"payload": _payload(body), "content type": body.content_type, "path": body.path}
    return {key: _Verbatim(it) for key, it in (parts | {"time": rfc3339(body.time)}).items()}


def _payload(body: Body) -> str:
    if body.text is not None:
        return body.text
    return f"hex {b64decode(body.base64 or '').hex(' ')}"


def _heading(step: StepPreview) -> str:
    counts = {
        "merged": sum(it.outcome == "merged" for it in step.changes),
        "added" if step.merges else "changed": sum(it.changed for it in step.changes),
        "sorted": step.sorts * sum(it.outcome == "kept" for it in step.changes),
        "split": sum(it.outcome == "split" for it in step.changes),
        "filtered": sum(it.outcome == "filtered" for it in step.changes),
        "rejected": sum(it.outcome == "rejected" for it in step.changes),
    }
    told = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    numbered = step.number and step.name not in (f"step {step.number}", OUTPUT)
    title = f"step {step.number}, {step.name}" if numbered else step.name
    return printable(f"{title}: {told or 'no change'}")


def _notes(step: StepPreview, hidden: int) -> list[tuple[str, str]]:
    notes = [(f"unchanged columns not shown: {hidden}", "dim")] if hidden else []
    for change in step.changes:
        for problem in change.problems:
            where = ", ".join(filter(None, (change.source, f"line {change.line}", problem.field)))
            notes.append((f"{where}: {problem.message}", "red"))
    for name in step.absent:
        notes.append(
            (f'none of these records has "{name}"; a run fails if no other does', "yellow")
        )
    notes += [(note, "yellow") for note in step.notes]
    if step.not_called:
        notes.append(("its transformer uses the network, so only --call-out calls it", "yellow"))
    if step.delivers:
        notes.append(("its destination gets nothing in a preview", "dim"))
    for item in step.delivered:
        if isinstance(item, Body) or step.on_payloads:
            given = _Verbatim(_payload(item)) if isinstance(item, Body) else item
            notes.append((f"it would get: {_value(given, _WIDTH_WHEN_PIPED)}", "dim"))
    return notes


def _table(step: StepPreview, room: int) -> tuple[Table, int]:
    """A step's table, with as many unchanged columns as fit, and the number left out."""
    keys = dict.fromkeys(key for it in step.changes for key in (*it.before, *(it.after or ())))
    cells = {key: [_cell(change, key) for change in step.changes] for key in keys}
    widths = {key: 2 + max(len(str(key)), *(it.cell_len for it in cells[key])) for key in keys}
    blamed = {problem.field for change in step.changes for problem in change.problems}
    shown = {key for key in keys if key in blamed or any(cell.spans for cell in cells[key])}
    places = max(len("line"), *(len(_place(it)) for it in step.changes))
    room -= places + len("    rejected  ") + sum(widths[key] for key in shown)
    for key in keys:
        if key not in shown and widths[key] <= room:
            shown.add(key)
            room -= widths[key]
    columns = [key for key in keys if key in shown]
    marked = any(change.outcome != "kept" for change in step.changes)
    table = Table(box=None, padding=(0, 0, 0, 2))
    table.add_column("line", justify="right", no_wrap=True)
    if marked:
        table.add_column("", no_wrap=True)
    for key in columns:
        table.add_column(Text(printable(str(key))), overflow="fold")
    for row, change in enumerate(step.changes):
        outcome = [change.outcome.replace("kept", "")] if marked else []
        style = {"kept": "", "filtered": "dim", "split": "dim", "rejected": "red"}[change.outcome]
        table.add_row(
            Text(_place(change)), *outcome, *(cells[key][row] for key in columns), style=style
        )
    return table, len(keys) - len(columns)


def _place(change: Change) -> str:
    return printable(f"{change.source}:{change.line}" if change.source else str(change.line))


def _cell(change: Change, key: str) -> Text:
    before, after = change.before, change.before if change.after is None else change.after
    if key not in before and key not in after:
        return Text()
    old, new = (_value(row[key]) if key in row else _ABSENT for row in (before, after))
    if key in before and key in after and not differs(before[key], after[key]):
        return Text(old)
    return Text.assemble((f"{old} → ", "dim"), (new, "bold green"))


def _value(value: Any, most: int = _LONGEST_VALUE) -> str:
    """Format a value. Only text is quoted, so that a change of type shows."""
    if isinstance(value, date | time):
        text = value.isoformat()
    elif isinstance(value, Decimal | bytes | _Verbatim):
        text = str(value)
    else:
        try:
            text = getattr(value, "text", None) or json.dumps(
                value, ensure_ascii=False, default=str, skipkeys=True
            )
        # Python prints no integer of more than 4,300 digits.
        except ValueError:
            text = f"({type(value).__name__}, too long to show)"
    text = secrets.redact(text)
    return printable(text if len(text) <= most else f"{text[: most - 1]}…")

"""Reports as one HTML page, which needs no other file and has no script."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from html import escape

from rowlift.model.secrets import printable
from rowlift.model.sets import Checked
from rowlift.runtime.report import Report
from rowlift.runtime.summary import counts_of, notes_of

_MOST_REASONS = 100
_LONGEST_TEXT = 4000
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.5rem }
h3 { margin: 1.5rem 0 .25rem; font-size: 1rem }
table { border-collapse: collapse; width: 100% }
th, td { padding: .4rem 1rem .4rem 0; text-align: left; vertical-align: baseline }
tr { border-bottom: 1px solid #8884 }
th, .number, .passed, .failed { overflow-wrap: normal }
pre { margin: .25rem 0; white-space: pre-wrap; font-size: .85rem }
small { display: block; opacity: .7 }
.number { width: 1%; text-align: right; font-variant-numeric: tabular-nums }
.passed { color: light-dark(#116329, #56d364); font-weight: 600 }
.failed { color: light-dark(#b3261e, #ff7b72); font-weight: 600 }
"""


def report_page(title: str, reports: Mapping[str, Report]) -> str:
    """A page with a section for each report. Its key is the section's heading, and may be empty."""
    checks = [check for it in reports.values() for check in it.checks]
    failures = sum(not it.passed for it in checks)
    facts = [_outcome(not (failures or any(it.error for it in reports.values())), "Done")]
    facts += [f"{len(checks) - failures:,} of {len(checks):,} checks passed"] if checks else []
    facts += [f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"]
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        f"<title>{_text(title)}</title><style>{_STYLE}</style>",
        f"<h1>{_text(title)}</h1><p>{' · '.join(facts)}</p>",
    ]
    for heading, report in reports.items():
        parts += [f"<h2>{_text(heading)}</h2>"] if heading else []
        parts += _section(report)
    return "\n".join(parts) + "\n"


def _section(report: Report) -> list[str]:
    parts = []
    # The table of checks says all that the error of a failed check does.
    if report.error and all(it.passed for it in report.checks):
        parts.append(f"<h3>Error</h3><pre>{_text(report.error)}</pre>")
    counts = [
        (_number(n), _cell(_text(f"{it} {note.strip()}".strip())))
        for it, n, note in counts_of(report)
    ]
    parts += _table("Records", (), counts)
    checks = sorted(report.checks, key=lambda it: it.passed)
    parts += _table("Checks", ("Result", "Expected", "Found"), list(map(_check, checks)))
    reasons = [
        (
            _number(it["count"]),
            *(_cell(_text(it[key] or "")) for key in ("step", "field", "example")),
        )
        for it in report.commonest(_MOST_REASONS)
    ]
    heading = "Reasons for rejects"
    if len(report.reasons) > _MOST_REASONS:
        heading = f"The {_MOST_REASONS} commonest of {len(report.reasons):,} reasons for rejects"
    parts += _table(heading, ("Records", "Step", "Field", "Example"), reasons)
    return parts + _table("Notes", (), [(_cell(_text(it.strip())),) for it in notes_of(report)])


def _check(check: Checked) -> tuple[str, ...]:
    where = ", ".join(filter(None, (check.step, check.place)))
    return (
        _cell(_outcome(check.passed, "Passed")),
        _cell(f"{_text(check.check)}<small>{_text(where)}</small>"),
        _cell(_text(check.found) + "".join(f"<pre>{_text(it)}</pre>" for it in check.examples)),
    )


def _outcome(good: bool, word: str) -> str:
    return f'<span class="passed">{word}</span>' if good else '<span class="failed">Failed</span>'


def _table(heading: str, header: Iterable[str], rows: Sequence[Iterable[str]]) -> list[str]:
    if not rows:
        return []
    lines = [f"<tr>{''.join(it)}</tr>" for it in ([f"<th>{it}</th>" for it in header], *rows) if it]
    return [f"<h3>{heading}</h3><table>", *lines, "</table>"]


def _cell(html: str) -> str:
    return f"<td>{html}</td>"


def _number(count: int) -> str:
    return f'<td class="number">{count:,}</td>'


def _text(text: str) -> str:
    text = printable(text)
    return escape(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}...")

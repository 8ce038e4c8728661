"""What the API gives back, and how that looks in a terminal and in a notebook."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import cached_property
from html import escape
from itertools import chain
from typing import Any, Generic, Self, TypeVar, overload

from rowlift.model.errors import RunError
from rowlift.model.secrets import printable
from rowlift.model.types import Row
from rowlift.runtime import report as runtime
from rowlift.runtime.summary import summary, verdict

Data = TypeVar("Data")
Entry = dict[str, Any]

_SHOWN_ROWS = 10
_LONGEST_CELL = 200
_brief = reprlib.Repr()
_brief.maxdict = _brief.maxlist = 12
_brief.maxstring = _brief.maxother = 60


class Report(runtime.Report, kw_only=True):
    """The account of a run.

    For each destination, read + added = written + filtered + rejected + merged.
    """

    def __repr__(self) -> str:
        return printable(summary(self, failed=bool(self.error)))

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


class Rejects(Sequence[Entry]):
    """The entries of a rejects file, each with the original `record` and its `position` from 0."""

    def __init__(self, count: int, entries: Callable[[], list[Entry]]) -> None:
        self._count, self._make = count, entries

    @cached_property
    def _entries(self) -> list[Entry]:
        return self._make()

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> Entry: ...

    @overload
    def __getitem__(self, index: slice) -> list[Entry]: ...

    def __getitem__(self, index: int | slice) -> Entry | list[Entry]:
        return self._entries[index]

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | Rejects) and self._entries == list(other)

    def __reduce__(self) -> tuple[Any, ...]:
        return Rejects, (self._count, self._entries.copy)

    def _table(self) -> _Table:
        rows = [
            (it["position"], it["step"], _errors(it), _brief.repr(it["record"]))
            for it in self[:_SHOWN_ROWS]
        ]
        title = f"{len(self):,} reject{'' if len(self) == 1 else 's'}"
        return _Table(title, ("position", "step", "errors", "record"), rows, len(self))

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()


def _errors(entry: Entry) -> str:
    def told(field: str | None, message: str) -> str:
        return message if message.startswith(field or "") else f"{field}: {message}"

    return "; ".join(told(it["field"], it["message"]) for it in entry["errors"])


class Result(Generic[Data]):
    def __init__(
        self, data: Data, rejects: Rejects, report: Report, destinations: dict[str, Data]
    ) -> None:
        self.data = data
        """The records that left the last step."""
        self.rejects = rejects
        self.report = report
        self.destinations = destinations
        """What each destination step would have delivered, by its name.

        For a destination of messages, that is a list of them.
        """

    def __repr__(self) -> str:
        return "\n".join(map(repr, [self.report, self.rejects] if self.rejects else [self.report]))

    def _repr_html_(self) -> str:
        return self.report._repr_html_() + (self.rejects._repr_html_() if self.rejects else "")


class Stream(Iterator[Row]):
    """The records that leave a run's last step. The run goes on only as they are taken."""

    def __init__(self, chunks: Generator[list[Row], None, None], report: Report) -> None:
        self._chunks, self._rows = chunks, chain.from_iterable(chunks)
        self.report = report
        """The account so far, which is whole once the last record has been taken."""

    def __next__(self) -> Row:
        return next(self._rows)

    def close(self) -> None:
        """Stop the run. Its other outputs are left as after any failure."""
        self._rows = chain()
        self._chunks.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Explanation:
    def __init__(self, report: runtime.Report) -> None:
        self.records = report.read
        """How many records the pipeline was tried on."""
        self.functions = [it for it in report.functions if it.kind != "schema"]
        self.schemas = [it for it in report.functions if it.kind == "schema"]
        rows = [
            (it.step, it.field or it.kind, *verdict(it).partition("\n")[::2])
            for it in report.functions
        ]
        rows += [(step, *how.partition(": ")[::2], "") for step, how in report.collected.items()]
        title = f"{report.pipeline}, tried on {report.read:,} of its records"
        self._table = _Table(title, ("step", "function", "runs", "at"), rows, len(rows))

    def __repr__(self) -> str:
        return self._table.text()

    def _repr_html_(self) -> str:
        return self._table.html()


class RunFailed(RunError):
    """The run stopped, and no output file was replaced."""

    report: Report
    rejects: Rejects | None
    """The rejects so far, from `apply`. After `run` they are in `report.rejects_file`."""

    def __str__(self) -> str:
        told = super().__str__()
        return f"{told}\n{self.report!r}" if self.report.reasons else told


class _Table:
    def __init__(
        self, title: str, header: Sequence[str], rows: Iterable[Sequence[object]], total: int
    ) -> None:
        self._title, self._header = printable(title), header
        texts = [[printable(str(cell)).replace("\n", r"\n") for cell in row] for row in rows]
        self._rows = [
            [it if len(it) <= _LONGEST_CELL else f"{it[:_LONGEST_CELL]}..." for it in row]
            for row in texts
        ]
        self._more = f"and {total - len(texts):,} more" if total > len(texts) else ""

    def text(self) -> str:
        rows = [self._header, *self._rows] if self._rows else []
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n  ".join(filter(None, (self._title, *lines, self._more)))

    def html(self) -> str:
        def line(tag: str, cells: Sequence[str]) -> str:
            # In <code>, a notebook does not typeset what stands between two dollar signs.
            inner = (
                f'<{tag} style="text-align:left"><code>{escape(it)}</code></{tag}>' for it in cells
            )
            return f"<tr>{''.join(inner)}</tr>"

        body = "".join(line("td", row) for row in self._rows)
        table = f"<table><thead>{line('th', self._header)}</thead><tbody>{body}</tbody></table>"
        more = f"<p>{self._more}</p>" if self._more else ""
        return f"<p><b>{escape(self._title)}</b></p>{table if body else ''}{more}"

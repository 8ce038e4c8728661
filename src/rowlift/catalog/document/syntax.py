"""YAML text to parser events, with syntax errors put in the terms of the person who typed it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scanner import Scanner

from rowlift.catalog.document.limits import DEEPEST, too_deep
from rowlift.model.credentials import masked_lines
from rowlift.model.errors import PipelineError, Place

_EXCERPT_WIDTH = 160
_CURLY_QUOTES = "“”„‘’‚"
_ODD_SPACES = "\u00a0\u2002\u2003\u2007\u2009\u202f\u3000"
_OLD_LINE_BREAKS = "\x85\u2028\u2029"
"""YAML 1.2 takes these characters as text, but the parser would fold them like line ends."""

_CURLY = "curly quotes do not quote text in YAML", "retype them as straight quotes: \" or '"
_ODD_SPACE = "this is a special space, which YAML reads as text", "retype it as an ordinary space"
_INDENTATION = (
    "this line does not line up with those above it",
    'indent the keys of one mapping equally, and likewise each "-" of one list',
)
_EXPLANATIONS = {
    "mapping values are not allowed": (
        "this colon cannot start a value here",
        'check the indentation of this line and the last. Text with ": " in it needs quotes, '
        'and code needs "code: |" above it',
    ),
    "could not find expected ':'": (
        'this line is not "key: value"',
        "put a colon and a space after the key, or indent the line if it continues the last",
    ),
    "expected <block end>": _INDENTATION,
    "expected '<document start>'": _INDENTATION,
    "sequence entries are not allowed": (
        "a list cannot start here",
        'start it on the next line, or put the "-" in quotes if it is text',
    ),
    "found unknown escape": (
        "a backslash starts an escape inside double quotes",
        "use single quotes, which keep backslashes",
    ),
    "expected ',' or": (
        "expected a comma or a closing bracket",
        "close the bracket, and put quotes around any value that has one of , : [ ] { } in it",
    ),
}
_EXPLANATIONS["expected escape sequence"] = _EXPLANATIONS["found unknown escape"]
_QUOTE_IT = "if this is text, put all of it in single quotes"


class Text:
    """A document's text, which gives the places in it."""

    def __init__(self, text: str, file: str) -> None:
        self.text = text.replace("\r\n", "\n").replace("\r", "\n")
        self.file = file
        self.lines = self.text.split("\n")
        self._shown = list(masked_lines(self.lines))

    def place(self, line: int, column: int, width: int = 1) -> Place:
        """The place at a line and a column that count from 0."""
        written = self._shown[line]
        if len(written) > _EXCERPT_WIDTH:
            start = max(column - _EXCERPT_WIDTH // 2, 0)
            written, column = written[start : start + _EXCERPT_WIDTH], column - start
        # One space for each tab keeps the marker under the right character.
        shown = written.replace("\t", " ").rstrip(" ")
        return Place(self.file, line + 1, column + 1, min(width, len(shown) - column), shown)

    def span(self, start: Any, end: Any) -> Place:
        width = end.column - start.column if end.line == start.line else _EXCERPT_WIDTH
        return self.place(start.line, start.column, width)

    def line_at(self, index: int) -> Place:
        """The place of a character's line, with no excerpt, since the line may not be printable."""
        return Place(self.file, self.text.count("\n", 0, index) + 1)


class _Scanner(Scanner):
    def scan_to_next_token(self) -> None:
        # The scanner's look-ahead is quadratic in the depth of brackets.
        if self.flow_level > DEEPEST:
            raise RecursionError
        super().scan_to_next_token()
        # YAML 1.2 allows tabs everywhere but in indentation; the library allows them nowhere.
        while self.reader.peek() == "\t" and (width := self._harmless_blanks()):
            self.reader.forward(width)
            super().scan_to_next_token()

    def _harmless_blanks(self) -> int:
        reader, width = self.reader, 0
        while reader.peek(width) in " \t":
            width += 1
        before = reader.buffer[reader.pointer - reader.column : reader.pointer]
        return width if before.strip(" -") or reader.peek(width) in "#\n\0" else 0


def events(source: Text) -> Iterator[Any]:
    for character in _OLD_LINE_BREAKS:
        if character in source.text:
            raise _unprintable(source, source.text.index(character))
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner = _Scanner
    mark = None
    try:
        for event in yaml.parse(source.text):
            mark = event.end_mark
            yield event
    except ReaderError as error:
        raise _unprintable(source, error.position) from None
    except MarkedYAMLError as error:
        raise _explain(source, error) from None
    except RecursionError:
        raise too_deep(source.line_at(mark.index if mark else 0)) from None
    # The parser raises these for an escape past U+10FFFF and for an unknown %YAML version.
    except (ValueError, OverflowError, AssertionError):
        place = source.line_at(mark.index if mark else 0)
        cause = "this is not valid YAML: an escape or a directive is out of range"
        raise PipelineError(cause, _QUOTE_IT, place) from None


def check_plain(text: str, place: Place) -> None:
    """Refuse what a word processor or a web page makes of quotes and spaces.

    YAML would take these as part of an unquoted value, and so silently mean something else.
    """
    if text.isascii():
        return
    if text[0] in _CURLY_QUOTES and (
        text[-1] in _CURLY_QUOTES or not any(quote in text[1:] for quote in _CURLY_QUOTES)
    ):
        raise PipelineError(*_CURLY, place)
    if re.search(f"(^-?|:)[{_ODD_SPACES}]|[{_ODD_SPACES}]$", text):
        raise PipelineError(*_ODD_SPACE, place)


def _unprintable(source: Text, index: int) -> PipelineError:
    code = ord(source.text[index])
    return PipelineError(
        f"the control character U+{code:04X} cannot stand in YAML",
        f'remove it, or write "\\u{code:04x}" in double quotes' if code else "save it as UTF-8",
        source.line_at(index),
    )


def _explain(source: Text, error: MarkedYAMLError) -> PipelineError:
    problem, context = error.problem or error.context or "", error.context or ""
    mark = error.problem_mark or error.context_mark
    at_end = mark.index >= len(source.text)
    if error.context_mark and (at_end or "simple key" in context or "separator" in problem):
        mark = error.context_mark
    line, column = mark.line, mark.column
    written = source.lines[line]
    place = source.place(line, column)

    if written.startswith("```"):
        return PipelineError("this is a Markdown fence, not YAML", "remove the ``` lines", place)
    if tab := _stray_tab(source, line, column):
        return PipelineError("a tab cannot stand here in YAML", "replace tabs with spaces", tab)
    if found := re.search(f"(^ *-?|:)([{_ODD_SPACES}])", written):
        return PipelineError(*_ODD_SPACE, source.place(line, found.start(2)))
    if found := re.search(f"[-:,[{{] *([{_CURLY_QUOTES}])", written):
        return PipelineError(*_CURLY, source.place(line, found.start(1)))
    if context == "while scanning a quoted scalar":
        return PipelineError("this quote is never closed", "add the closing quote", place)
    if at_end and "flow" in context:
        return PipelineError("this bracket is never closed", "add the closing bracket", place)
    if "<block end>" in problem and written[:column].strip():
        return PipelineError("the value has ended before this", _QUOTE_IT, place)
    for start, explanation in _EXPLANATIONS.items():
        if problem.startswith(start):
            return PipelineError(*explanation, place)
    return PipelineError(f"this is not valid YAML: {problem}", _QUOTE_IT, place)


def _stray_tab(source: Text, line: int, column: int) -> Place | None:
    """A tab before the error, on its line or on the blank lines above, which can end a block."""
    before = source.lines[line][: column + 1]
    while "\t" not in before:
        line -= 1
        if line < 0 or (before := source.lines[line]).strip():
            return None
    tab = before.index("\t")
    return source.place(line, tab) if not before[:tab].strip(" -") or tab >= column - 1 else None

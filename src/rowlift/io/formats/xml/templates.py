"""Reads records that are laid out like a chunk's first ones, with no tree.

The first records give a template: each element's attributes and children, in order, of which any
may be absent and some repeat. It becomes a regular expression, and a function that builds the
record from a match. A record that does not match is left to `records`, which defines the result.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any

from rowlift.io.formats.xml.markup import ATTRIBUTE, TOKEN
from rowlift.io.formats.xml.names import TEXT, local_name
from rowlift.io.formats.xml.records import as_record
from rowlift.model.errors import Invalid
from rowlift.model.types import Row

_MOST_NAMES, _MOST_DEPTH = 200, 8
_SPACE = r"[ \t\n]*+"
_ALLOWED = bytes([9, 10, 13, *range(32, 256)])
_OTHER_REFERENCE = re.compile(r"&(?!amp;|lt;|gt;|quot;|apos;)")


class _Unusual(Exception):
    """The text needs a full parser."""


class _Element:
    def __init__(self, name: str) -> None:
        self.name, self.repeats = name, False
        self.attributes: list[str] = []
        self.order: list[str] = []
        self.children: dict[str, _Element] = {}


def _merge(order: list[str], names: Iterable[str]) -> None:
    """Put each new name after the one that came before it."""
    at = 0
    for name in names:
        if name not in order:
            order.insert(at, name)
        at = order.index(name) + 1


def _learn(root: _Element, record: bytes, budget: count[int]) -> None:
    """Widen the template by a well-formed record. `root` stands for what holds it."""
    stack: list[tuple[_Element, list[str]]] = [(root, [])]
    for token in TOKEN.finditer(record):
        if token["start"]:
            (holder, seen), name = stack[-1], token["start"].decode()
            if name not in holder.children:
                if next(budget) > _MOST_NAMES or len(stack) > _MOST_DEPTH:
                    raise _Unusual
                holder.children[name] = _Element(name)
            element = holder.children[name]
            element.repeats |= name in seen
            seen.append(name)
            tag = record[token.start("markup") : token.end()]
            names = (it.decode() for it, _ in ATTRIBUTE.findall(tag))
            # An element that has one of these then fails to match, and so goes to the parser.
            _merge(element.attributes, (it for it in names if not re.search("^xmlns|:nil$", it)))
            stack.append((element, []))
        if token["end"] or token["empty"]:
            element, seen = stack.pop()
            _merge(element.order, seen)


def _unescaped(text: str) -> str:
    if text.count("&") == text.count("&amp;"):
        return text.replace("&amp;", "&")
    if _OTHER_REFERENCE.search(text):
        raise _Unusual
    text = text.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", '"')
    return text.replace("&apos;", "'").replace("&amp;", "&")


def _pattern(element: _Element, group: str, empty: str = "") -> str:
    """`group` opens each group that `_builder` reads: `(`, or `(?:` to match only.

    `empty` is matched last, if the element is a single tag.
    """
    parts = [f"<{(name := re.escape(element.name))}"]
    parts += (rf'(?:[ \t\n]+{re.escape(it)}="{group}[^"<\t\n]*+)"|)' for it in element.attributes)
    inside = f"{group}[^<]*+)"
    if element.order:
        inside += "".join(_child_pattern(element.children[it], group) for it in element.order)
    return "".join([*parts, f"{_SPACE}(?:>{inside}</{name}>|/>{empty})"])


def _child_pattern(child: _Element, group: str) -> str:
    if child.repeats:
        return f"{group}(?:{_pattern(child, '(?:')}{_SPACE})*)"
    return f"(?:{_pattern(child, group, f'{group})')}{_SPACE}|)"


def _statements(
    element: _Element, groups: count[int], names: dict[str, Any], target: str | None = None
) -> list[str]:
    """Code that finds the element's value from the groups `g0`, `g1` and so on.

    It sets `target` if the element is there. With no target, it returns the value.
    """
    fields = ["@" + local_name(it) for it in element.attributes]
    if len({*fields, *map(local_name, element.order)}) < len(fields) + len(element.order):
        raise _Unusual
    found = [f"g{next(groups)}" for _ in fields]
    text, row = f"g{(number := next(groups))}", f"row{number}"
    plain = f"(unescaped({text}) if '&' in {text} else {text})"
    give = f"{target} =" if target else "return"

    def is_there() -> str:
        return f"{text} is not None or g{next(groups)} is not None" if target else "True"

    if not (fields or element.order):
        return [f"if {text}: {give} {plain}", f"elif {is_there()}: {give} None"]
    code = [f"{row} = {{}}"]
    for field, it in zip(fields, found, strict=True):
        code += [
            f"if {it} is not None: {row}[{field!r}] = unescaped({it}) if '&' in {it} else {it}"
        ]
    code += [f"own{number} = len({row})"]
    for child in map(element.children.__getitem__, element.order):
        place = f"{row}[{local_name(child.name)!r}]"
        if child.repeats:
            it = f"g{next(groups)}"
            pattern, names[f"build_{it}"] = _builder(child)
            names[f"each_{it}"] = pattern.finditer if pattern.groups > 1 else pattern.findall
            values = f"list(map(build_{it}, each_{it}({it})))"
            if pattern.groups == 1:
                values = f"[unescaped(it) if '&' in it else it or None for it in each_{it}({it})]"
            code += [f"if {it}:", f" value = {values}"]
            code += [f" {place} = value if len(value) > 1 else value[0]"]
        else:
            code += _statements(child, groups, names, place)
    code += [
        f"value = {row} or None",
        f"if {text} and len({row}) == own{number}:",
        f" value = {row} | {{{TEXT!r}: {plain}}} if {row} else {plain}",
        f"elif {text} and {text}.strip(' \\t\\n'): raise Unusual",
        f"{give} value",
    ]
    return [f"if {is_there()}:", *(f" {line}" for line in code)]


def _builder(element: _Element) -> tuple[re.Pattern[str], Callable[[re.Match[str]], Any]]:
    pattern = re.compile(_SPACE + _pattern(element, "("))
    names: dict[str, Any] = {"unescaped": _unescaped, "Unusual": _Unusual}
    groups = "".join(f"g{number}," for number in range(pattern.groups))
    body = [f"{groups} = found.groups()", *_statements(element, count(), names)]
    exec("def build(found):\n" + "".join(f" {line}\n" for line in body), names)
    return pattern, names["build"]


class Template:
    def __init__(self, element: _Element) -> None:
        self._end = f"</{element.name}>"
        self._pattern, self._build = _builder(element)

    @classmethod
    def of(cls, records: Iterable[bytes], nesting: int) -> Template | None:
        """The template of some well-formed records, if they are plain enough to have one."""
        root, budget = _Element(""), count()
        try:
            for record in records:
                _learn(root, record, budget)
            (element,) = root.children.values()
            return cls(element) if nesting > 2 * _MOST_DEPTH else None
        except (_Unusual, ValueError):
            return None

    def records(self, run: bytes, parse: Callable[[bytes], list[Row]]) -> list[Row]:
        """The records of a run. `parse` reads any that do not match, and may raise Invalid."""
        try:
            if run.translate(None, _ALLOWED) or (b"]" in run and b"]]>" in run):
                raise _Unusual
            text = run.decode()
            if "\ufffe" in text or "\uffff" in text:
                raise _Unusual
            if "\r" in text:
                text = text.replace("\r\n", "\n").replace("\r", "\n")
            return self._matched(text, parse)
        except (_Unusual, UnicodeError, Invalid):
            return parse(run)

    def _matched(self, text: str, parse: Callable[[bytes], list[Row]]) -> list[Row]:
        rows, at, match, build = [], 0, self._pattern.match, self._build
        while at < len(text):
            try:
                if not (found := match(text, at)):
                    raise _Unusual
                rows.append(as_record(build(found)))
                at = found.end()
            except _Unusual:
                end = text.find(self._end, at)
                start, at = at, end + len(self._end) if end >= 0 else len(text)
                rows += parse(text[start:at].encode())
        return rows

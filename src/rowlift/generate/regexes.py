"""Text that matches a regular expression."""

from __future__ import annotations

import re
import string
import warnings
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from rowlift.generate.patterns import Pattern, either, repeated, sequence, words
from rowlift.model.regex_trees import UNBOUNDED, parse

_PRINTABLE = "".join(map(chr, range(32, 127)))
_CATEGORIES = {
    "DIGIT": string.digits,
    "WORD": f"{string.ascii_letters}{string.digits}_",
    "SPACE": " ",
}
_JAVA_CLASSES = {
    **dict.fromkeys(("Alpha", "L"), "A-Za-z"),
    **dict.fromkeys(("Upper", "Lu"), "A-Z"),
    **dict.fromkeys(("Lower", "Ll"), "a-z"),
    **dict.fromkeys(("Digit", "N", "Nd"), "0-9"),
    **dict.fromkeys(("Space", "Blank"), " "),
    "Alnum": "A-Za-z0-9",
    "XDigit": "0-9A-Fa-f",
    "Punct": re.escape(string.punctuation),
}
_JAVA_TOKEN = re.compile(r"(?s)\\Q(.*?)(?:\\E|$)|\\[pP](\{\w*\}|\w)|\(\?<(?=\w)|\\.|&&|\[\^?\]?|\]")
_OPEN_ENDED = 5
"""The most repeats for `*` and `+`."""
_SURROGATES = range(0xD800, 0xE000)
_REFUSED = {
    "AT": "an anchor or a word boundary inside it",
    "ASSERT": "a lookaround",
    "ASSERT_NOT": "a lookaround",
    "GROUPREF": "a back-reference",
}


def from_regex(regex: str, reach: int = 0) -> Pattern:
    """The pattern for a regular expression. Raises ValueError, saying what is wrong.

    `*` and `+` may repeat `reach` more times than usual, so that a text can be that long.
    """
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            parsed = parse(_from_java(regex))
        if parsed.state.flags & re.IGNORECASE:
            raise ValueError("has the flag i, which is not supported")
        pattern = _sequence(list(parsed), reach, True, True)
    except re.error as error:
        raise ValueError(f"cannot be read: {error.msg}") from None
    except (OverflowError, RecursionError):
        raise ValueError("repeats too often, or is nested too deeply") from None
    is_counter = re.fullmatch(r"\^?[\w -]*(\[0-9\]|\\d)\{\d+\}\$?", regex)
    return replace(pattern, ordered=bool(is_counter))


def _from_java(regex: str) -> str:
    """Translate to Python's syntax, which would take a nested class for plain characters."""
    in_class = False

    def token(found: re.Match[str]) -> str:
        nonlocal in_class
        if found[1] is not None:
            return re.escape(found[1])
        if found[2]:
            if found[0][1] == "P" or not (letters := _JAVA_CLASSES.get(found[2].strip("{}"))):
                raise ValueError(f"has Java's class {found[0]}, which is not supported")
            return letters if in_class else f"[{letters}]"
        if in_class and found[0][0] in "[&":
            raise ValueError("has && or [ inside a class, which is not supported")
        in_class = found[0][0] == "[" or (in_class and found[0] != "]")
        return "(?P<" if found[0] == "(?<" and not in_class else found[0]

    return _JAVA_TOKEN.sub(token, regex)


def _sequence(items: list[Any], reach: int, first: bool = False, last: bool = False) -> Pattern:
    """`first` and `last` say whether the items touch the text's ends, where anchors are skipped."""
    names = [str(operand) if str(operation) == "AT" else "" for operation, operand in items]
    start = int(first and bool(items) and names[0].startswith("AT_BEGINNING"))
    stop = len(items) - (last and bool(items) and names[-1].startswith("AT_END"))
    return sequence(
        [
            _item(items[at], reach, first and at == start, last and at == stop - 1)
            for at in range(start, stop)
        ]
    )


def _item(item: tuple[Any, Any], reach: int, first: bool, last: bool) -> Pattern:
    name, operand = str(item[0]), item[1]
    if name == "BRANCH":
        return either([_sequence(list(branch), reach, first, last) for branch in operand[1]])
    if name == "SUBPATTERN" and not operand[1] & re.IGNORECASE:
        return _sequence(list(operand[3]), reach, first, last)
    if name in ("MAX_REPEAT", "MIN_REPEAT"):
        least, most, inner = operand
        most = max(_OPEN_ENDED, least + _OPEN_ENDED - 1) + reach if most == UNBOUNDED else most
        return repeated(_sequence(list(inner), reach), least, int(most))
    if name not in _SETS:
        what = _REFUSED.get(name, "a flag, a condition or a possessive part")
        raise ValueError(f"has {what}, which is not supported")
    if not (letters := [it for it in _SETS[name](operand) if ord(it) not in _SURROGATES]):
        raise ValueError("has a class that leaves no printable character")
    return words(letters)


def _others(letters: str) -> str:
    return "".join(sorted(set(_PRINTABLE).difference(letters)))


def _category(category: Any) -> str:
    letters = _CATEGORIES[str(category).rpartition("_")[2]]
    return _others(letters) if "_NOT_" in str(category) else letters


def _class(members: list[Any]) -> str:
    letters = "".join(_SETS[str(operation)](operand) for operation, operand in members)
    return _others(letters) if str(members[0][0]) == "NEGATE" else letters


_SETS: dict[str, Callable[[Any], str]] = {
    "LITERAL": chr,
    "NOT_LITERAL": lambda code: _others(chr(code)),
    "ANY": lambda _: _PRINTABLE,
    "RANGE": lambda ends: "".join(map(chr, range(ends[0], ends[1] + 1))),
    "CATEGORY": _category,
    "NEGATE": lambda _: "",
    "IN": _class,
}

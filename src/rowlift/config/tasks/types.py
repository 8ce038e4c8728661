"""SQL-style types, such as `decimal(8,2)` and `array<struct<a: int>>`."""

from __future__ import annotations

import re
from collections import deque

from msgspec.structs import replace

from rowlift.catalog.document import quoted, suggest
from rowlift.model.errors import PipelineError, Place
from rowlift.model.tasks import SPARK_NAMES
from rowlift.model.types import Type

_NAMES = (
    *("string", "byte", "short", "int", "long", "float", "double", "decimal", "boolean"),
    *("date", "timestamp", "binary", "array", "map", "struct"),
)
_KINDS = {
    **{name: kind for kind, name in SPARK_NAMES.items()},
    **dict.fromkeys(("varchar", "char"), "string"),
    **dict.fromkeys(("numeric", "dec"), "decimal"),
    "tinyint": "byte",
    "smallint": "short",
    "integer": "int",
    "bigint": "long",
    "real": "float",
}
"""The kind for each type name that is not itself the name of a kind."""
_NESTED = ("array", "map", "record")
_DEEPEST = 32


def parse_type(text: str, place: Place | None = None) -> Type:
    parser = _Parser(text, place)
    kind = parser.type(0)
    if parser.tokens:
        raise parser.misread()
    return kind


class _Parser:
    def __init__(self, text: str, place: Place | None) -> None:
        self._text, self._place = text, place
        self.tokens: deque[str] = deque(re.findall(r"`[^`]+`|\w+|\S", text))

    def misread(self) -> PipelineError:
        fix = "write it like decimal(8,2), array<string>, map<string,int> or struct<a: int>"
        if self._text.count("(") > self._text.count(")") or self._text.startswith("map<"):
            fix += ", and in quotes inside { }"
        return PipelineError(f"cannot read the type {quoted(self._text)}", fix, self._place)

    def _takes(self, sign: str) -> bool:
        return bool(self.tokens and self.tokens[0] == sign and self.tokens.popleft())

    def _next(self, pattern: str) -> str:
        if not (self.tokens and re.fullmatch(pattern, self.tokens[0])):
            raise self.misread()
        return self.tokens.popleft()

    def type(self, depth: int) -> Type:
        name = self._next(r"\w+").lower().removesuffix("type")
        kind = _KINDS.get(name, name)
        if name not in (*_NAMES, *_KINDS):
            raise PipelineError(
                f"there is no type {quoted(name)}", suggest(name, _NAMES), self._place
            )
        if depth > _DEEPEST:
            cause = f"a type may be {_DEEPEST} levels deep at most"
            raise PipelineError(cause, "flatten it", self._place)
        if kind in ("decimal", "string") and self._takes("("):
            precision = int(self._next("[0-9]{1,9}"))
            scale = int(self._next("[0-9]{1,9}")) if self._takes(",") else 0
            self._next(r"\)")
            return Type(kind, precision=precision, scale=scale) if kind == "decimal" else Type(kind)
        if kind not in _NESTED:
            return Type(kind, precision=10, is_bare=True) if kind == "decimal" else Type(kind)
        plain = Type(kind, item=None if kind == "record" else Type("string"))
        if not self._takes("<") or self._takes(">"):
            return replace(plain, key=Type("string") if kind == "map" else None)
        found = self._contents(kind, depth + 1)
        self._next(">")
        return found

    def _contents(self, kind: str, depth: int) -> Type:
        if kind == "array":
            return Type(kind, item=self.type(depth))
        if kind == "map":
            if (key := self.type(depth)).kind in _NESTED:
                cause = "the keys of a map must be scalars"
                raise PipelineError(cause, "use an array of structs", self._place)
            self._next(",")
            return Type(kind, key=key, item=self.type(depth))
        fields: list[tuple[str, Type]] = []
        while not fields or self._takes(","):
            name = self._next(r"`.+`|\w+").strip("`")
            self._takes(":")
            fields.append((name, self.type(depth)))
        return Type(kind, fields=tuple(fields))

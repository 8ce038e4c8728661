"""SQL-style types, such as `decimal(8,2)` and `array<struct<a: int>>`."""

from __future__ import annotations

import re
from collections import deque

from msgspec.structs import replace

from rowlift.catalog.document import quoted, suggest
from rowlift.model.errors import PipelineError, Place
from rowlift.model.tasks import DataType, FieldSpec

_KINDS = (
    *("string", "byte", "short", "int", "long", "float", "double", "decimal", "boolean"),
    *("date", "timestamp", "binary", "array", "map", "struct"),
)
_SYNONYMS = {
    **dict.fromkeys(("varchar", "char"), "string"),
    **dict.fromkeys(("numeric", "dec"), "decimal"),
    "tinyint": "byte",
    "smallint": "short",
    "integer": "int",
    "bigint": "long",
    "real": "float",
}
_DEEPEST = 32


def parse_type(text: str, place: Place | None = None) -> DataType:
    parser = _Parser(text, place)
    kind = parser.type(0)
    if parser.tokens:
        raise parser.misread()
    return kind


def with_members(kind: DataType, fields: tuple[FieldSpec, ...]) -> DataType:
    """The type of a field that has `fields`, which replace whatever its text said it holds."""
    if kind.item:
        return replace(kind, item=with_members(kind.item, fields))
    return DataType("struct", fields=fields)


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

    def type(self, depth: int) -> DataType:
        name = self._next(r"\w+").lower()
        if (kind := _SYNONYMS.get(name, name)) not in _KINDS:
            raise PipelineError(
                f"there is no type {quoted(name)}", suggest(name, _KINDS), self._place
            )
        if depth > _DEEPEST:
            cause = f"a type may be {_DEEPEST} levels deep at most"
            raise PipelineError(cause, "flatten it", self._place)
        if kind in ("decimal", "string") and self._takes("("):
            precision = int(self._next("[0-9]{1,9}"))
            scale = int(self._next("[0-9]{1,9}")) if self._takes(",") else 0
            self._next(r"\)")
            return DataType(kind, precision, scale) if kind == "decimal" else DataType()
        if kind not in ("array", "map", "struct"):
            return DataType(kind, is_bare=kind == "decimal")
        plain = DataType(kind, item=None if kind == "struct" else DataType())
        if not self._takes("<") or self._takes(">"):
            return replace(plain, key=DataType() if kind == "map" else None)
        found = self._contents(kind, depth + 1)
        self._next(">")
        return found

    def _contents(self, kind: str, depth: int) -> DataType:
        if kind == "array":
            return DataType(kind, item=self.type(depth))
        if kind == "map":
            if (key := self.type(depth)).kind in ("array", "map", "struct"):
                cause = "the keys of a map must be scalars"
                raise PipelineError(cause, "use an array of structs", self._place)
            self._next(",")
            return DataType(kind, key=key, item=self.type(depth))
        fields: list[FieldSpec] = []
        while not fields or self._takes(","):
            name = self._next(r"`.+`|\w+").strip("`")
            self._takes(":")
            fields.append(FieldSpec(name, self.type(depth), place=self._place))
        return DataType(kind, fields=tuple(fields))

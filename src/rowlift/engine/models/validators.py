"""Validates a record with pydantic, and gives its values back as plain data."""

from __future__ import annotations

import dataclasses
import sys
from collections import deque
from collections.abc import Callable, Iterator
from enum import Enum
from functools import lru_cache
from typing import Any, Literal

from pydantic import BaseModel, Secret, SecretBytes, SecretStr, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from rowlift.catalog.signatures import signature_of
from rowlift.engine.user_modules import is_users
from rowlift.model.errors import Invalid, Problem
from rowlift.model.functions import Loaded
from rowlift.model.paths import spell
from rowlift.model.types import IMMUTABLE, Row

_SCALARS: Any = tuple(IMMUTABLE)
_CODES = {
    "missing": "required",
    "extra_forbidden": "extra_fields",
    "value_error": "rule",
    "assertion_error": "rule",
}
"""pydantic's names for errors that schemas have a code for. Any other keeps its name."""


@dataclasses.dataclass(frozen=True)
class Validator:
    cls: type
    names: dict[str, str]
    """The name of the field for each alias."""
    blank: frozenset[str]
    """The keys under which a null means the default."""
    extra: Literal["allow"] | None
    """Set unless a class has a say on extra fields, so that nested ones are not lost."""
    keeps: bool
    """Whether the record's undeclared fields stay."""

    def functions(self) -> tuple[Callable[[Row], Row], Callable[[Row], bool]]:
        """A transformer, and a rule that finds the same problems."""
        validated = self._validated
        return lambda row: validated(row), lambda row: validated(row) is not None

    def keeps_state(self) -> bool:
        """The analysis cannot see through pydantic, so it is given the validators themselves."""
        from rowlift.engine.analysis import analyse

        found = dict.fromkeys(_functions_in(adapter_of(self.cls).core_schema))
        takes_info = {it: len(signature_of(it).positional) > 1 for it in found}
        pairs = [(Loaded(it), "field" if takes_info[it] else "filter") for it in found]
        return any(it.kind == "stateful" for it in analyse(pairs))  # type: ignore[arg-type]

    def _validated(self, row: Row) -> Row:
        given = {key: it for key, it in row.items() if it is not None or key not in self.blank}
        try:
            made = adapter_of(self.cls).validate_python(given, by_name=True, extra=self.extra)
        except ValidationError as error:
            raise Invalid(*self._problems(error)) from None
        new: Row = _plain(made)
        keeps, names = self.keeps and not self.extra, self.names
        old = {names.get(key, key): it for key, it in row.items()}
        return {key: it for key, it in old.items() if keeps or key in new} | new

    def _problems(self, error: ValidationError) -> Iterator[Problem]:
        for found in error.errors(include_url=False, include_input=False):
            trail = [self.names.get(it, it) for it in found["loc"][:1]] + [*found["loc"][1:]]  # type: ignore[arg-type]
            field = spell(tuple(trail)) or None
            if isinstance(own := found.get("ctx", {}).get("error"), Invalid):
                yield from own.under(field)
                continue
            told = found["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ")
            code = _CODES.get(found["type"], found["type"])
            yield Problem(field, code, f"{field}: {told}" if field else told)


@lru_cache(maxsize=32)
def adapter_of(cls: type) -> TypeAdapter[Any]:
    return TypeAdapter(cls)


def _functions_in(schema: Any) -> Iterator[Callable[..., Any]]:
    """The user's functions that a core schema calls."""
    if isinstance(schema, dict):
        hooks = ("__post_init__", "model_post_init", "__init__")
        own = [getattr(schema.get("cls"), name, None) for name in hooks]
        for it in *own, schema.get("function"), schema.get("default_factory"):
            module = getattr(it, "__module__", None)
            if callable(it) and (module == "__main__" or is_users(sys.modules.get(module or ""))):
                yield it
        schema = [it for key, it in schema.items() if key not in ("default", "serialization")]
    for part in schema if isinstance(schema, list | tuple) else ():
        yield from _functions_in(part)


def _plain(value: Any) -> Any:
    """Unlike `model_dump`, this hides and leaves out nothing."""
    if type(value) in IMMUTABLE:
        return value
    if isinstance(value, Enum):
        return _plain(value.value)
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, BaseModel):
        if value.__pydantic_root_model__:
            return _plain(vars(value)["root"])
        value = {name: getattr(value, name) for name in value.__pydantic_fields__} | (
            value.__pydantic_extra__ or {}
        )
    elif dataclasses.is_dataclass(value):
        own = {it.name: getattr(value, it.name, None) for it in dataclasses.fields(value)}
        value = own | getattr(value, "__dict__", {})
    if isinstance(value, dict):
        return {_plain(key): _plain(it) for key, it in value.items()}
    if isinstance(value, list | tuple | deque):
        return list(map(_plain, value))
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=repr)
    if isinstance(value, Secret | SecretStr | SecretBytes):
        return _plain(value.get_secret_value())
    return to_jsonable_python(value, fallback=str)

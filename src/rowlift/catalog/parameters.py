"""Parameters: how an entry declares them, and how a pipeline's are checked against that."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum
from typing import Any, get_args

from msgspec import Struct

from rowlift.catalog.values import Unset, ValueType, value_type
from rowlift.model.errors import nearest


class IfUnset(Enum):
    """What happens when a parameter with no default is left out."""

    REQUIRED = "required"
    IDLE = "required, except in a DataCater file"
    ABSENT = "optional"


REQUIRED, IDLE, ABSENT = IfUnset


class Default(Struct, frozen=True):
    value: Any


class Parameter(Struct, frozen=True):
    name: str
    type: ValueType
    description: str
    default: Default | IfUnset = REQUIRED
    annotation: Any = Any


class BadParameter(ValueError):
    """Raised by checks and set-up. Whoever calls them adds the entry's name and the place."""

    def __init__(self, name: str | None, cause: str, fix: str = "") -> None:
        super().__init__(cause)
        self.name, self.cause, self.fix = name, cause, fix


def parameters_of(config: type) -> tuple[Parameter, ...]:
    """Read a TypedDict whose keys are `Annotated[type, description, default?, ValueType?]`."""
    parameters = []
    for name, hint in config.__annotations__.items():
        annotation, description, *notes = get_args(hint)
        own = next((note for note in notes if isinstance(note, ValueType)), None)
        default = next((note for note in notes if isinstance(note, Default | IfUnset)), REQUIRED)
        kind = own or value_type(annotation)
        parameters.append(Parameter(name, kind, description, default, annotation))
    return tuple(parameters)


def check_names(declared: tuple[Parameter, ...], given: Mapping[str, Any]) -> None:
    known = [parameter.name for parameter in declared]
    for name in given:
        if name not in known:
            if close := nearest(str(name), known):
                fix = f'rename it to "{close}"'
            else:
                fix = f"use {', '.join(known)}" if known else "remove it"
            raise BadParameter(name, f'has no parameter "{name}"', fix)


def convert(
    declared: tuple[Parameter, ...], given: Mapping[str, Any], *, may_idle: bool = True
) -> dict[str, Any] | None:
    """The given values in their types, with defaults. None if the entry has nothing to do."""
    config = dict(given)
    idle = False
    for parameter in declared:
        name, default = parameter.name, parameter.default
        try:
            if name not in given:
                raise Unset
            config[name] = parameter.type.read(given[name])
        except Unset:
            if isinstance(default, Default):
                config[name] = default.value
            elif default is REQUIRED or (default is IDLE and not may_idle):
                fix = f"set {name} to {parameter.type.label}"
                raise BadParameter(name, f'needs the parameter "{name}"', fix) from None
            else:
                config.pop(name, None)
                idle = idle or default is IDLE
        except BadParameter:
            raise
        except ValueError as error:
            unquoted = isinstance(given[name], int | float) and str(error) == "must be text"
            fix = "put the value in quotes" if unquoted else ""
            raise BadParameter(name, f'cannot use this "{name}": it {error}', fix) from None
    return None if idle else config

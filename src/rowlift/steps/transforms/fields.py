"""Adding, filling, renaming and removing fields."""

from typing import Annotated, Any, TypedDict

from rowlift.catalog.declaration import Example, Rejected, declare
from rowlift.catalog.parameters import Default
from rowlift.catalog.values import Word
from rowlift.model.errors import Invalid
from rowlift.model.rows import snapshot
from rowlift.model.types import Row
from rowlift.steps.transforms.common import absent


class Constant(TypedDict):
    value: Annotated[Any, "The new value, as written."]


def replace_constant(value: Any, row: Row, config: Constant) -> Any:
    """Replace any value with a constant."""
    return snapshot(config["value"])


class Fallback(TypedDict):
    value: Annotated[Any, "What stands in for null."]
    blank: Annotated[bool, "Whether it also replaces empty or all-space text.", Default(False)]


def default(value: Any, row: Row, config: Fallback) -> Any:
    """Replace null with a constant. With `new: true` it fills an absent field too."""
    if value is None or (config["blank"] and isinstance(value, str) and value.strip() == ""):
        return snapshot(config["value"])
    return value


class NewField(TypedDict):
    defaultValue: Annotated[Any, "The value, as written.", Default(None)]


def new_field(row: Row, key: str, config: NewField) -> None:
    """Add the field. A record that already has it keeps its own value."""
    if key not in row:
        row[key] = snapshot(config["defaultValue"])


def drop_field(row: Row, key: str) -> None:
    """Remove the field, if the record has it."""
    row.pop(key, None)


class Rename(TypedDict):
    newFieldName: Annotated[Word, "The new name."]


def rename_field(row: Row, key: str, config: Rename) -> None:
    """Move the value to a new name, placed last. A record that has that name is rejected.

    A nested field stays in its object, so the new name of `customer.mail` is `email`, not a path.
    """
    name = config["newFieldName"]
    if key not in row:
        raise absent(key)
    if name != key:
        if name in row:
            raise Invalid.because("duplicate_field", f'the record already has a field "{name}"')
        row[name] = row.pop(key)


ENTRIES = [
    declare(
        "replace-constant",
        "field",
        replace_constant,
        Example("Blank out a value", "Ada", {"value": "redacted"}, "redacted"),
        conceals=True,
    ),
    declare(
        "default",
        "field",
        default,
        Example("Null", None, {"value": "unknown"}, "unknown"),
        Example("Zero is a value", 0, {"value": 1}, 0),
        Example("Blank text", " ", {"value": "unknown", "blank": True}, "unknown"),
    ),
    declare(
        "new-field",
        "field",
        new_field,
        Example("Add the field `a`", {"b": 2}, {"defaultValue": 0}, {"b": 2, "a": 0}),
        Example("`a` is already there", {"a": 1}, {"defaultValue": 0}, {"a": 1}),
        edits=True,
    ),
    declare(
        "drop-field",
        "field",
        drop_field,
        Example("Remove the field `a`", {"a": 1, "b": 2}, gives={"b": 2}),
        edits=True,
        conceals=True,
    ),
    declare(
        "rename-field",
        "field",
        rename_field,
        Example("Rename the field `a`", {"a": 1, "b": 2}, {"newFieldName": "c"}, {"b": 2, "c": 1}),
        Example(
            "The name is taken",
            {"a": 1, "b": 2},
            {"newFieldName": "b"},
            Rejected("duplicate_field"),
        ),
        edits=True,
    ),
]

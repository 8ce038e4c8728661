"""Reshaping whole records."""

from typing import Annotated, Any, Literal, TypedDict

from rowlift.catalog.declaration import Example, Rejected, declare
from rowlift.catalog.parameters import BadParameter, Default
from rowlift.catalog.values import FieldName, Word
from rowlift.model.errors import Invalid
from rowlift.model.paths import Trail, find, only, split_path
from rowlift.model.rows import snapshot
from rowlift.model.types import Row
from rowlift.steps.transforms.common import absent, choice_with_null, wrong_type


class Select(TypedDict):
    fields: Annotated[tuple[FieldName, ...], "The fields, in the order wanted."]
    others: Annotated[
        Literal["drop", "keep"], "Whether the other fields go, or follow these.", Default("drop")
    ]
    missing: Annotated[
        str,
        "What an absent field gives: a null, nothing, or a reject.",
        Default("reject"),
        choice_with_null("skip", "reject"),
    ]


def select(row: Row, config: Select) -> Row:
    """Keep some fields, or put them first, in the order given.

    A nested field stays nested: `cust.id` gives a `cust` that holds only its `id`.
    """
    selected: Row = {}
    for name in config["fields"]:
        if name in row:
            selected[name] = row[name]
        elif config["missing"] == "null":
            selected[name] = None
        elif config["missing"] == "reject":
            raise absent(name)
    return {**selected, **row} if config["others"] == "keep" else selected


def _select_paths(row: Row, config: Select) -> Row:
    if all(name in row for name in config["fields"]):
        return select(row, config)
    row, fills = dict(row), config["missing"] == "null"
    trails: list[Trail] = []
    for name in config["fields"]:
        path = split_path(name)
        # Beside columns such as `cust.name`, an absent `cust.id` is one more column.
        is_column = path[0] not in row and _has_columns_under(row, path[0])
        if name in row or (is_column and not find(row, path).slots):
            path = (name,)
        found = find(row, path, create=fills)
        if config["missing"] == "reject" and (found.gaps or not (found.slots or found.ends)):
            raise absent(name)
        for holder, key, trail in found.slots:
            if isinstance(holder, dict):
                holder.setdefault(key)
            trails.append(trail)
        trails += found.ends
    selected: Row = only(row, trails)
    return {**selected, **row} if config["others"] == "keep" else selected


def _has_columns_under(row: Row, root: str | None) -> bool:
    return any(str(key).startswith(f"{root}.") for key in row)


def _drops_others(parameters: dict[str, Any]) -> bool:
    return parameters.get("others") != "keep"


class Flatten(TypedDict):
    separator: Annotated[Word, "What joins the parts of a name.", Default(".")]


def _flatten_into(flat: Row, record: Row, prefix: str, separator: str) -> None:
    for key, value in record.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict) and value:
            _flatten_into(flat, value, name + separator, separator)
        elif name in flat:
            raise Invalid.because("duplicate_field", f'two fields would be named "{name}"')
        else:
            flat[name] = value


def flatten(row: Row, config: Flatten) -> Row:
    """Bring the fields of nested records to the top. Lists and empty records stay as they are."""
    flat: Row = {}
    _flatten_into(flat, row, "", config["separator"])
    return flat


class Explode(TypedDict):
    field: Annotated[FieldName, "The list. A record without the field is left alone."]
    empty: Annotated[
        Literal["keep", "drop"],
        "Whether a null or an empty list gives one record with a null, or counts as filtered.",
        Default("keep"),
    ]


def explode(row: Row, config: Explode) -> Row | list[Row]:
    """Give one record for each item of a list."""
    name = config["field"]
    if name not in row:
        return row
    items: Any = row[name]
    if items is not None and not isinstance(items, list):
        raise wrong_type(items, f'a list in "{name}"')
    rest = {**row, name: None}
    if not items:
        return rest if config["empty"] == "keep" else []
    return [{**snapshot(rest), name: item} for item in items]


def _explode_path(row: Row, config: Explode) -> Row | list[Row]:
    name, rest = config["field"], dict(row)
    slots = [] if name in row else find(rest, split_path(name), copy=True).slots
    if not slots:
        return explode(row, config)
    holder, key, _ = slots[0]

    def holding(item: Row) -> Row:
        holder[key] = item[name]
        return snapshot(rest)

    exploded = explode({name: holder[key]}, config)
    return holding(exploded) if isinstance(exploded, dict) else list(map(holding, exploded))


def _one_list(config: Explode) -> None:
    outer, brackets, inner = config["field"].partition("[]")
    if brackets:
        fix = f'explode "{outer}" first, and then "{outer}{inner}"' if inner else f'write "{outer}"'
        raise BadParameter("field", "takes one list, not the elements of a list", fix)


ENTRIES = [
    declare(
        "select",
        "record",
        select,
        Example("Two fields", {"a": 1, "b": 2, "c": 3}, {"fields": ["c", "a"]}, {"c": 3, "a": 1}),
        Example(
            "Move a field to the front",
            {"a": 1, "b": 2},
            {"fields": ["b"], "others": "keep"},
            {"b": 2, "a": 1},
        ),
        Example("A field is absent", {"a": 1}, {"fields": ["b"]}, Rejected("missing_field")),
        on_paths=_select_paths,
        drops_others=_drops_others,
        optional=True,
    ),
    declare(
        "flatten",
        "record",
        flatten,
        Example("Two levels", {"a": {"b": {"c": 1}}, "d": [2]}, gives={"a.b.c": 1, "d": [2]}),
        Example("Two names clash", {"a": {"b": 1}, "a.b": 2}, gives=Rejected("duplicate_field")),
    ),
    declare(
        "explode",
        "record",
        explode,
        Example(
            "Two items",
            {"id": 1, "tag": ["x", "y"]},
            {"field": "tag"},
            [{"id": 1, "tag": "x"}, {"id": 1, "tag": "y"}],
        ),
        Example("No items", {"id": 1, "tag": []}, {"field": "tag"}, {"id": 1, "tag": None}),
        check=_one_list,
        on_paths=_explode_path,
    ),
]

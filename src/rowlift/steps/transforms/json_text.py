"""Changing JSON that a field holds as text."""

from typing import Annotated, Any, TypedDict

from rowlift.catalog.declaration import Example, Rejected, declare
from rowlift.catalog.parameters import IDLE
from rowlift.catalog.values import Word
from rowlift.model.errors import Invalid
from rowlift.model.types import Row
from rowlift.steps.transforms.common import only_null


class RenameKey(TypedDict):
    oldKeyName: Annotated[Word, "The whole key to rename.", IDLE]
    newKeyName: Annotated[Word, "Its new name.", IDLE]


def _codec(config: RenameKey) -> dict[str, Any]:
    import json

    # Numbers stay as their digits, in bytes, and objects as their pairs, so that nothing is lost.
    digits = str.encode
    decoder = json.JSONDecoder(parse_float=digits, parse_int=digits, object_pairs_hook=tuple)
    return {**config, "decode": decoder.decode, "encode": json.dumps}


def _renamed(node: Any, config: dict[str, Any]) -> str:
    if isinstance(node, bytes):
        return node.decode()
    if isinstance(node, list):
        return "[" + ", ".join(_renamed(item, config) for item in node) + "]"
    if not isinstance(node, tuple):
        return str(config["encode"](node))
    old, new = config["oldKeyName"], config["newKeyName"]
    kept = [(key, item) for key, item in node if key != old]
    moved = [(new, item) for key, item in node if key == old]
    if moved and any(key == new for key, _ in kept):
        raise Invalid.because("duplicate_field", f'the JSON already has a key "{new}"')
    pairs = (f"{config['encode'](key)}: {_renamed(item, config)}" for key, item in kept + moved)
    return "{" + ", ".join(pairs) + "}"


def rename_key(value: Any, row: Row, config: dict[str, Any]) -> Any:
    """Rename a key at every depth of JSON text. The renamed key goes last in its object."""
    if not isinstance(value, str):
        return only_null(value, "JSON text")
    try:
        document = config["decode"](value)
    except ValueError as error:
        raise Invalid.because("type", f"the text is not JSON: {error}") from None
    return _renamed(document, config)


_ID_TO_NO = {"oldKeyName": "id", "newKeyName": "no"}
ENTRIES = [
    declare(
        "rename-key-json-structure",
        "field",
        rename_key,
        Example(
            "Only whole keys", '[{"id":1,"width":2.50}]', _ID_TO_NO, '[{"width": 2.50, "no": 1}]'
        ),
        Example("The key is taken", '{"id":1,"no":2}', _ID_TO_NO, Rejected("duplicate_field")),
        setup=_codec,
    )
]

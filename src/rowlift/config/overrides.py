"""`--set KEY=VALUE`: changes made to the document before it is read, so all checks apply."""

from __future__ import annotations

import re
from collections.abc import Sequence

from msgspec.structs import replace

from rowlift.catalog import document
from rowlift.catalog.document import Node, quoted, suggest
from rowlift.config.endpoints import ENTRY_KEYS
from rowlift.model.credentials import masked
from rowlift.model.errors import PipelineError, Place

_PART = r'"[^"]+"|[^."=][^.=]*'


def apply_overrides(root: Node, overrides: Sequence[str]) -> Node:
    for text in overrides:
        place = Place(f"--set {_shown(text)}")
        found = re.fullmatch(rf"((?:(?:{_PART})\.)*(?:{_PART}))=(.*)", text, re.DOTALL)
        if not found:
            raise PipelineError("expected KEY=VALUE", "write it like input.encoding=cp1252", place)
        path = [part.strip('"') for part in re.findall(_PART, found[1])]
        if path[0].partition("[")[0] == "steps" and root.get("spec"):
            path.insert(0, "spec")
        root = _set(root, [], path, _moved(_value(found[2], place), place, len(path)))
    return root


def _shown(text: str) -> str:
    """An override with its credential masked. The whole value is masked, as in a line of YAML."""
    key, sign, value = text.partition("=")
    name = key.rpartition(".")[2].strip('"')
    return key + sign + masked(f"{name}: {value}")[len(name) + 2 :] if sign else masked(text)


def _value(text: str, place: Place) -> Node:
    """Read a value.

    Only a leading bracket or quote means YAML, as `,` and `|` are common values.
    """
    if len(text) < 2 or text[0] not in "[{\"'":
        return Node(text, place, "plain" if text else "quoted")
    try:
        return document.parse(text, place.file)
    except PipelineError as error:
        raise PipelineError(error.cause, error.fix, place) from None


def _moved(node: Node, place: Place, depth: int) -> Node:
    if depth > document.DEEPEST:
        raise document.too_deep(place)
    content = node.content
    if isinstance(content, dict):
        content = {key: _moved(item, place, depth + 1) for key, item in content.items()}
    elif isinstance(content, list):
        content = [_moved(item, place, depth + 1) for item in content]
    return replace(node, content=content, place=place, key_place=node.key_place and place)


def _set(node: Node, above: list[str], path: list[str], value: Node) -> Node:
    """Copy the node with the value set, since an alias elsewhere may share the original."""
    if not path:
        return value
    place = value.place
    is_endpoint = above in (["input"], ["output"]) or above[2:] == ["destination"]
    if node.is_list and not is_endpoint:
        items = node.sequence()
        index = _index(node, path[0], place)
        items[index] = _set(items[index], [*above, str(index + 1)], path[1:], value)
        return replace(node, content=items)

    entries = dict(_in_full(node, above, is_endpoint, place))
    if is_endpoint and "type" in entries and path[0] not in (*ENTRY_KEYS, "transformation"):
        path = ["parameters", *path]
    # A key may have dots in it, as the field `customer.email` does.
    length = next((n for n in range(len(path), 1, -1) if ".".join(path[:n]) in entries), 1)
    key = ".".join(path[:length])
    if key not in entries:
        _refuse_brackets(entries, above, path, place)
    old = entries.get(key, Node("", place))
    new = _set(old, [*above, key], path[length:], value)
    entries[key] = replace(new, key=key, key_place=old.heading if path[length:] else place)
    return replace(node, content=entries)


def _refuse_brackets(
    entries: dict[str, Node], above: list[str], path: list[str], place: Place
) -> None:
    """Raise for an index in brackets after a list's name. A field's own name may have brackets."""
    found = re.fullmatch(r"(.+)\[(\d{1,9}|\D.*)\]", path[0])
    if found and found[1] in entries and entries[found[1]].is_list:
        item = str(int(found[2]) + 1) if found[2].isdecimal() else found[2]
        key = ".".join([*above, found[1], item, *path[1:]])
        fix = f"write {key}; an item goes by its name, or by its number from 1"
        raise PipelineError("an item of a list is picked with a point, not brackets", fix, place)


def _in_full(node: Node, above: list[str], is_endpoint: bool, place: Place) -> dict[str, Node]:
    """The entries of a mapping, or of the mapping that a short form stands for."""
    if node.is_mapping:
        return node.mapping()
    if node.is_null:
        return {}
    if is_endpoint:
        return {"path": node}
    if "schema" in above and above[-2:-1] == ["fields"]:
        return {"type": node}
    raise PipelineError(
        f"{node.label} is {quoted(node.text())}, which has no keys to set",
        f"set {'.'.join(above)} as a whole",
        place,
    )


def _index(node: Node, part: str, place: Place) -> int:
    """An item of a list is picked by its name, or else by its number from 1."""
    names = [name.content if (name := item.get("name")) else None for item in node.sequence()]
    if names.count(part) == 1:
        return names.index(part)
    numbers = [str(number) for number in range(1, len(names) + 1)]
    if part in names:
        cause, fix = f"has more than one item called {quoted(part)}", "use its number, from 1"
    elif part in numbers:
        return int(part) - 1
    else:
        known = [name for name in names if isinstance(name, str)] + numbers
        cause, fix = f"has no item {quoted(part)}", suggest(part, known)
    raise PipelineError(f"{node.label} {cause}", fix, place)

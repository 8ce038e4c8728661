"""What a form may ask for, and what that does to the parsed document."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, Literal

from msgspec.structs import replace
from pydantic import BaseModel, Field

from rowlift.catalog.document import DEEPEST, Node, parse, quoted
from rowlift.model.errors import PipelineError
from rowlift.model.specs import Limits
from rowlift.server.designer.editing.writing import NOWHERE, inline, text_node, typed_node

Key = str | int


class Edit(BaseModel, extra="forbid", str_max_length=Limits().pipeline_bytes):
    op: Literal["set", "unset", "insert", "extend", "remove", "rename", "move"]
    """`set` creates what is missing on the way. `insert` is for a list, `extend` adds keys to a
    mapping, and `rename` is for a key. `remove` takes the entry's comments too, and `unset` not."""
    path: list[Key] = Field(min_length=1, max_length=DEEPEST // 4)
    text: str | None = None
    """The value as exact text or, for `rename`, the new name."""
    typed: str = ""
    """The value as `--set` reads it, which includes any JSON. An alternative to `text`."""
    block: str | None = None
    """The value as lines of YAML, whose comments `insert` and `extend` keep. Instead of `text`."""
    index: int | None = Field(None, ge=0)
    """Where `move` takes the entry, or where `set` puts a new key."""

    @property
    def removes(self) -> bool:
        return self.op in ("remove", "unset")

    def node(self) -> Node:
        if self.block is not None:
            return parse(self.block, "the value")
        return typed_node(self.typed) if self.text is None else text_node(self.text)


def only_by_hand() -> PipelineError:
    return PipelineError(
        "a form cannot change this part alone, as when an anchor shares it with another",
        "change it in the YAML view",
    )


def meaning(node: Node) -> Any:
    if isinstance(node.content, dict):
        return [(key, meaning(it)) for key, it in node.content.items()]
    if isinstance(node.content, list):
        return tuple(map(meaning, node.content))
    return None if node.is_null else (node.content, type(node.value()))


def applied(node: Node, path: Sequence[Key], edit: Edit) -> Node:
    key, deeper = path[0], path[1:]
    listed = isinstance(key, int)
    pairs: list[tuple[Any, Node]] = []
    if isinstance(node.content, dict) and not listed:
        pairs = list(node.content.items())
    elif isinstance(node.content, list) and listed:
        pairs = list(enumerate(node.content))
    elif not node.is_null and not edit.removes:
        raise only_by_hand()
    at = next((at for at, (name, _) in enumerate(pairs) if name == key), None)
    if at is None and edit.removes:
        return node
    if at is None and (edit.op not in ("set", "insert") or (listed and key != len(pairs))):
        raise PipelineError("the part to be changed is no longer there", "reload the page")
    if at is None or (edit.op == "insert" and not deeper):
        value = applied(Node("", NOWHERE), deeper, edit) if deeper else edit.node()
        asked = len(pairs) if deeper or edit.index is None else edit.index
        pairs.insert(key if isinstance(key, int) else asked, (key, value))
    elif deeper or edit.op == "set":
        pairs[at] = key, applied(pairs[at][1], deeper, edit) if deeper else edit.node()
    elif edit.removes:
        del pairs[at]
    elif edit.op == "extend":
        old = pairs[at][1]
        pairs[at] = key, replace(old, content=old.mapping() | edit.node().mapping())
    elif edit.op == "move":
        pairs.insert(edit.index or 0, pairs.pop(at))
    elif not edit.text:
        raise PipelineError("the name is empty", "type a name")
    elif listed or (edit.text != key and node.get(edit.text)):
        raise PipelineError(f"{quoted(edit.text)} is already there", "choose another name")
    else:
        pairs[at] = edit.text, pairs[at][1]
    return replace(node, content=[it for _, it in pairs] if listed else dict(pairs))


def edits_between(old: Node, new: Node, path: list[Key]) -> Iterator[Edit]:
    """Edits that turn one value into another, and touch no entry that the two have in common."""
    if isinstance(old.content, dict) and isinstance(new.content, dict) and new.content:
        yield from _between_mappings(old.content, new.content, path)
    elif isinstance(old.content, list) and isinstance(new.content, list) and new.content:
        yield from _between_lists(old.content, new.content, path)
    elif meaning(old) != meaning(new):
        yield Edit.model_construct(op="set", path=path, typed=inline(new))


def _between_mappings(
    old: dict[str, Node], new: dict[str, Node], path: list[Key]
) -> Iterator[Edit]:
    renamed = {a: b for a, b in zip(old, new, strict=False) if b and a not in new and b not in old}
    for key, name in renamed.items():
        yield Edit.model_construct(op="rename", path=[*path, key], text=name)
    old = {renamed.get(key, key): it for key, it in old.items()}
    order = [key for key in old if key in new]
    for key in old:
        if key not in new:
            yield Edit.model_construct(op="unset", path=[*path, key])
    for index, (key, value) in enumerate(new.items()):
        if key not in old:
            yield Edit.model_construct(
                op="set", path=[*path, key], typed=inline(value), index=index
            )
            continue
        if key != order[0]:
            yield Edit.model_construct(op="move", path=[*path, key], index=index)
        order.remove(key)
        yield from edits_between(old[key], value, [*path, key])


def _between_lists(old: list[Node], new: list[Node], path: list[Key]) -> Iterator[Edit]:
    matcher = SequenceMatcher(None, [inline(it) for it in old], [inline(it) for it in new])
    # The items before `start` are already as they should be.
    for _, old_start, old_end, start, end in matcher.get_opcodes():
        olds = old[old_start:old_end]
        for index in range(start, end):
            if olds:
                yield from edits_between(olds.pop(0), new[index], [*path, index])
            else:
                yield Edit.model_construct(
                    op="insert", path=[*path, index], typed=inline(new[index])
                )
        for _ in olds:
            yield Edit.model_construct(op="unset", path=[*path, end])

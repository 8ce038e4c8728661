"""The names of partitions and of parts, which are all that a folder records about itself."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from urllib.parse import quote

from msgspec import Struct

from rowlift.model.flow import Commit

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
NAME_BYTES = 255
"""The longest name that file systems take."""
PLAIN_KEY = re.compile(r"[^._/\\=%?*\x00-\x1f\x7f][^/\\=%?*\x00-\x1f\x7f]*")
"""A field's name that needs no escape. Readers disagree about a key that has one."""
GENERATED = re.compile(r"part-([0-9]{5,})-rowlift(\.[a-z0-9]+)+")
_PART = re.compile(
    r"part-([0-9]{8,}-[0-9a-f]{8})-[0-9]{5,}-([0-9a-f]{16})(?:-([arp])([0-9]+))?(?:\.[a-z0-9]+)+"
)
MODE_LETTERS = {"append": "a", "replace": "r", "replace_partitions": "p"}


def escaped(text: str | None) -> str:
    """A partition's value, escaped as in Hive, so that it stays within one folder's name."""
    if text is None:
        return NULL_PARTITION
    return f"%5F{text[1:]}" if text == NULL_PARTITION else quote(text, safe=" ")


def partition_at(path: str) -> str:
    """The `key=value` folders of a path within the folder."""
    return path.rpartition("/")[0]


def keys_at(path: str) -> tuple[str, ...]:
    return tuple(name.partition("=")[0] for name in path.split("/")[:-1])


class PartName(Struct, frozen=True):
    """What the names of one commit's parts share."""

    commit: Commit
    writer: str
    mode: str = ""
    """One of `MODE_LETTERS` for a plain run. It is empty for an epoch, whose id the state has."""
    count: int = 0
    """How many parts a plain run wrote, which shows whether all of them have arrived."""

    def numbered(self, number: int, suffix: str) -> str:
        plain = f"-{self.mode}{self.count}" if self.mode else ""
        return f"part-{self.commit}-{number:05}-{self.writer}{plain}{suffix}"


def parsed(path: str) -> PartName | None:
    if not (found := _PART.fullmatch(path.rpartition("/")[2])):
        return None
    return PartName(Commit.parse(found[1]), found[2], found[3] or "", int(found[4] or 0))


def is_part(path: str) -> bool:
    """Whether a file is named as rowlift, Spark and most other writers name their parts."""
    return path.rpartition("/")[2].startswith("part-")


def parts_of(writer: str, paths: Iterable[str]) -> dict[str, PartName]:
    names = ((path, parsed(path)) for path in paths if writer in path)
    return {path: name for path, name in names if name and name.writer == writer}


def superseded(parts: dict[str, PartName]) -> set[str]:
    """The parts that a replacement had yet to delete when it was killed."""
    runs: dict[PartName, list[str]] = {}
    for path, name in parts.items():
        if name.mode:
            runs.setdefault(name, []).append(path)
    whole, newest = 0, dict[str, int]()
    for name, paths in runs.items():
        if name.mode == "r" and len(paths) == name.count:
            whole = max(whole, name.commit.number)
        elif name.mode == "p" and len(paths) == name.count:
            for partition in map(partition_at, paths):
                newest[partition] = max(newest.get(partition, 0), name.commit.number)
    return {
        path
        for name, paths in runs.items()
        for path in paths
        if name.commit.number < max(whole, newest.get(partition_at(path), 0))
    }


def generated_parts(paths: Collection[str]) -> dict[str, int]:
    """The parts that generation wrote, each with its number."""
    found = ((path, GENERATED.fullmatch(path.rpartition("/")[2])) for path in paths)
    return {path: int(match[1]) for path, match in found if match}

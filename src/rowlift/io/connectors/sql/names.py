"""Which column a field goes to, when their names may differ in case."""

from __future__ import annotations

from collections.abc import Collection
from functools import reduce

from rowlift.io.connectors.sql.blocks import Block, BlockField
from rowlift.io.formats.arrow.layout import join


def match(name: str, names: Collection[str], taken: Collection[str] = ()) -> str | None:
    """The name itself, or else the only one that differs in case, unless that is taken."""
    if name in names:
        return name
    alike = [it for it in names if it.lower() == name.lower()]
    return alike[0] if len(alike) == 1 and alike[0] not in taken else None


def with_spellings_merged(block: Block, columns: Collection[str]) -> Block:
    """Fields that differ only in case become one, unless a record or the table has two of them.

    They would share a column if they came in different blocks, so they must within one.
    """
    alike: dict[str, list[int]] = {}
    for index, field in enumerate(block.fields):
        alike.setdefault(field.name.lower(), []).append(index)
    if len(alike) == len(block.fields):
        return block
    groups: list[list[int]] = []
    for name, indexes in alike.items():
        lacking = [block.fields[it].absent for it in indexes]
        given = sum(block.height - len(it) for it in lacking)
        apart = given + len(frozenset.intersection(*lacking)) > block.height
        apart |= sum(it.lower() == name for it in columns) > 1
        groups += [[it] for it in indexes] if apart else [indexes]
    if len(groups) == len(block.fields):
        return block
    fields, cells = zip(*(_merged(block, it) for it in sorted(groups)), strict=True)
    return block.of(fields, cells, block.height)


def _merged(block: Block, indexes: list[int]) -> tuple[BlockField, list[str | None]]:
    fields = [block.fields[it] for it in indexes]
    cells: list[str | None] = [None] * block.height
    each: list[str | None] = [None] * block.height
    for index, field in zip(indexes, fields, strict=True):
        for at, cell in enumerate(block.cells(index)):
            if cell is not None:
                cells[at], each[at] = cell, field.kind_at(at)
    seen = reduce(join, (it.seen for it in fields))
    absent = frozenset.intersection(*(it.absent for it in fields))
    return BlockField(fields[0].name, seen, each if len(seen.kinds) > 1 else None, absent), cells

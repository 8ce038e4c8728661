"""Foreign keys."""

from __future__ import annotations

from rowlift.catalog.document import Node
from rowlift.config.tasks.reading import Entries, Reading, listed, names, text
from rowlift.model.tasks import Cardinality, ForeignKey, KeyFields, Nullability, Reference

_END = ("dataSource", "step", "fields")
_SETTINGS = ("cardinality", "nullability", "generationMode")


def read_foreign_key(node: Node, reading: Reading) -> ForeignKey:
    """Read a foreign key. Settings beside `source` apply to each child that has none of its own."""
    shared = reading.entries(
        node, ("source", "generate", *_SETTINGS), ("delete", "relationshipType")
    )
    source = node.require("source")
    references = []
    for child in listed(shared.get("generate")):
        own = shared | reading.entries(child, (*_END, *_SETTINGS))
        references.append(
            Reference(
                target=_end(child, own),
                cardinality=_cardinality(own.get("cardinality"), reading),
                nullability=_nullability(own.get("nullability"), reading),
                mode=text(own, "generationMode", "all-exist"),
            )
        )
    return ForeignKey(_end(source, reading.entries(source, _END)), tuple(references))


def _end(node: Node, entries: Entries) -> KeyFields:
    return KeyFields(
        step=node.require("step").text(),
        fields=names(node.require("fields")),
        data_source=text(entries, "dataSource", "") or None,
        place=node.require("step").place,
    )


def _number(node: Node) -> float:
    try:
        return float(node.text())
    except ValueError:
        raise node.expected("a number") from None


def _cardinality(node: Node | None, reading: Reading) -> Cardinality | None:
    if not (entries := reading.entries(node, ("ratio", "min", "max", "distribution"))):
        return None
    return Cardinality(
        ratio=_number(entries["ratio"]) if "ratio" in entries else None,
        min=entries["min"].count() if "min" in entries else None,
        max=entries["max"].count() if "max" in entries else None,
        distribution=text(entries, "distribution", "uniform"),
    )


def _nullability(node: Node | None, reading: Reading) -> Nullability | None:
    if not (node and (entries := reading.entries(node, ("nullPercentage", "strategy")))):
        return None
    share = _number(node.require("nullPercentage"))
    return Nullability(share=share, strategy=text(entries, "strategy", "random"))

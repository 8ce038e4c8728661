"""YAML 1.2 with positions, so that every complaint about a file can point into it."""

from rowlift.catalog.document.limits import DEEPEST, too_deep
from rowlift.catalog.document.node import Node, quoted, suggest, within
from rowlift.catalog.document.reading import parse, read
from rowlift.catalog.document.structs import keys_of, settings

YAML_SUFFIXES = (".yaml", ".yml")

__all__ = [
    "DEEPEST",
    "YAML_SUFFIXES",
    "Node",
    "keys_of",
    "parse",
    "quoted",
    "read",
    "settings",
    "suggest",
    "too_deep",
    "within",
]

"""Changing text. Null stays null, and any other type rejects the record."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, TypedDict

from rowlift.catalog.declaration import Example, Rejected, declare
from rowlift.catalog.parameters import IDLE, BadParameter, Default
from rowlift.catalog.values import Count
from rowlift.model.types import Row
from rowlift.steps.transforms.common import only_null

_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")


def capitalize(value: Any, row: Row) -> Any:
    """Make the first character upper case and the rest lower case."""
    return value.capitalize() if isinstance(value, str) else only_null(value, "text")


def lowercase(value: Any, row: Row) -> Any:
    """Make every letter lower case."""
    return value.lower() if isinstance(value, str) else only_null(value, "text")


def uppercase(value: Any, row: Row) -> Any:
    """Make every letter upper case."""
    return value.upper() if isinstance(value, str) else only_null(value, "text")


def trim(value: Any, row: Row) -> Any:
    """Remove white space from both ends."""
    return value.strip() if isinstance(value, str) else only_null(value, "text")


def remove_punctuation(value: Any, row: Row) -> Any:
    """Remove the 32 ASCII punctuation marks."""
    return _PUNCTUATION.sub("", value) if isinstance(value, str) else only_null(value, "text")


class Affix(TypedDict):
    value: Annotated[str, "The text to add.", IDLE]


def append(value: Any, row: Row, config: Affix) -> Any:
    """Put a constant at the end."""
    return value + config["value"] if isinstance(value, str) else only_null(value, "text")


def prepend_value(value: Any, row: Row, config: Affix) -> Any:
    """Put a constant at the start."""
    return config["value"] + value if isinstance(value, str) else only_null(value, "text")


def _check_token(config: Mapping[str, Any]) -> None:
    if config["token"] == "":
        raise BadParameter("token", "cannot split at an empty token", "give the separator")


class Tokenize(TypedDict):
    token: Annotated[str | None, "The separator. Null means any white space.", Default(" ")]


def tokenize(value: Any, row: Row, config: Tokenize) -> Any:
    """Split into a list. Empty pieces are kept."""
    return value.split(config["token"]) if isinstance(value, str) else only_null(value, "text")


class Characters(TypedDict):
    characters: Annotated[Count, "How many to keep.", IDLE]


def truncate_characters(value: Any, row: Row, config: Characters) -> Any:
    """Keep the first characters of a text, or the first items of a list."""
    if isinstance(value, (str, list)):
        return value[: config["characters"]]
    return only_null(value, "text")


class Words(TypedDict):
    words: Annotated[Count, "How many to keep.", IDLE]
    token: Annotated[str, "What separates the words.", Default(" ")]


def truncate_words(value: Any, row: Row, config: Words) -> Any:
    """Keep the first words. Empty pieces count as words."""
    if isinstance(value, str):
        return config["token"].join(value.split(config["token"])[: config["words"]])
    return only_null(value, "text")


ENTRIES = [
    declare("capitalize", "field", capitalize, Example("Two words", "nEW York", gives="New york")),
    declare("lowercase", "field", lowercase, Example("Any alphabet", "ÉCOLE", gives="école")),
    declare(
        "uppercase",
        "field",
        uppercase,
        Example("A code", "ab-12", gives="AB-12"),
        Example("Null stays null", None, gives=None),
        Example("A number is not text", 12, gives=Rejected("type")),
    ),
    declare("trim", "field", trim, Example("Inner spaces stay", "  a b\t", gives="a b")),
    declare(
        "remove-punctuation",
        "field",
        remove_punctuation,
        Example("Other marks stay", "¿Qué, {tal}?", gives="¿Qué tal"),
        Example("A Windows path", "C:\\temp", gives="Ctemp"),
    ),
    declare("append", "field", append, Example("A unit", "12", {"value": " kg"}, "12 kg")),
    declare(
        "prepend-value", "field", prepend_value, Example("A prefix", "7", {"value": "#"}, "#7")
    ),
    declare(
        "tokenize",
        "field",
        tokenize,
        Example("At commas", "a,,b", {"token": ","}, ["a", "", "b"]),
        Example("At spaces", "a b", gives=["a", "b"]),
        check=_check_token,
    ),
    declare(
        "truncate-characters",
        "field",
        truncate_characters,
        Example("Three characters", "Zürich", {"characters": 3}, "Zür"),
    ),
    declare(
        "truncate-words",
        "field",
        truncate_words,
        Example("Two words", "one two three", {"words": 2}, "one two"),
        check=_check_token,
    ),
]

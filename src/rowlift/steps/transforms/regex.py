"""Extracting and replacing with Python's regular expressions."""

import re
from typing import Annotated, Any, TypedDict

from rowlift.catalog.declaration import Example, Rejected, declare
from rowlift.catalog.parameters import BadParameter, Default
from rowlift.catalog.values import Count
from rowlift.model.errors import Invalid
from rowlift.model.types import Row
from rowlift.steps.transforms.common import choice_with_null, only_null


class Extract(TypedDict):
    pattern: Annotated[re.Pattern[str], "It may match anywhere in the text."]
    group: Annotated[
        int | str | None,
        "A group's number or name. By default the first, or with none, the whole match.",
        Default(None),
    ]
    missing: Annotated[
        str,
        "What text with no match gives: null, itself, or a reject.",
        Default("null"),
        choice_with_null("keep", "reject"),
    ]


def _group_number(config: Extract) -> int:
    pattern, group = config["pattern"], config["group"]
    if group is None:
        return min(pattern.groups, 1)
    groups = {str(number): number for number in range(pattern.groups + 1)} | {**pattern.groupindex}
    if str(group) not in groups:
        cause = f'has no group "{group}" in its pattern'
        raise BadParameter("group", cause, f"use one of {', '.join(groups)}")
    return groups[str(group)]


def _with_group(config: Extract) -> dict[str, Any]:
    return {**config, "group": _group_number(config)}


def regex_extract(value: Any, row: Row, config: dict[str, Any]) -> Any:
    """Keep what a regular expression first matches."""
    if not isinstance(value, str):
        return only_null(value, "text")
    match = config["pattern"].search(value)
    if match:
        return match.group(config["group"])
    if config["missing"] == "reject":
        raise Invalid.because("pattern", "the text does not match the pattern")
    return value if config["missing"] == "keep" else None


class Replace(TypedDict):
    pattern: Annotated[re.Pattern[str], "What to replace."]
    replacement: Annotated[str, r"`\1` or `\g<name>` stands for a group. It may be empty."]
    count: Annotated[Count, "The most matches to replace; 0 means all.", Default(0)]


def _check_replacement(config: Replace) -> None:
    try:
        config["pattern"].sub(config["replacement"], "")
    except (re.error, IndexError) as error:
        raise BadParameter("replacement", f'cannot use this "replacement": {error}') from None


def regex_replace(value: Any, row: Row, config: Replace) -> Any:
    """Replace what a regular expression matches."""
    if isinstance(value, str):
        return config["pattern"].sub(config["replacement"], value, config["count"])
    return only_null(value, "text")


ENTRIES = [
    declare(
        "regex-extract",
        "field",
        regex_extract,
        Example("A group", "order #4711, paid", {"pattern": "#([0-9]+)"}, "4711"),
        Example("No match", "unpaid", {"pattern": "[0-9]+"}, None),
        Example(
            "A match is required",
            "unpaid",
            {"pattern": "[0-9]+", "missing": "reject"},
            Rejected("pattern"),
        ),
        setup=_with_group,
        check=_group_number,
    ),
    declare(
        "regex-replace",
        "field",
        regex_replace,
        Example("Only digits", "(555) 01-04", {"pattern": "[^0-9]", "replacement": ""}, "5550104"),
        Example(
            "Swap two parts",
            "Lovelace, Ada",
            {"pattern": "(.+), (.+)", "replacement": r"\2 \1"},
            "Ada Lovelace",
        ),
        check=_check_replacement,
    ),
]

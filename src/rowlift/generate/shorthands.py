"""Data Caterer's shorthands, each rewritten as one basic option."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from rowlift.catalog.document import quoted
from rowlift.generate.options import OptionMap, text_of, to_count, to_flag
from rowlift.generate.placeholder_table import UUID

Rewritten = tuple[str, Any]
"""An option and its value."""

_PHONES = {
    "US": r"\([2-9][0-9]{2}\) [2-9][0-9]{2}-[0-9]{4}",
    "UK": r"\+44 20 [378][0-9]{3} [0-9]{4}",
    "AU": r"\+61 [2378] [5-9][0-9]{3} [0-9]{4}",
}


def reference(path: str) -> str:
    return ".".join(f"`{name.replace('`', '``')}`" for name in path.split("."))


def sql_string(text: str) -> str:
    return "'{}'".format(text.replace("\\", "\\\\").replace("'", "\\'"))


def _sql_text(options: OptionMap, name: str, value: Any) -> str:
    if value in (None, "NULL"):
        return "NULL"
    return sql_string(options.convert(name, value, text_of))


def _cases(options: OptionMap, cases: list[tuple[str, Any]], otherwise: str) -> Rewritten:
    branches = " ".join(f"WHEN {test} THEN {_sql_text(options, 'then', it)}" for test, it in cases)
    last = _sql_text(options, otherwise, options.written.get(otherwise))
    return "sql", f"CASE {branches} ELSE {last} END"


def _mapping(outer: OptionMap) -> Rewritten:
    options = outer.inner("mapping", ("sourceField", "mappings", "defaultValue"))
    pairs = options.written.get("mappings")
    if not (pairs and isinstance(pairs, dict) and "sourceField" in options):
        fix = "write it like {sourceField: code, mappings: {A: Active}, defaultValue: Other}"
        raise options.error("", '"mapping" needs "sourceField" and "mappings"', fix)
    source = f"CAST({reference(options.get('sourceField', str, ''))} AS STRING)"
    cases = [(f"{source} = {_sql_text(options, 'mappings', key)}", it) for key, it in pairs.items()]
    return _cases(options, cases, "defaultValue")


def _conditional(outer: OptionMap) -> Rewritten:
    options = outer.inner("conditionalValue", ("cases", "elseValue", "else"))
    cases = options.items("cases")
    if not cases or not all(isinstance(it, dict) and it.keys() == {"when", "then"} for it in cases):
        fix = 'write it like {cases: [{when: "total > 100", then: large}], elseValue: small}'
        raise options.error("", '"conditionalValue" needs "cases" of "when" and "then"', fix)
    otherwise = "else" if "else" in options else "elseValue"
    return _cases(options, [(str(case["when"]), case["then"]) for case in cases], otherwise)


def _phone(options: OptionMap) -> Rewritten:
    if not (country := options.setting("phone", "format", str.upper, "")):
        return "expression", "#{PhoneNumber.phoneNumber}"
    if country not in _PHONES:
        cause = f"there is no phone format {quoted(country)}"
        raise options.error("phone", cause, f"use {', '.join(_PHONES)}")
    return "regex", _PHONES[country]


def _version(outer: OptionMap) -> Rewritten:
    options = outer.inner("semanticVersion", ("major", "minor", "patchIncrement"))
    prefix = f"{options.get('major', to_count, 1)}.{options.get('minor', to_count, 0)}."
    if options.get("patchIncrement", to_flag, True):
        return "sequence", {"start": 0, "prefix": prefix}
    return "static", f"{prefix}0"


def _daily_batch(outer: OptionMap) -> Rewritten:
    options = outer.inner("dailyBatchSequence", ("prefix", "dateFormat"))
    prefix = sql_string(options.get("prefix", str, "BATCH-"))
    day = f"date_format(current_date(), {sql_string(options.get('dateFormat', str, 'yyyyMMdd'))})"
    return "sql", f"concat({prefix}, {day}, format_string('-%03d', __index_inc + 1))"


def _weighted(options: OptionMap) -> Rewritten:
    def with_arrow(entry: Any) -> str:
        if not (found := re.fullmatch(r"(?s)(.*?) *(?::|->) *([0-9]*\.?[0-9]+)", text_of(entry))):
            raise ValueError("must give each value a weight, as in HIGH:0.2")
        return f"{found[1]}->{found[2]}"

    name = "arrayWeightedOneOf"
    return "oneOf", [options.convert(name, it, with_arrow) for it in options.items(name)]


def _expression(
    template: str, name: str, key: str, default: str
) -> Callable[[OptionMap], Rewritten]:
    return lambda options: ("expression", template % options.setting(name, key, str, default))


SHORTHANDS: dict[str, Callable[[OptionMap], Rewritten]] = {
    "email": _expression("#{Name.username}@%s", "email", "domain", "#{Internet.emailDomain}"),
    "url": _expression("%s://#{Internet.domainName}", "url", "protocol", "https"),
    "creditCard": _expression("#{Finance.creditCard '%s'}", "creditCard", "cardType", "visa"),
    "phone": _phone,
    "ipv4": lambda _: ("expression", "#{Internet.ipV4Address}"),
    "ipv6": lambda _: ("expression", "#{Internet.ipV6Address}"),
    "uuidPattern": lambda _: ("regex", UUID),
    "ssnPattern": lambda _: ("regex", "[0-9]{3}-[0-9]{2}-[0-9]{4}"),
    "semanticVersion": _version,
    "dailyBatchSequence": _daily_batch,
    "arrayOneOf": lambda options: ("oneOf", options.items("arrayOneOf")),
    "arrayUniqueFrom": lambda options: ("oneOf", options.items("arrayUniqueFrom")),
    "arrayWeightedOneOf": _weighted,
    "mapping": _mapping,
    "conditionalValue": _conditional,
}

"""A starter pipeline whose schema accepts the records that it was drafted from."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rowlift.model.flow import Sample
from rowlift.model.types import Row, Type
from rowlift.schema.profiles import Profile

_BARE = re.compile(r"(?!(?:true|false|null)$)[A-Za-z_][\w./-]*", re.ASCII | re.IGNORECASE)
_NEXT_STEPS = """
  # Keep only some records:
  # - filter:
  #     code: |
  #       def filter(row):
  #           return row[{name}] is not None

  # Change a field with plain Python:
  # - fields:
  #     {key}:
  #       nulls: skip
  #       code: |
  #         def transform(value, row):
  #             return value
"""


def draft(sample: Sample, rows: Iterable[Row], name: str, input_options: Mapping[str, Any]) -> str:
    """`input_options` are written under `input`. The rows are read once, in constant memory."""
    spreadsheet = input_options.get("format") == "xlsx" or sample.source.endswith(".xlsx")
    root = Profile(cells=sample.columns is not None and not sample.types and not spreadsheet)
    root.add(dict.fromkeys(sample.columns or ()))
    root.count = 0
    for row in rows:
        root.add(row)
    lines = [
        f"# Drafted from {root.count:,} record(s), all of which this schema accepts.",
        "# A field is required if it was never empty. Add bounds, patterns and allowed values.",
        f"name: {_yaml(name)}",
        *([f"input: {_yaml(input_options)}"] if input_options else []),
        "steps:",
        "  - schema:",
        *(f"      {line}" for line in _fields(root, sample.types)),
    ]
    first = next(iter(root.fields), "name")
    return "\n".join(lines) + "\n" + _NEXT_STEPS.format(name=_quoted(first), key=_yaml(first))


def _fields(record: Profile, types: Mapping[str, Type]) -> list[str]:
    lines = [
        f"  {line}"
        for name, profile in record.fields.items()
        for line in _field(name, profile, record.count, types.get(name))
    ]
    if record.partial:
        lines.append("  # There are more fields, which pass through undeclared.")
    declares = any(not line.lstrip().startswith("#") for line in lines)
    return ["fields:" if declares else "fields: {}", *lines]


def _field(name: str, profile: Profile, records: int, declared: Type | None) -> Iterator[str]:
    single = (profile.classes == {list} and profile.element) or profile
    array = single is not profile
    settings, note = single.guess()
    key = _yaml(name)
    if settings is None:
        yield f"# {key} passes through undeclared: {note}"
        return
    if declared and (declared.kind, settings["type"]) == ("long", "int"):
        settings["type"] = "long"
    if array:
        settings["array"] = True
    blanks = 0 if array or settings["type"] == "string" else single.texts.blanks
    if records and profile.count - blanks == records:
        settings["required"] = True
    if settings["type"] != "record":
        yield f"{key}: {_yaml(settings)}" + (f"  # {note}" if note else "")
        return
    yield f"{key}:"
    yield from (f"  {setting}: {_yaml(value)}" for setting, value in settings.items())
    yield from (f"  {line}" for line in _fields(single, {}))


def _yaml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_yaml(key)}: {_yaml(it)}" for key, it in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_yaml, value))}]"
    if value is None or isinstance(value, bool | int):
        return "null" if value is None else str(value).lower()
    return str(value) if _BARE.fullmatch(str(value)) else _quoted(str(value))


def _quoted(text: str) -> str:
    """On one line, and with the same meaning in YAML and in Python."""
    text = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(it if it.isprintable() else f"\\U{ord(it):08x}" for it in text) + '"'

"""A starter pipeline whose schema accepts the records it was drafted from, but for odd values."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rowlift.model.entity import FieldDef
from rowlift.model.errors import Invalid
from rowlift.model.flow import Sample
from rowlift.model.types import Row, Type
from rowlift.steps.schema.profiles import Profile
from rowlift.steps.schema.readings import TextCounts
from rowlift.steps.schema.scalars import Scalar
from rowlift.steps.schema.source import Namespace

_BARE = re.compile(r"(?!(?:true|false|null)$)[A-Za-z_][\w./-]*", re.ASCII | re.IGNORECASE)
_MOST_QUOTED = 3
_LONGEST_QUOTED = 12
"""The longest text to quote: enough for a placeholder. A longer one may be personal data."""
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
    """Draft a pipeline, with `input_options` under `input`.

    Rows are read once, in constant memory.
    """
    cells = sample.columns is not None and not sample.types
    root = Profile(cells=cells if sample.only_text is None else sample.only_text)
    root.add(dict.fromkeys(sample.columns or ()))
    root.count = 0
    for row in rows:
        root.add(row)
    rejecting: list[str] = []
    fields = _fields(root, sample.types, rejecting)
    verdict = (
        f". This schema rejects a few: see the comments on {len(rejecting):,} field(s)."
        if rejecting
        else ", all of which this schema accepts."
    )
    lines = [
        f"# Drafted from {root.count:,} record(s){verdict}",
        "# A field is required if it was never empty. Add bounds, patterns and allowed values.",
        f"name: {_yaml(name)}",
        *([f"input: {_yaml(input_options)}"] if input_options else []),
        "steps:",
        "  - schema:",
        *(f"      {line}" for line in fields),
    ]
    first = next(iter(root.fields), "name")
    return "\n".join(lines) + "\n" + _NEXT_STEPS.format(name=_quoted(first), key=_yaml(first))


def _fields(record: Profile, types: Mapping[str, Type], rejecting: list[str]) -> list[str]:
    """The YAML lines of a record's fields. Fields that would reject a value go in `rejecting`."""
    lines = [
        f"  {line}"
        for name, profile in record.fields.items()
        for line in _field(name, profile, record.count, types.get(name), rejecting)
    ]
    if record.partial:
        lines.append("  # There are more fields, which pass through undeclared.")
    declares = any(not line.lstrip().startswith("#") for line in lines)
    return ["fields:" if declares else "fields: {}", *lines]


def _field(
    name: str, profile: Profile, records: int, declared: Type | None, rejecting: list[str]
) -> Iterator[str]:
    single = (profile.classes == {list} and profile.element) or profile
    array = single is not profile or profile.repeats
    settings, note, odd = single.guess()
    key = _yaml(name)
    if settings is None:
        # Write a commented-out key, so that it is not taken for a remark on the next field.
        yield f"# {key}:  # passes through undeclared: {note}"
        return
    if declared and (declared.kind, settings["type"]) == ("long", "int"):
        settings["type"] = "long"
    if odd and (note := _rejects(settings, odd, single.count)):
        rejecting.append(name)
    if array:
        settings["array"] = True
    blanks = 0 if array or settings["type"] == "string" else single.texts.blanks
    if records and profile.count - blanks == records and not profile.repeats:
        settings["required"] = True
    if settings["type"] != "record":
        yield f"{key}: {_yaml(settings)}" + (f"  # {note}" if note else "")
        return
    yield f"{key}:"
    yield from (f"  {setting}: {_yaml(value)}" for setting, value in settings.items())
    yield from (f"  {line}" for line in _fields(single, {}, rejecting))


def _rejects(settings: dict[str, Any], odd: TextCounts, count: int) -> str:
    """Describe the odd texts that the schema really rejects. It converts some, such as "yes"."""
    if not odd.total:
        return ""
    scalar, rejected = Scalar(FieldDef(name="value", **settings), Namespace()), []
    for text, _ in odd.known.most_common():
        try:
            scalar.check(text)
        except Invalid:
            rejected.append(text)
    untried = odd.total - odd.known.total()
    if not (total := untried + sum(odd.known[text] for text in rejected)):
        return ""
    quoted = [_quoted(text) for text in rejected if len(text) <= _LONGEST_QUOTED][:_MOST_QUOTED]
    note = f"{'up to ' if untried else ''}{total:,} of {count:,} values would be rejected"
    return f"{note}, such as {', '.join(quoted)}" if quoted else note


def _yaml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_yaml(key)}: {_yaml(it)}" for key, it in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_yaml, value))}]"
    if value is None or isinstance(value, bool | int):
        return "null" if value is None else str(value).lower()
    return str(value) if _BARE.fullmatch(str(value)) else _quoted(str(value))


def _quoted(text: str) -> str:
    """Quote text on one line, so that it means the same in YAML and in Python."""
    text = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(it if it.isprintable() else f"\\U{ord(it):08x}" for it in text) + '"'

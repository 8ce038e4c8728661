"""The catalogue as text for a terminal, and as the reference page. Both derive from the entries."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Iterator
from datetime import date, time
from decimal import Decimal
from typing import Any

from rowlift.catalog.catalog import Catalog
from rowlift.catalog.declaration import KINDS, Declaration, Example, Rejected, entries_in
from rowlift.catalog.parameters import Default, Parameter
from rowlift.catalog.paths import shown
from rowlift.catalog.plugins import IO_FUNCTIONS, check_plugin
from rowlift.catalog.versions import version_text
from rowlift.model.errors import PipelineError, Place, nearest
from rowlift.model.messages import BINARY, CBOR, Message

_WIDTH = 100
_KEY_WIDTH = 19
_SPACES = tuple(dict.fromkeys(kind.space for kind in KINDS.values()))
_INTRODUCTION = """\
# The catalogue

<!-- Generated from the entries by: python -m rowlift.cli.describe > docs/catalog.md -->

An entry is named by `type`, with an optional `version` and `parameters`. `rowlift describe NAME`
prints its part of this page. [Plugins](plugins.md) covers versions and adding your own.

```yaml
steps:
  - filter: {type: greater-than, parameters: {field: qty, value: 0}}
  - fields:
      phone: {type: mask, parameters: {keep: 4}, when: {type: not-empty}}
  - transformer: {type: select, parameters: {fields: [id, phone]}}
```

A condition stands under `when`. With a `field` parameter it also stands under `filter`. Any field
name may be a [path](pipelines.md#naming-fields). A number or a boolean may be written as text, and
any parameter may be a `$SECRET`. A missing required parameter stops the load. In a DataCater file,
where a table below says so, it makes the entry do nothing. A format's parameters stand beside
`path`, in an input or an output.
"""


def listing(catalog: Catalog) -> str:
    """A line for each key, then the plugins that cannot be used."""
    entries = [entry for space in _SPACES for entry in catalog.entries(space)]
    errors = [plugin.error for plugin in catalog.plugins.broken]
    for entry in entries:
        if error := _fault(entry):
            errors.append(error)
    for entry in catalog.plugins.entries:
        if entry.use in IO_FUNCTIONS and not any(
            it.is_plugin for it in catalog.entries(entry.use, entry.key)
        ):
            cause = f'the {entry.use} "{entry.key}" is built in, and cannot be replaced'
            errors.append(PipelineError(cause, "use another key", Place(shown(entry.location))))
    sections = []
    for use, kind in KINDS.items():
        lines = [f"{kind.noun.capitalize()}s, under {kind.key}:"]
        for entry in sorted(entries, key=lambda entry: (entry.key, entry.version)):
            if entry.use == use:
                mark = "(plugin) " if entry.is_plugin else ""
                start = f"  {entry.key:<{_KEY_WIDTH}}  {version_text(entry.version)}  {mark}"
                lines.append((start + _summary(entry)).rstrip())
        sections.append("\n".join(lines))
    if errors:
        shown_errors = (textwrap.indent(str(error), "  ") for error in errors)
        sections.append("\n".join(["Plugins that cannot be used:", *shown_errors]))
    return "\n\n".join([*sections, "For parameters and examples, run: rowlift describe NAME"])


def _fault(entry: Declaration) -> PipelineError | None:
    try:
        if entry.is_plugin:
            check_plugin(entry, configured=False)
    except PipelineError as error:
        return error
    return None


def _summary(entry: Declaration) -> str:
    first = " ".join(entry.description.split("\n\n")[0].split())
    return first.partition(". ")[0].removesuffix(".")


def page(catalog: Catalog, name: str) -> str:
    """Everything about `name` or `name@version`, once for each space that has it."""
    key, at, version = name.partition("@")
    keys = {space: {entry.key for entry in catalog.entries(space)} for space in _SPACES}
    spaces = [space for space in _SPACES if key in keys[space]]
    if not spaces:
        for plugin in catalog.plugins.broken:
            if plugin.key == key:
                raise plugin.error
        close = nearest(key, sorted(set().union(*keys.values())))
        fix = f'use "{close}"' if close else "to see what there is, run: rowlift describe"
        raise PipelineError(f'the catalogue has no entry "{key}"', fix)
    pages, errors = [], []
    for space in spaces:
        try:
            entry = catalog.find(space, key, version if at else None, None)
        except PipelineError as error:
            errors.append(error)
        else:
            versions = sorted(it.version for it in catalog.entries(space, key))
            pages.append("\n".join(_page(entry, ", ".join(map(version_text, versions)))))
    if not pages:
        raise errors[0]
    return "\n\n".join(pages)


def _page(entry: Declaration, versions: str) -> Iterator[str]:
    kind = KINDS[entry.use]
    also = ', or under filter with the parameter "field"' if entry.use == "condition" else ""
    also += ", or under a step's destination" if entry.use == "destination" else ""
    also += " in an input or an output" if entry.use == "format" else ""
    yield f"{entry.label}: a {kind.noun}, written under {kind.key}{also}"
    if entry.use == "format" and entry.is_plugin and entry.parameters:
        yield 'Its parameters stand under "options", beside the path.'
    if entry.calls_out:
        yield "It uses the network, so a preview or a test calls it only with --call-out."
        yield f"It takes concurrency, {'batch, ' * bool(entry.on_batches)}retries, rate and cache."
    if entry.description:
        yield from ("", entry.description)
    if entry.parameters:
        yield from ("", "Parameters:")
    for parameter in entry.parameters:
        yield f"  {parameter.name}: {parameter.type.label} ({_if_unset(parameter)})"
        yield from textwrap.wrap(
            parameter.description, _WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6
        )
    if entry.examples:
        yield from ("", "Examples:")
    for example in entry.examples:
        yield f"  {example.title}"
        for name, text in example.files.items():
            yield f"      {name}: {_literal(text)}"
        if example.parameters:
            yield f"      parameters: {_literal(example.parameters)}"
        yield f"      {_given(example)} -> {_literal(example.gives)}"
    yield from ("", f"Versions: {versions}")
    if entry.is_plugin:
        yield f"Code: {shown(entry.location)}"
    yield from (f"{name.capitalize()}: {fact}" for name, fact in entry.facts.items())
    if error := _fault(entry):
        yield from ("", f"It cannot be used: {error}")


def _if_unset(parameter: Parameter) -> str:
    default = parameter.default
    if isinstance(default, Default):
        return "optional" if default.value in (None, {}) else f"default {_literal(default.value)}"
    return str(default.value)


def _given(example: Example) -> str:
    return _literal(example.given) + (f" beside {_literal(example.row)}" if example.row else "")


def _literal(value: Any) -> str:
    """A value as it would be written in YAML. Types that YAML lacks are shown by name."""
    match value:
        case Rejected():
            return f"a reject ({value.code})"
        case Message():
            return _message(value)
        case dict():
            return "{" + ", ".join(f"{key}: {_literal(it)}" for key, it in value.items()) + "}"
        case list():
            return "[" + ", ".join(map(_literal, value)) + "]"
        case Decimal():
            return f"decimal {value}"
        case date() | time():
            return f"{type(value).__name__} {value.isoformat()}"
    return json.dumps(value, ensure_ascii=False)


def _message(message: Message) -> str:
    """Describe a message by its payload, and by the attributes that are not the defaults."""
    payload, usual = message.payload, Message(b"")
    text = payload.decode(errors="replace")
    binary = message.content_type in (BINARY, CBOR) or not text.isprintable() or "\ufffd" in text
    facts = [
        f"{name} {getattr(message, name)}"
        for name in ("content_type", "device", "path", "time", "project")
        if getattr(message, name) != getattr(usual, name)
    ]
    shown_payload = f"hex {payload.hex(' ')}" if binary else text
    return f"{shown_payload} ({', '.join(facts)})" if facts else shown_payload


def reference(catalog: Catalog) -> str:
    """The text of docs/catalog.md, which covers the built-ins only."""
    lines = [_INTRODUCTION]
    built_in = [it for name in _SPACES for it in entries_in(catalog.built_ins(name), space=name)]
    built_in.sort(key=lambda it: it.key)
    groups = {use: [it for it in built_in if it.use == use] for use in KINDS}
    rows = [
        (
            f"{kind.noun.capitalize()}s",
            f"`{kind.key}`",
            ", ".join(f"`{it.key}`" for it in groups[use]),
        )
        for use, kind in KINDS.items()
    ]
    lines += _table(("Kind", "Written under", "Entries"), rows)
    for use, entries in groups.items():
        lines += [f"## {KINDS[use].noun.capitalize()}s", ""]
        for entry in entries:
            lines += _section(entry)
    return "\n".join(lines)


def _section(entry: Declaration) -> list[str]:
    lines = [f"### {entry.key} ({version_text(entry.version)})", "", entry.description, ""]
    if entry.facts:
        lines += [*(f"- {name.capitalize()}: {fact}" for name, fact in entry.facts.items()), ""]
    lines += _table(
        ("Parameter", "Type", "Needed", "Meaning"),
        [(f"`{it.name}`", it.type.label, _if_unset(it), it.description) for it in entry.parameters],
    )
    files = {name: text for example in entry.examples for name, text in example.files.items()}
    for name, text in files.items():
        lines += [f"With `{name}`:", "", "```csv", text.rstrip(), "```", ""]
    examples = [
        (
            it.title,
            f"`{_literal(it.parameters)}`" if it.parameters else "",
            f"`{_given(it)}`",
            f"`{_literal(it.gives)}`",
        )
        for it in entry.examples
    ]
    return lines + _table(("Example", "Parameters", "Given", "Gives"), examples)


def _table(heading: tuple[str, ...], rows: list[Any]) -> list[str]:
    if not rows:
        return []
    cells = [heading, ("---",) * len(heading), *rows]
    return ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in cells] + [
        ""
    ]

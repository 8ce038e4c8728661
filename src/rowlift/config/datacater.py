"""DataCater's `spec.steps` files, lowered to the same steps as the native form."""

from __future__ import annotations

from collections.abc import Iterator

from rowlift.catalog.document import Node, keys_of, quoted
from rowlift.config.functions import entry_place, read_code, read_parameters
from rowlift.config.native import assemble
from rowlift.model.errors import PipelineError
from rowlift.model.functions import Entry, Function
from rowlift.model.specs import (
    FieldRule,
    FieldsStep,
    FilterStep,
    Limits,
    PipelineSpec,
    RecordStep,
    Step,
)

_IGNORED = ("metadata", "uuid", "createdAt", "updatedAt")
_STEP_KEYS = {"Field": ("fields",), "Record": ("filter", "transform")}
_INLINE = {
    ("Field", "transform"): "user-defined-transformation",
    ("Field", "filter"): "user-defined-filter",
    ("Record", "transform"): "user-defined-record-transformation",
    ("Record", "filter"): "user-defined-record-filter",
}
_SECOND_PASS = ("cast-data-type", "drop-field", "new-field", "rename-field")
_CREATING = ("new-field", "replace-constant", "replace-field")


def read_pipeline(root: Node, file: str) -> PipelineSpec:
    spec = root.mapping((*keys_of(PipelineSpec, "steps", "every"), "spec", *_IGNORED))["spec"]
    return assemble(root, file, spec.mapping(("steps",)).get("steps"), _step)


def _step(node: Node, name: str, folder: str, limits: Limits) -> Iterator[Step]:
    node.mapping(("kind", "name", *_STEP_KEYS["Field"], *_STEP_KEYS["Record"]))
    kind = node.require("kind").choice(_STEP_KEYS)
    for key, entry in node.mapping().items():
        if key not in ("kind", "name", *_STEP_KEYS[kind]) and _given(entry):
            raise PipelineError(
                f"a {kind} step has no {quoted(key)}",
                'a Field step has "fields"; a Record step has "filter" and "transform"',
                entry.heading,
            )
    if kind == "Field":
        return _field_step(node.require("fields"), name, folder)
    return _record_step(node, name, folder)


def _field_step(fields: Node, name: str, folder: str) -> Iterator[Step]:
    first: list[FilterStep | FieldRule] = []
    second: list[FieldRule] = []
    for field, node in fields.mapping().items():
        if node.is_null:
            continue
        node.mapping(("filter", "transform"))
        condition = _function(node, "Field", "filter", folder)
        if function := _function(node, "Field", "transform", folder):
            key = function.origin.key if isinstance(function.origin, Entry) else None
            rule = FieldRule(
                field,
                function,
                when=condition,
                new=key is None or key in _CREATING,
                optional=key == "drop-field",
                returns="any",
                literal=True,
                place=node.heading,
            )
            (second if key in _SECOND_PASS else first).append(rule)
        elif condition and not _given(node.get("transform")):
            first.append(FilterStep(name, condition, field))

    rules: list[FieldRule] = []
    for action in *first, *second:
        if isinstance(action, FieldRule):
            rules.append(action)
            continue
        if rules:
            yield FieldsStep(name, tuple(rules))
            rules = []
        yield action
    # A step with nothing to do still has a place in previews and reports.
    if rules or not first:
        yield FieldsStep(name, tuple(rules))


def _record_step(node: Node, name: str, folder: str) -> Iterator[Step]:
    condition = _function(node, "Record", "filter", folder)
    function = _function(node, "Record", "transform", folder)
    if function:
        yield RecordStep(name, function, when=condition)
    elif condition and not _given(node.get("transform")):
        yield FilterStep(name, condition)
    else:
        yield FieldsStep(name, ())


def _given(node: Node | None) -> bool:
    return node is not None and not node.is_null and node.content != {}


def _function(owner: Node, kind: str, part: str, folder: str) -> Function | None:
    """Read a step's function. None if it has none, or if it is inline and has no code yet."""
    if not _given(owner.get(part)):
        return None
    node = owner.require(part)
    config = node.mapping(("key", "config")).get("config")
    key = node.require("key")
    if key.text() not in _INLINE.values():
        place = entry_place(key, config)
        entry = Entry(key.text(), may_idle=True)
        return Function(entry, read_parameters(config), folder=folder, place=place)
    if key.text() != _INLINE[kind, part]:
        cause = f"{quoted(key.text())} cannot be the {part} of a {kind} step"
        raise key.error(cause, f'use "{_INLINE[kind, part]}"')
    code = config.mapping(("code",)).get("code") if config and not config.is_null else None
    if code is None:
        return None
    return Function(read_code(code), envelope=kind == "Record", folder=folder, place=code.heading)

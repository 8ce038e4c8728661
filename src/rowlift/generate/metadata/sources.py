"""Reads the metadata source that a step names."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TypeVar

from msgspec.structs import replace

from rowlift.catalog.document import quoted, suggest
from rowlift.generate.location import STEP_FORMATS, WITHOUT_NULLS, kind_of, local_path, setting
from rowlift.generate.metadata import contracts, openapi, schemas
from rowlift.generate.metadata.json_schema import Converter, Keywords, read_document
from rowlift.generate.metadata.overrides import overridden
from rowlift.generate.options import OptionMap, Warn
from rowlift.generate.paths import Fields
from rowlift.io.formats.registry import FORMATS
from rowlift.model.errors import PipelineError, Place
from rowlift.model.tasks import FieldSpec, PlanSpec, StepSpec

Found = TypeVar("Found")

_SOURCES = ("jsonSchema", "openApi", "openDataContractStandard", "odcs", "rowlift", "table")
_FILES = ("schemaLocation", "jsonSchemaFile", "dataContractFile")
_PARTS = ("schemaName", "dataContractSchema")
_OPTIONS = ("metadataSourceType", "metadataSourceName", *_FILES, *_PARTS)


def described(step: StepSpec, plan: PlanSpec, warn: Warn, connect: bool) -> list[StepSpec]:
    options = OptionMap.of(step)
    written = options.get("metadataSourceType", str, "table")
    source = {it.lower(): it for it in _SOURCES}.get(written.lower().replace("_", ""))
    if not source:
        cause = f"the metadata source {quoted(written)} is not supported"
        raise options.error("metadataSourceType", cause, suggest(written, _SOURCES))
    bare = replace(step, options={k: it for k, it in step.options.items() if k not in _OPTIONS})
    if source == "table":
        return [replace(bare, fields=_of_table(bare, plan, connect))]
    path, format = _file(options), FORMATS.get(STEP_FORMATS.get(kind_of(step), ""))
    is_flat = bool(format and format.has_header)
    if source == "rowlift":
        fields, rules = schemas.fields_for(path, warn, flat=is_flat)
        return [replace(bare, fields=overridden(fields, step.fields), rules=rules)]
    root = read_document(path)
    try:
        if source == "openApi" and kind_of(step) == "http":
            return _requests(bare, root)
        if source == "openApi":
            named = root.get("components", {}).get("schemas") or root.get("definitions", {})
        else:
            named = {"": root} if source == "jsonSchema" else contracts.tables_in(root)
    except (LookupError, TypeError, AttributeError):
        cause, fix = f"it does not have the form of {written}", "check it against that standard"
        raise PipelineError(cause, fix, Place(path)) from None
    drops_nulls = is_flat or kind_of(step) in WITHOUT_NULLS
    converter = Converter(root, drops_nulls=drops_nulls, as_text=is_flat)
    fields = converter.fields(_part(named, step, path), root.place)
    return [replace(bare, fields=overridden(fields, step.fields))]


def _file(options: OptionMap) -> str:
    if not (name := next((it for it in _FILES if it in options), None)):
        raise options.error("metadataSourceType", "it names no file", 'add "schemaLocation"')
    written = setting(options, name)
    if "://" in written.removeprefix("file://"):
        raise options.error(name, "a description is not fetched", "save it, and give its path")
    if not os.path.isfile(path := local_path(written, options.place(name))):
        fix = "check the path, which starts at the working directory"
        raise options.error(name, f"there is no file {quoted(written)}", fix)
    return path


def _part(named: Mapping[str, Found], step: StepSpec, path: str) -> Found:
    """The schema that the step names, or that has the step's name, or else the only one."""
    options = OptionMap.of(step)
    option = next((it for it in _PARTS if it in options), None)
    if (name := options.get(option or "", str, step.name)) in named:
        return named[name]
    if not option and len(set(map(id, named.values()))) == 1:
        return next(iter(named.values()))
    if named and not option:
        example = f"{os.path.basename(path)}#{next(iter(named))}"
        fix = f'name one, as in --from {example} or with the option "schemaName"'
        raise options.error("", f"there are several schemas: {', '.join(named)}", fix)
    fix = suggest(name, named) if named else "check the file"
    raise options.error(option or "", f"{path} has no schema {quoted(name)}", fix)


def _requests(step: StepSpec, root: Keywords) -> list[StepSpec]:
    options = OptionMap.of(step)
    if not (operations := openapi.operations(root)):
        raise PipelineError('it has no operations under "paths"', "check the file", root.place)
    if "baseUrl" not in options and "url" not in options:
        step = replace(step, options=step.options | {"baseUrl": openapi.server_of(root)})
    names = [step.name] if step.name in operations else list(operations)
    found = {name: operations[name]() for name in names}
    anywhere = {field.name for fields in found.values() for field in fields}

    def with_own(fields: Fields) -> Fields:
        """One of the step's fields changes only the operations that have it, if any has."""
        elsewhere = anywhere - {it.name for it in fields}
        return overridden(fields, tuple(it for it in step.fields if it.name not in elsewhere))

    return [replace(step, name=name, fields=with_own(it)) for name, it in found.items()]


def _of_table(step: StepSpec, plan: PlanSpec, connect: bool) -> Fields:
    targets = [it.target for key in plan.foreign_keys for it in key.references]
    linked, sources = (
        [name for end in ends if end.step == step.name for name in end.fields]
        for ends in (targets, [key.source for key in plan.foreign_keys])
    )
    if not connect:
        shared = step.count.per_field.field_names if step.count.per_field else ()
        names = dict.fromkeys((*linked, *sources, *shared, "unread"))
        return tuple(FieldSpec(it, options={"flawValues": [None]}) for it in names)
    from rowlift.generate.metadata.tables import Table

    filled = [it.name for it in step.fields if it.options.keys() - {"isUnique", "enableNull"}]
    found = Table(step).fields([*sources, *(it.name for it in step.fields)], [*linked, *filled])
    return overridden(found, step.fields)

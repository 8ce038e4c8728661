"""Schemas: convert each record's values to declared types, then validate them."""

from rowlift.steps.schema.aliases import root_aliases
from rowlift.steps.schema.checks import Checks, FieldCheck, compile_schema
from rowlift.steps.schema.entities import (
    columns_after,
    declared_paths,
    declared_types,
    fields_of,
    may_drop,
    nested_rules,
    positions,
    required_names,
    root_extra_fields,
    rules_of,
)
from rowlift.steps.schema.json_schema import to_json_schema
from rowlift.steps.schema.settling import needs_sample, settle, usual_forms
from rowlift.steps.schema.validation import validate_schema

__all__ = [
    "Checks",
    "FieldCheck",
    "columns_after",
    "compile_schema",
    "declared_paths",
    "declared_types",
    "fields_of",
    "may_drop",
    "needs_sample",
    "nested_rules",
    "positions",
    "required_names",
    "root_aliases",
    "root_extra_fields",
    "rules_of",
    "settle",
    "to_json_schema",
    "usual_forms",
    "validate_schema",
]

"""Exports a schema for other tools."""

from rowlift.steps.schema import to_json_schema

__all__ = ["to_json_schema"]

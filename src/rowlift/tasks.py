"""Builds, loads and runs tasks that generate data. Each method gives a new, changed builder."""

from rowlift.api.tasks.fields import Count, Field, count, field
from rowlift.api.tasks.plans import Plan, load, plan
from rowlift.api.tasks.steps import Step, Task, task

csv, tsv, fixed = Step.maker("csv"), Step.maker("tsv"), Step.maker("fixed")
json, jsonl, json_array = Step.maker("json"), Step.maker("jsonl"), Step.maker("json-array")
parquet, arrow, cbor = Step.maker("parquet"), Step.maker("arrow"), Step.maker("cbor")
xlsx, console = Step.maker("xlsx"), Step.maker("console")

__all__ = [
    "Count",
    "Field",
    "Plan",
    "Step",
    "Task",
    "arrow",
    "cbor",
    "console",
    "count",
    "csv",
    "field",
    "fixed",
    "json",
    "json_array",
    "jsonl",
    "load",
    "parquet",
    "plan",
    "task",
    "tsv",
    "xlsx",
]

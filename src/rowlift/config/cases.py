"""Files of test cases: records in, and the records and rejects that are expected."""

from __future__ import annotations

import os
from typing import Any

from msgspec import Struct

from rowlift.catalog import document
from rowlift.catalog.document import Node
from rowlift.model.errors import PipelineError, Place

SUFFIXES = (".test.yaml", ".test.yml")
_REJECT_KEYS = ("line", "step", "field", "code", "message")


class Case(Struct, frozen=True):
    name: str
    place: Place
    pipeline: str
    input: list[Any] | str
    """Records, or the path of a file."""
    records: dict[str, list[Any]]
    """What is expected, by destination. Fractions are decimals."""
    rejects: list[dict[str, Any]]
    messages: bool = False
    """Whether the input is in the format `messages`."""


def case_files(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    found = []
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += [os.path.join(folder, name) for name in sorted(names) if name.endswith(SUFFIXES)]
    if not found:
        cause, fix = "the folder has no test cases", f"name their files NAME{SUFFIXES[0]}"
        raise PipelineError(cause, fix, Place(path))
    return list(map(os.path.normpath, found))


def load_cases(file: str) -> list[Case]:
    root = document.read(file)
    if root.get("steps") or root.get("spec"):
        raise PipelineError("this is a pipeline", "name the file of its test cases", Place(file))
    if named := root.mapping(("pipeline", "cases")).get("pipeline"):
        pipeline = _beside(file, named.text())
    elif file.endswith(SUFFIXES):
        stem, _, suffix = file.rpartition(".test.")
        pipeline = f"{stem}.{suffix}"
    else:
        raise root.error("the file does not say what it tests", 'add "pipeline: PATH"')
    nodes = root.require("cases").sequence()
    if not nodes:
        raise root.require("cases").error("there are no cases", "add one")
    return [_case(node, number, file, pipeline) for number, node in enumerate(nodes, 1)]


def _case(node: Node, number: int, file: str, pipeline: str) -> Case:
    keys = node.mapping(("name", "input", "messages", "output", "destinations", "rejects"))
    if "input" in keys and "messages" in keys:
        raise keys["messages"].error('a case has "input" or "messages", not both', "remove one")
    given = keys.get("messages") or node.require("input")
    expected = dict(keys["destinations"].mapping()) if "destinations" in keys else {}
    if "output" in keys:
        expected["output"] = keys["output"]
    if not expected and "rejects" not in keys:
        raise node.error("the case expects nothing", 'add "output", "destinations" or "rejects"')
    rejects = keys["rejects"].sequence() if "rejects" in keys else []
    return Case(
        keys["name"].text() if "name" in keys else f"case {number}",
        Place(file, node.place.line),
        pipeline,
        _records(given) if given.is_list else _beside(file, given.text()),
        {name: _records(records) for name, records in expected.items()},
        [{key: it.value() for key, it in each.mapping(_REJECT_KEYS).items()} for each in rejects],
        "messages" in keys,
    )


def _records(node: Node) -> list[Any]:
    return [
        {key: it.value(exact=True) for key, it in record.mapping().items()}
        for record in node.sequence()
    ]


def _beside(file: str, path: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(file), path))

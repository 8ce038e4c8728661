"""Mimesis' lists of names, places and things. Only its data is loaded, which is quick."""

from __future__ import annotations

import json
from functools import cache
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from rowlift.catalog.document import quoted
from rowlift.model.errors import PipelineError, Place


@cache
def _datasets() -> Path:
    spec = find_spec("mimesis")
    assert spec and spec.origin
    return Path(spec.origin).with_name("datasets")


def locale_named(written: str | None, place: Place | None) -> str:
    """Find a locale. A region with no lists of its own takes its language's."""
    name = (written or "en").lower().replace("_", "-")
    known = sorted(file.parent.name for file in _datasets().glob("*/person.json"))
    if found := next((it for it in (name, name.partition("-")[0]) if it in known), None):
        return found
    raise PipelineError(f"there is no locale {quoted(name)}", f"use {', '.join(known)}", place)


@cache
def _topic(locale: str, topic: str) -> Any:
    if locale != "int":
        file = _datasets() / locale / f"{topic}.json"
        return json.loads(file.read_bytes()) if file.exists() else {}
    spec = spec_from_file_location(topic, _datasets() / "int" / f"{topic}.py")
    assert spec and spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)


def _texts(found: Any) -> list[str]:
    if isinstance(found, dict):
        return [text for inner in found.values() for text in _texts(inner)]
    return [found] if isinstance(found, str) else [str(text).strip() for text in found]


def entries(locale: str, path: str) -> list[str]:
    """The texts at a path such as `address.state.name`, from the nearest locale that has some."""
    topic, *keys = path.split(".")
    for source in ["int"] if keys[0].isupper() else [locale, locale.partition("-")[0], "en"]:
        found = _topic(source, topic)
        for key in keys:
            found = found.get(key, {}) if isinstance(found, dict) else {}
        if texts := list(filter(None, _texts(found))):
            return texts
    raise LookupError(path)

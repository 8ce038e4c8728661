"""Data Caterer's `application.conf`: its connections and its flags."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rowlift.catalog.document import Node
from rowlift.config.tasks.reading import Entries
from rowlift.model.errors import PipelineError, Place

_NAME = "application.conf"
_FOLDERS = ("plan", "plans", "task", "tasks", "unified", "validation", "validations")
_FORMATS = (
    *("csv", "json", "parquet", "orc", "delta", "iceberg", "hudi", "jdbc", "postgres", "mysql"),
    *("bigquery", "kafka", "http", "jms", "cassandra", "org.apache.spark.sql.cassandra"),
)
_FLAGS = (
    *("enableFailOnError", "enableGenerateData", "enableValidation"),
    "enableDeleteGeneratedRecords",
)


class Application:
    def __init__(self, path: str | None) -> None:
        self.connections: dict[str, Node] = {}
        """By name, each as a plan would write it."""
        self.flags: Entries = {}
        if path is None:
            return
        tree, place = _parsed(path), Place(path)
        for format in _FORMATS:
            for name, options in _section(tree, format).items():
                if isinstance(options, Mapping):
                    written = {"type": format, "options": dict(_flat(options))}
                    self.connections[name.strip('"')] = _node(written, place, name)
        flags = _section(tree, "flags")
        self.flags = {name: _node(flags[name], place, name) for name in _FLAGS if name in flags}


def application_for(file: str, named: str | None) -> Application:
    """The named file, or else the one beside `file` or beside its folder of tasks or plans."""
    if named := named or os.getenv("APPLICATION_CONFIG_PATH"):
        return Application(named)
    above = Path(file).absolute().parents
    near = [above[0], *[it.parent for it in above if it.name in _FOLDERS][:1]]
    return Application(
        next((os.path.relpath(it) for at in near if (it := at / _NAME).is_file()), None)
    )


def _parsed(path: str) -> Any:
    from pyhocon import ConfigException, ConfigFactory
    from pyparsing import ParseBaseException

    try:
        return ConfigFactory.parse_file(path)
    except OSError as error:
        raise PipelineError(
            f"cannot read it: {error.strerror}", "check the path", Place(path)
        ) from None
    except ParseBaseException as error:
        # The parser's message is left out, since it quotes text that may be a password.
        raise PipelineError(
            "this is not valid HOCON", "correct it", Place(path, error.lineno)
        ) from None
    except (ConfigException, UnicodeError, RecursionError) as error:
        unset = str(error).startswith("Cannot resolve")
        cause = str(error) if unset else "this is not valid HOCON in UTF-8"
        fix = "set the variable, or write ${?NAME}" if unset else "correct it"
        raise PipelineError(cause, fix, Place(path)) from None


def _section(tree: Any, path: str) -> Mapping[str, Any]:
    for key in path.split("."):
        tree = dict(tree.items()).get(key) if isinstance(tree, Mapping) else None
    return dict(tree.items()) if isinstance(tree, Mapping) else {}


def _flat(tree: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    """HOCON reads `a.b = 1` as a tree, where Spark takes `a.b` as one option."""
    for key, value in tree.items():
        name = above + key.strip('"')
        if isinstance(value, Mapping) and name != "headers":
            yield from _flat(value, f"{name}.")
        elif value is not None:
            yield name, value


def _node(value: Any, place: Place, key: str) -> Node:
    if isinstance(value, Mapping):
        entries = {name: _node(it, place, name) for name, it in value.items()}
        return Node(entries, place, key=key, key_place=place)
    if isinstance(value, list):
        return Node([_node(it, place, key) for it in value], place, key=key, key_place=place)
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return Node(text, place, "quoted", key, place)

"""Removing repeated records, with the keys on disk so that memory stays flat."""

from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Annotated, Any, Literal, TypedDict

from rowlift.catalog.declaration import Example, declare
from rowlift.catalog.parameters import Default
from rowlift.catalog.values import FieldName
from rowlift.model.current import CURRENT
from rowlift.model.errors import Invalid
from rowlift.model.types import Row
from rowlift.steps.keys import hashed
from rowlift.steps.state import SeenKeys
from rowlift.steps.transforms.common import field_of


class Dedupe(TypedDict):
    fields: Annotated[
        tuple[FieldName, ...], "The fields that make the key. By default, all.", Default(None)
    ]
    keep: Annotated[Literal["first", "last"], "Which record of each key stays.", Default("first")]


def _digest(row: Row, fields: tuple[str, ...] | None) -> bytes:
    key = row if fields is None else [field_of(row, name) for name in fields]
    return hashed(key, as_written=True)


def _with_state(config: Dedupe) -> dict[str, Any]:
    state = SeenKeys(config["fields"])
    return {**config, "state": state, "observed": count(), "asked": count()}


def _observe(row: Row, config: dict[str, Any]) -> None:
    """Note the position of each key's last record."""
    # A record without the key is rejected when its turn comes.
    with suppress(Invalid):
        config["state"].put(_digest(row, config["fields"]), next(config["observed"]))


def _observer(config: dict[str, Any]) -> Callable[..., None] | None:
    return _observe if config["keep"] == "last" else None


def dedupe(row: Row, config: dict[str, Any]) -> Any:
    """Keep one record for each key, in input order. The others count as filtered.

    Numbers compare by value, and nulls equal each other. A record that lacks a key field is
    rejected. Keeping the last needs the whole input before anything is written. Under the server
    and on a broker, the keys are saved, and so outlast a restart.
    """
    key, state, message = _digest(row, config["fields"]), config["state"], CURRENT.message
    if config["keep"] == "last":
        position = next(config["asked"])
        return (state.get(key) or 0) <= position
    return state.add(key, message)


_A, _B, _C = {"id": 1, "n": "a"}, {"id": 2, "n": "b"}, {"id": 1, "n": "c"}
ENTRIES = [
    declare(
        "dedupe",
        "filter",
        dedupe,
        Example("The first of each id", [_A, _B, _C], {"fields": ["id"]}, [_A, _B]),
        Example("The last of each id", [_A, _B, _C], {"fields": ["id"], "keep": "last"}, [_B, _C]),
        Example("Whole records", [_A, _C, _A], gives=[_A, _C]),
        setup=_with_state,
        keyed=True,
        observer=_observer,
    )
]

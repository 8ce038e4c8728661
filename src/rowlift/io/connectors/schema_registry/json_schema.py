"""JSON that a JSON Schema describes. A record is checked when it is written."""

from __future__ import annotations

import json

from jsonschema import Draft7Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT7

from rowlift.io.formats.json.codec import dumps, loads
from rowlift.model.delivery import Outage
from rowlift.model.errors import Invalid, Problem
from rowlift.model.paths import spell
from rowlift.model.types import Row


class Codec:
    def __init__(self, text: str, references: dict[str, str]) -> None:
        schema = json.loads(text)
        # With a registry of its own, the validator never fetches a reference from the network.
        known: Registry[object] = Registry().with_resources(
            (name, Resource.from_contents(json.loads(it), DRAFT7))
            for name, it in references.items()
        )
        self._validator = validator_for(schema, Draft7Validator)(schema, registry=known)

    def decode(self, data: bytes) -> bytes:
        loads(data)
        return data

    def encode(self, record: Row, message_type: str | None) -> bytes:
        data = dumps(record)
        try:
            error = best_match(self._validator.iter_errors(json.loads(data)))
        except Unresolvable as missing:
            cause = f"the schema refers to {missing.ref}, which the registry does not give"
            raise Outage(cause, denied=True) from None
        if error:
            field = spell(tuple(error.absolute_path)) or None
            raise Invalid(Problem(field, "schema", error.message[:300]))
        return data

"""Fields from a JSON Schema, of any draft, or from the schemas inside an OpenAPI file."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import count
from typing import Any
from urllib.parse import unquote

from msgspec.structs import replace

from rowlift.catalog import document
from rowlift.catalog.document import Node, quoted
from rowlift.generate.metadata.constraints import (
    UNSUPPORTED,
    array_of,
    places_in,
    record_of,
    scalar_of,
    unsupported,
    with_flaw,
)
from rowlift.generate.paths import adding, edited, without
from rowlift.generate.placeholder_table import UUID
from rowlift.model.entity import FieldDef
from rowlift.model.errors import PipelineError, Place
from rowlift.model.specs import MIB
from rowlift.model.tasks import FieldSpec
from rowlift.model.types import Type

OWN = "x-rowlift"
"""A keyword for what another description knows beyond JSON Schema: the settings of a `FieldDef`."""

LARGEST_FILE = 32 * MIB
_LOOSE = "x-loose"
"""Marks a schema with alternatives, any of which might allow what the first forbids."""
_OF_OTHERS = "x-of-others"
"""The properties that only the other alternatives of a `oneOf` require. They are left out."""
_MOST_FIELDS, _DEEPEST_OPTIONAL, _MOST_MULTIPLES = 5000, 6, 1000
_REFUSED = (
    *("not", "if", "contains", "prefixItems", "maxProperties", "dependentSchemas"),
    *("propertyNames", "$dynamicRef", "$recursiveRef"),
)
_NEED_EVERY_PROPERTY = ("minProperties", "dependentRequired", "dependencies")
_TYPED_FORMATS = {"date": "date", "date-time": "datetime", "time": "time", "byte": "bytes"}
_TEXT_FORMATS = {
    **dict.fromkeys(("email", "idn-email"), "#{Internet.emailAddress}"),
    **dict.fromkeys(("uri", "url", "iri", "uri-reference", "iri-reference"), "#{Internet.url}"),
    **dict.fromkeys(("hostname", "idn-hostname"), "#{Internet.domainName}"),
    "ipv4": "#{Internet.ipV4Address}",
    "ipv6": "#{Internet.ipV6Address}",
    "uuid": f"#{{regexify '{UUID}'}}",
    "duration": "P#{Number.numberBetween '1','31'}D",
    "json-pointer": "/#{Internet.domainWord}",
}
_IMPLIED = {
    "object": ("properties", "required", "additionalProperties"),
    "array": ("items", "minItems", "maxItems"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
_TYPES_OF_VALUES = {bool: "boolean", int: "integer", Decimal: "number", str: "string"}


class Keywords(dict[str, Any]):
    """A mapping of a document, with its place."""

    def __init__(self, place: Place, entries: Any = ()) -> None:
        super().__init__(entries)
        self.place = place


def _plain(node: Node) -> Any:
    if node.is_mapping:
        return Keywords(node.heading, {key: _plain(it) for key, it in node.mapping().items()})
    return list(map(_plain, node.sequence())) if node.is_list else node.value(exact=True)


def read_document(path: str) -> Keywords:
    root = document.read(path, LARGEST_FILE)
    return Keywords(root.place, {key: _plain(it) for key, it in root.mapping().items()})


class _Schema:
    """The subschemas that one value must meet, once references and alternatives are resolved."""

    def __init__(self, parts: Sequence[Keywords], place: Place) -> None:
        self.parts, self.place = parts, parts[0].place if parts else place

    def all(self, keyword: str) -> list[Any]:
        return [part[keyword] for part in self.parts if keyword in part]

    def first(self, keyword: str, default: Any = None) -> Any:
        return next(iter(self.all(keyword)), default)

    @property
    def required(self) -> list[str]:
        return [it for names in self.all("required") if names is not True for it in names or ()]

    def lengths(self, noun: str) -> tuple[int | None, int | None]:
        least, most = (map(int, self.all(end + noun)) for end in ("min", "max"))
        return max(least, default=None), min(most, default=None)

    @property
    def choices(self) -> list[Any] | None:
        lists = [*self.all("enum"), *([it] for it in self.all("const"))]
        return [it for it in lists[0] if all(it in other for other in lists)] if lists else None

    @property
    def types(self) -> list[list[str]]:
        return [it if isinstance(it, list) else [it or "null"] for it in self.all("type")]

    @property
    def type(self) -> str:
        if types := self.types:
            # Every integer is a number.
            wide = [{*it, *["integer"] * ("number" in it)} - {"null"} for it in types]
            shared = (it for it in (*types[0], "integer") if all(it in other for other in wide))
            return next(shared, "null")
        listed = (_TYPES_OF_VALUES.get(type(it)) for it in self.choices or ())
        implied = (name for name, words in _IMPLIED.items() if any(map(self.all, words)))
        return next(filter(None, (*listed, *implied)), "string")

    @property
    def takes_null(self) -> bool:
        by_type = all("null" in it for it in self.types) or True in self.all("nullable")
        return by_type and None in (self.choices or [None])


class Converter:
    def __init__(
        self, root: Keywords, *, drops_nulls: bool, as_text: bool = False, is_request: bool = False
    ) -> None:
        """The step may write a null member as an absent one, and every value as text."""
        self._as_text, self._is_request = as_text, is_request
        self._documents, self._drops_nulls = {root.place.file: root}, drops_nulls
        self._made = count()

    def resolved(self, part: Keywords) -> Keywords:
        """Follow references until there is none."""
        seen = set()
        while "$ref" in part and id(part) not in seen:
            seen.add(id(part))
            part = self._target(part)
        return part

    def _target(self, part: Keywords) -> Any:
        reference, file = str(part["$ref"]), part.place.file
        other, _, pointer = map(unquote, reference.partition("#"))
        if other and other != self._documents[file].get("$id"):
            if re.match("[a-z]+:", other):
                fix = "save that schema beside this one, and give its relative path"
                raise PipelineError(f"{quoted(reference)} is not fetched", fix, part.place)
            file = os.path.normpath(os.path.join(os.path.dirname(file), other))
        if file not in self._documents:
            if not os.path.isfile(file):
                fix = "a reference starts at the folder of the file that has it"
                raise PipelineError(f"there is no file {quoted(file)}", fix, part.place)
            self._documents[file] = read_document(file)
        found: Any = self._documents[file]
        try:
            start, *keys = pointer.split("/")
            for key in [start] if start else keys:
                key = key.replace("~1", "/").replace("~0", "~")
                found = found[int(key) if isinstance(found, list) else key]
        except (LookupError, ValueError, TypeError):
            cause = f"there is nothing at {quoted(reference)}"
            raise PipelineError(cause, "give a pointer such as #/$defs/name", part.place) from None
        return found

    def _parts(self, written: Any, seen: set[int]) -> Iterator[Keywords]:
        if written is True or id(written) in seen:
            return
        if not isinstance(written, Keywords):
            raise ValueError("a schema that is no mapping is not supported")
        seen.add(id(written))
        yield written
        inner = [*written.get("allOf", ()), *([self._target(written)] if "$ref" in written else [])]
        for branches in filter(None, map(written.get, ("oneOf", "anyOf"))):
            schemas = [_Schema(list(self._parts(it, set(seen))), written.place) for it in branches]
            if all(it.choices for it in schemas):
                values = [value for it in schemas for value in it.choices or ()]
                inner.append(Keywords(written.place, {"enum": values}))
            else:
                kept = [at for at, it in enumerate(schemas) if it.type != "null"]
                inner += [branches[at] for at in kept[:1]]
                notes: dict[str, Any] = {"nullable": len(kept) < len(branches)}
                notes[_LOOSE] = len(kept) > 1
                if kept and branches is written.get("oneOf"):
                    own = {key for it in schemas[kept[0]].all("properties") for key in it}
                    notes[_OF_OTHERS] = {key for it in schemas for key in it.required} - own
                inner.append(Keywords(written.place, notes))
        for it in inner:
            yield from self._parts(it, seen)

    def field(
        self, name: str, written: Sequence[Any], place: Place, above: tuple[int, ...] = ()
    ) -> FieldSpec | None:
        """A field that meets all these schemas. None if it would hold itself."""
        if next(self._made) > _MOST_FIELDS:
            cause = f"the schema has more than {_MOST_FIELDS:,} fields"
            raise PipelineError(cause, "generate from a part of it", place)
        try:
            schema = self._schema(written, place)
            for keyword in filter(schema.all, _REFUSED):
                raise ValueError(f'"{keyword}" is not supported')
            field = self._of_type(name, schema, above)
            return field and _with_sure_flaws(field, schema)
        except (ValueError, re.error) as error:
            return unsupported(name, str(error), getattr(written[0], "place", place))
        except (TypeError, AttributeError, ArithmeticError):
            where = getattr(written[0], "place", place)
            return unsupported(name, "a keyword of its schema has the wrong type", where)

    def _schema(self, written: Sequence[Any], place: Place) -> _Schema:
        seen: set[int] = set()
        return _Schema([part for it in written for part in self._parts(it, seen)], place)

    def _of_type(self, name: str, schema: _Schema, above: tuple[int, ...]) -> FieldSpec | None:
        if schema.type not in ("object", "array"):
            field = _scalar(name, schema)
            is_text = schema.types and schema.type == "string" and not self._as_text
            return with_flaw(field, []) if is_text else field
        if schema.choices is not None:
            raise ValueError('"enum" and "const" are supported only for single values')
        inner = [
            *schema.all("properties"),
            *schema.all("items"),
            *schema.all("additionalProperties"),
        ]
        if (mark := hash(tuple(map(id, inner)))) in above and inner:
            return None
        above = (*above, mark)
        if schema.type == "object":
            return self._object(name, schema, above)
        least, most = schema.lengths("Items")
        if not (item := self.field(name, schema.all("items") or [True], schema.place, above)):
            return None if least else array_of(FieldSpec(name, place=schema.place), 0, 0)
        field = with_flaw(array_of(item, least, most), "n/a")
        return adding(field, arrayUnique=True) if any(schema.all("uniqueItems")) else field

    def _object(self, name: str, schema: _Schema, above: tuple[int, ...]) -> FieldSpec | None:
        required, of_others = schema.required, set().union(*schema.all(_OF_OTHERS))
        properties: dict[str, list[Any]] = {}
        for key, written in (entry for it in schema.all("properties") for entry in it.items()):
            properties.setdefault(key, []).append(written)
        others: list[Any] = [
            it for it in schema.all("additionalProperties") if isinstance(it, Keywords)
        ]
        properties |= {str(it): others or [True] for it in required if it not in properties}
        for regex, written in (
            it for part in schema.all("patternProperties") for it in part.items()
        ):
            for key in filter(re.compile(regex).search, properties):
                properties[key] = [*properties[key], written]
        least = schema.lengths("Properties")[0] or 0
        if not properties and others and (item := self.field(name, others, schema.place, above)):
            kind = Type("map", key=Type("string"), item=item.type)
            return replace(adding(item, mapMinSize=least, flawValues=["n/a"]), type=kind)
        complete, members = any(map(schema.all, _NEED_EVERY_PROPERTY)), []
        for key, written in properties.items():
            needed = key in required
            if False in written or (
                not needed and (key in of_others or len(above) > _DEEPEST_OPTIONAL)
            ):
                continue
            if self._is_request and True in self._schema(written, schema.place).all("readOnly"):
                continue
            if member := self.member(key, written, schema.place, above, needed, complete):
                members.append(member)
            elif needed:
                return None
        if len(members) < least:
            raise ValueError('it has fewer properties than its "minProperties"')
        return record_of(name, members, schema.place)

    def member(
        self,
        name: str,
        written: Sequence[Any],
        place: Place,
        above: tuple[int, ...] = (),
        required: bool = True,
        always: bool = False,
    ) -> FieldSpec | None:
        """A property. It is sometimes null, if that is valid however the step writes a null."""
        if not (field := self.field(name, written, place, above)) or UNSUPPORTED in field.options:
            return field
        schema = self._schema(written, place)
        is_loose = any(schema.all(_LOOSE))
        if required:
            return field if schema.takes_null or is_loose else with_flaw(field, None)
        may_be_null = not always and ((schema.takes_null and not is_loose) or self._drops_nulls)
        return adding(field, enableNull=True) if may_be_null else field

    def fields(self, written: Any, place: Place) -> tuple[FieldSpec, ...]:
        """The fields of records that meet a schema, or that are the elements of its array."""
        root = self.field("the schema", [written], place)
        if root and (error := root.options.get(UNSUPPORTED)):
            raise PipelineError(error.cause.partition(": ")[2], "remove it", error.place)
        if not (root and root.children):
            fix = 'describe an object with "properties", which does not require itself'
            raise PipelineError("the schema describes no record", fix, place)
        return root.children


def _with_sure_flaws(field: FieldSpec, schema: _Schema) -> FieldSpec:
    """Take away the flaws that a schema with no single type might allow."""
    if any(schema.all(_LOOSE)) or any(len({*it} - {"null"}) > 1 for it in schema.types):
        return edited((field,), lambda _, it: without(it, "flawValues"))[0]
    if schema.types or schema.choices or schema.type == "string":
        return field
    flaws = field.options.get("flawValues", ())
    return adding(field, flawValues=[it for it in flaws if not isinstance(it, str)])


def _scalar(name: str, schema: _Schema) -> FieldSpec:
    kind, format, choices = schema.type, schema.first("format"), schema.choices
    settings: dict[str, Any] = {"type": kind}
    options: dict[str, Any] = {}
    if kind in ("integer", "number"):
        settings, options = _numbers(schema)
    elif kind == "string" and (pattern := schema.first("pattern")) is not None:
        # A JSON Schema's pattern need match only a part of the text.
        settings["pattern"], options["regex"] = f"(?s:.*)(?:{pattern})(?s:.*)", str(pattern)
        try:
            re.compile(settings["pattern"])
        except re.error:
            del settings["pattern"]
    elif kind == "string" and format in _TYPED_FORMATS and choices is None:
        settings["type"] = _TYPED_FORMATS[format]
        settings["pattern"] = "HH:mm:ssXXX" if format == "time" else None
    elif kind == "string" and format in _TEXT_FORMATS:
        options["expression"] = _TEXT_FORMATS[format]
    elif kind == "null":
        return FieldSpec(name, options={"enableNull": True, "nullProb": 1}, place=schema.place)
    elif kind not in ("string", "boolean"):
        raise ValueError(f"there is no type {quoted(kind)}")
    if len(set(map(str, schema.all("pattern")))) > 1:
        raise ValueError('more than one "pattern" is not supported')
    if settings["type"] == "string":
        settings["min_length"], settings["max_length"] = schema.lengths("Length")
    if choices is not None:
        values = [it for it in choices if _TYPES_OF_VALUES.get(type(it)) in (kind, "integer")]
        values = [it for it in values if kind in ("integer", "number") or type(it) is not int]
        settings["allowed"], options = tuple(values), {"oneOf": values} if kind == "boolean" else {}
    own = {key: it for key, it in schema.first(OWN, {}).items() if it is not None}
    keys = {it: own.pop(it) for it in ("isUnique", "isPrimaryKey") if it in own}
    field = scalar_of(FieldDef(name=name, place=schema.place, **settings | own), **options | keys)
    return (
        with_flaw(field, "n/a") if "expression" in options and format != "uri-reference" else field
    )


def _numbers(schema: _Schema) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings of a number, with inclusive bounds, and its options."""
    words = [Decimal(it) for key in _IMPLIED["number"] for it in schema.all(key)]
    steps = [Fraction(it) for it in schema.all("multipleOf")]
    whole = schema.type == "integer"
    places = 0 if whole else max(2, places_in(*words, *schema.choices or ()) + 1)
    if steps:
        places = 0 if whole else places_in(*schema.all("multipleOf"))
        steps += [Fraction(1)] * whole
    # Bounds are counted in steps, which are units of the last place unless `multipleOf` is given.
    step = Fraction(
        math.lcm(*(it.numerator for it in steps)),
        math.gcd(*(it.denominator for it in steps)) or 10**places,
    )
    low, high = _bound(schema, "Minimum", step), _bound(schema, "Maximum", -step)
    high = None if high is None else -high

    def number(steps: int) -> Decimal:
        return Decimal(f"{steps * step * 10**places}E-{places}")

    kind = "int" if schema.first("format") == "int32" else "long"
    settings: dict[str, Any] = {"type": kind if whole else "decimal" if steps else "double"}
    settings |= {key: number(it) for key, it in (("min", low), ("max", high)) if it is not None}
    settings["scale"] = places if steps and not whole else None
    if step * 10**places == 1:
        return settings, {}
    first = low if low is not None else 0 if high is None else min(0, high - _MOST_MULTIPLES)
    last = first + _MOST_MULTIPLES if high is None else high
    every = max(1, (last - first) // _MOST_MULTIPLES)
    return settings, {"oneOf": [str(number(it)) for it in range(first, last + 1, every)]}


def _bound(schema: _Schema, end: str, step: Fraction) -> int | None:
    """The fewest steps that are within a bound. Those for a maximum count downwards."""
    found = []
    for part in schema.parts:
        inclusive, exclusive = part.get(end.lower()), part.get(f"exclusive{end}")
        # Draft 4 has a flag beside the bound, where later drafts have a bound of its own.
        if isinstance(exclusive, bool):
            exclusive = inclusive if exclusive else None
        found += [] if inclusive is None else [math.ceil(Fraction(inclusive) / step)]
        found += [] if exclusive is None else [math.floor(Fraction(exclusive) / step) + 1]
    return max(found, default=None)
